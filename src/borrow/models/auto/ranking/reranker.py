"""The re-ranker: a linear score plus one hidden layer, trained by softmax over each query's candidates."""

from dataclasses import dataclass, replace

import numpy as np

from borrow.arrays import NONE, Floats, check_shape
from borrow.kernels.lanes import in_lanes
from borrow.kernels.reranking import Layers, TrainingSet, adam, layers_of
from borrow.models.auto.ranking.settings import Budget

_FEWEST_EXAMPLES = 30
_BATCH = 64
_FEWEST_STEPS = 500
_MOST_EPOCHS = 30
_RATE = 0.006
_DECAY = (10.0, 40.0, 5.0, 40.0)
"""The prior's precision for each of the network's fields. It counts the less, the more examples there are."""


@dataclass(frozen=True, eq=False)
class Network:
    linear: Floats
    hidden: Floats
    bias: Floats
    output: Floats


@dataclass(frozen=True, eq=False)
class Reranker:
    features: tuple[str, ...]
    network: Network

    def for_features(self, names: tuple[str, ...]) -> Layers:
        """The network for features in another order. One that it was not trained on counts for nothing."""
        place = {name: at for at, name in enumerate(self.features)}
        rows, network = [place.get(name, NONE) for name in names], self.network
        linear, hidden = np.pad(network.linear, (0, 1)), np.pad(network.hidden, ((0, 1), (0, 0)))
        bias, output = in_lanes(np.array([network.bias, network.output]))
        return Layers(linear[rows], in_lanes(hidden[rows]), bias, output)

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
    n_examples = sum(len(part.labels) for part in parts)
    if n_examples < _FEWEST_EXAMPLES:
        return Reranker(names, Network(*layers_of(linear, len(names))))
    every = max(1, n_examples // 500)
    sample = np.concatenate([part.features[::every] for part in parts]).reshape(-1, len(names))
    centre = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    # A feature that barely varied here must not be blown up where it does vary.
    scale = np.maximum((sample - centre).std(axis=0), np.float32(0.05))
    examples = _standardised(parts, centre, scale)
    linear[1:] *= scale[1:]
    epochs = max(budget.epochs, min(-(-_FEWEST_STEPS * _BATCH // n_examples), _MOST_EPOCHS))
    network = _trained(examples, linear, budget.hidden_units, epochs // 3 if brief else epochs, rng)
    hidden = network.hidden / scale[:, None]
    return Reranker(
        names, Network(network.linear / scale, hidden, network.bias - centre @ hidden, network.output)
    )


def _standardised(parts: list[TrainingSet], centre: Floats, scale: Floats) -> TrainingSet:
    """Joined. A part at a time, so that it stays in the processor's cache."""
    _, labels, filled = zip(*parts, strict=True)
    ends = np.cumsum([len(own) for own in labels])
    features = np.empty((ends[-1], *parts[0].features.shape[1:]), np.float32)
    for part, own in zip(parts, np.split(features, ends[:-1]), strict=True):
        np.divide(np.subtract(part.features, centre, out=own), scale, out=own)
    return TrainingSet(features, np.concatenate(labels), np.concatenate(filled))


def _trained(
    examples: TrainingSet, linear: Floats, units: int, epochs: int, rng: np.random.Generator
) -> Layers:
    """With weight decay towards a network that has only `linear`."""
    n_examples, _, n_features = examples.features.shape
    sizes = [n_features, n_features * units, units, units]
    prior, decay = (
        np.pad(linear, (0, sum(sizes[1:]))),
        np.repeat(np.array(_DECAY, np.float32) / n_examples, sizes),
    )
    network = layers_of(weights := prior.copy(), n_features)
    network.hidden[:] = rng.standard_normal(network.hidden.shape, np.float32) / np.sqrt(n_features)
    order = np.concatenate([rng.permutation(n_examples) for _ in range(epochs)])
    adam(weights, prior, decay, examples, order, _BATCH, _RATE)
    return network
