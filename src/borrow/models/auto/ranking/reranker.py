"""The re-ranker: a linear score plus one hidden layer, trained by softmax over each query's candidates."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from borrow._utils.execution import blocks
from borrow.arrays import NONE, Floats, Mask, check_shape
from borrow.models.auto.ranking.settings import Budget

_FEWEST_EXAMPLES = 30
_BATCH = 64
_FEWEST_STEPS = 500
_MOST_EPOCHS = 30
_RATE = 0.006
_DECAY = (10.0, 40.0, 5.0, 40.0)
"""The prior's precision for each of the network's fields. It counts the less, the more examples there are."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Some of each held-out query's candidates."""

    features: Floats
    """Queries by candidates by features."""
    labels: Floats
    """Positive where the user went on to take the candidate."""
    filled: Mask

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        columns = zip(*((part.features, part.labels, part.filled) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "TrainingSet":
        return TrainingSet(self.features[rows], self.labels[rows], self.filled[rows])


@dataclass(frozen=True, eq=False)
class Network:
    linear: Floats
    hidden: Floats
    bias: Floats
    output: Floats

    def scores(self, features: Floats) -> Floats:
        return self._forward(features)[0]

    def _forward(self, features: Floats) -> tuple[Floats, Floats]:
        active = features @ self.hidden
        active += self.bias
        np.maximum(active, 0, out=active)
        return features @ self.linear + active @ self.output, active

    def gradients(self, batch: TrainingSet) -> list[Floats]:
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


@dataclass(frozen=True, eq=False)
class Reranker:
    features: tuple[str, ...]
    network: Network

    def for_features(self, names: tuple[str, ...]) -> Network:
        """The network for features in another order. One that it was not trained on counts for nothing."""
        place = {name: at for at, name in enumerate(self.features)}
        rows, network = [place.get(name, NONE) for name in names], self.network
        linear, hidden = np.pad(network.linear, (0, 1)), np.pad(network.hidden, ((0, 1), (0, 0)))
        return Network(linear[rows], hidden[rows], network.bias, network.output)

    def favouring(self, feature: str, weight: float) -> "Reranker":
        linear = self.network.linear + np.float32(weight) * (np.array(self.features) == feature)
        return replace(self, network=replace(self.network, linear=linear))

    def check(self) -> None:
        linear, hidden, bias, output = vars(self.network).values()
        check_shape(linear, len(self.features))
        check_shape(hidden, len(self.features), len(bias))
        check_shape(output, len(bias))
        check_shape(bias, len(output))


def fit_reranker(
    parts: list[TrainingSet],
    names: tuple[str, ...],
    priors: dict[str, float],
    budget: Budget,
    rng: np.random.Generator,
    brief: bool = False,
) -> Reranker:
    """With few examples it keeps to `priors` and the first feature, the order of retrieval.

    A `brief` training is for a re-ranker that is only validated, and then replaced.
    """
    linear = np.array([1, *(priors.get(name, 0) for name in names[1:])], np.float32)
    if sum(map(len, parts)) < _FEWEST_EXAMPLES:
        return Reranker(names, _only_linear(linear, 0))
    examples = TrainingSet.joined(parts)
    features = examples.features
    sample = features[:: max(1, len(examples) // 500)].reshape(-1, len(names))
    centre = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    # A feature that barely varied here must not be blown up where it does vary.
    scale = np.maximum((sample - centre).std(axis=0), np.float32(0.05))
    features -= centre
    features /= scale
    linear[1:] *= scale[1:]
    epochs = max(budget.epochs, min(-(-_FEWEST_STEPS * _BATCH // len(examples)), _MOST_EPOCHS))
    network = _trained(
        examples, _only_linear(linear, budget.hidden_units), epochs // 3 if brief else epochs, rng
    )
    hidden = network.hidden / scale[:, None]
    return Reranker(
        names, Network(network.linear / scale, hidden, network.bias - centre @ hidden, network.output)
    )


def _only_linear(linear: Floats, hidden_units: int) -> Network:
    zeros = np.zeros(hidden_units, np.float32)
    return Network(linear, np.zeros((len(linear), hidden_units), np.float32), zeros, zeros.copy())


def _trained(examples: TrainingSet, prior: Network, epochs: int, rng: np.random.Generator) -> Network:
    """Adam, with weight decay towards `prior`."""
    n_examples, _, n_features = examples.features.shape
    start = rng.standard_normal(prior.hidden.shape, np.float32) / np.float32(np.sqrt(n_features))
    network = Network(prior.linear.copy(), start, prior.bias.copy(), prior.output.copy())
    weights, anchors = list(vars(network).values()), list(vars(prior).values())
    means, squares = ([np.zeros_like(array) for array in weights] for _ in range(2))
    epoch = blocks(n_examples, _BATCH)
    batches = [
        order[block] for order in (rng.permutation(n_examples) for _ in range(epochs)) for block in epoch
    ]
    for step, rows in enumerate(batches, start=1):
        rate = _RATE * (1 - (step - 1) / len(batches)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        gradients = network.gradients(examples[rows])
        for weight, anchor, decay, gradient, mean, square in zip(
            weights, anchors, _DECAY, gradients, means, squares, strict=True
        ):
            gradient += decay / n_examples * (weight - anchor)
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            weight -= rate * mean / (np.sqrt(square) + 1e-8)
            weight[np.abs(weight) < 1e-8] = 0  # subnormal floats would slow every product
    return network
