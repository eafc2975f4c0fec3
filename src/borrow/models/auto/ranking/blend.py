"""The blend: a linear score plus one hidden layer, trained by softmax over each user's candidates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from borrow.arrays import Floats, Mask, check_shape
from borrow.execution import blocks
from borrow.models.auto.ranking.settings import Plan

_BATCH = 64
_FEWEST_STEPS = 500
_RATE = 0.01
_DECAY = (10.0, 40.0, 5.0, 40.0)
"""The prior's precision for each of the blend's fields. It counts the less, the more examples there are."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Some of each held-out user's candidates."""

    features: Floats
    """Users by candidates by features."""
    labels: Floats
    """Positive where the user went on to take the candidate."""
    filled: Mask

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        columns = zip(*((part.features, part.labels, part.filled) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(self.features[rows], self.labels[rows], self.filled[rows])


@dataclass(frozen=True, eq=False)
class Blend:
    linear: Floats
    hidden: Floats
    bias: Floats
    output: Floats

    @classmethod
    def untrained(cls, n_features: int, hidden_units: int = 0) -> Self:
        """Keeps the order in which candidates were retrieved."""
        linear = np.zeros(n_features, np.float32)
        linear[0] = 1
        zeros = np.zeros(hidden_units, np.float32)
        return cls(linear, np.zeros((n_features, hidden_units), np.float32), zeros, zeros.copy())

    def scores(self, features: Floats) -> Floats:
        return self._forward(features)[0]

    def _forward(self, features: Floats) -> tuple[Floats, Floats]:
        active = features @ self.hidden
        active += self.bias
        np.maximum(active, 0, out=active)
        return features @ self.linear + active @ self.output, active

    def gradients(self, batch: Examples) -> list[Floats]:
        """Of the mean softmax loss, in the order of the fields."""
        features = batch.features.reshape(-1, batch.features.shape[-1])
        scores, active = self._forward(features)
        scores = np.where(batch.filled, scores.reshape(batch.labels.shape), -np.inf)
        chances = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -40))
        chances *= batch.labels.sum(axis=1, keepdims=True) / chances.sum(axis=1, keepdims=True)
        errors = (chances - batch.labels).ravel() / np.float32(len(scores))
        output = errors @ active
        np.greater(active, 0, out=active)
        active *= errors[:, None]
        bias = np.ones_like(errors) @ active
        return [errors @ features, (features.T @ active) * self.output, bias * self.output, output]

    def check(self, n_features: int) -> None:
        check_shape(self.linear, n_features)
        check_shape(self.hidden, n_features, len(self.bias))
        check_shape(self.output, len(self.bias))
        check_shape(self.bias, len(self.output))


def learn_blend(examples: Examples, plan: Plan, rng: np.random.Generator) -> Blend:
    """Train with Adam, pulled towards the untrained blend. Standardises `examples` in place."""
    features = examples.features
    n_examples, _, n_features = features.shape
    sample = features[:: max(1, n_examples // 500)].reshape(-1, n_features)
    centre = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    # A feature that barely varied here must not be blown up where it does vary.
    spread = np.maximum((sample - centre).std(axis=0), np.float32(0.05))
    features -= centre
    features /= spread

    prior = Blend.untrained(n_features, plan.hidden_units)
    start = rng.standard_normal(prior.hidden.shape, np.float32) / np.float32(np.sqrt(n_features))
    blend = Blend(prior.linear.copy(), start, prior.bias.copy(), prior.output.copy())
    weights, anchors = list(vars(blend).values()), list(vars(prior).values())
    means, squares = ([np.zeros_like(array) for array in weights] for _ in range(2))
    epoch = blocks(n_examples, _BATCH)
    epochs = max(plan.epochs, -(-_FEWEST_STEPS // len(epoch)))
    batches = [
        order[block] for order in (rng.permutation(n_examples) for _ in range(epochs)) for block in epoch
    ]
    for step, rows in enumerate(batches, start=1):
        rate = _RATE * (1 - (step - 1) / len(batches)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        gradients = blend.gradients(examples[rows])
        for weight, anchor, decay, gradient, mean, square in zip(
            weights, anchors, _DECAY, gradients, means, squares, strict=True
        ):
            gradient += decay / n_examples * (weight - anchor)
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            weight -= rate * mean / (np.sqrt(square) + 1e-8)
            weight[np.abs(weight) < 1e-8] = 0  # subnormal floats would slow every product
    hidden = blend.hidden / spread[:, None]
    return Blend(blend.linear / spread, hidden, blend.bias - centre @ hidden, blend.output)
