"""Training a GC-MC, plain or restricted, and deciding for how long."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from borrow.arrays import Offsets
from borrow.data.signals import Interactions, Signals
from borrow.models.base import Context, Validation
from borrow.models.biases import Biases
from borrow.models.held_out_ratings import HeldOut
from borrow.papers.common.training import Phase, Schedule, session, train
from borrow.papers.crcrcf.models.embeddings import SIDES, Embeddings
from borrow.papers.crcrcf.models.gcmc import GcmcSettings, GraphState
from borrow.papers.crcrcf.models.graph_network import GraphNetwork

_CHECK_EVERY = 10
_FEWEST_TO_VALIDATE = 10
_EPOCHS_UNWATCHED = 50


@dataclass(frozen=True, eq=False)
class Pull:
    """What makes a GC-MC restricted: `penalty` times each node's squared distance from its anchor."""

    anchors: Embeddings
    penalty: float
    per_rating: bool
    tolerance: float


@dataclass(frozen=True, eq=False)
class Trained:
    embeddings: Embeddings
    epochs: int
    again: Callable[[], Embeddings]
    """Trains the same network for as long on every rating."""


@dataclass(frozen=True, eq=False)
class Lesson:
    """Ratings to learn, some of which are held out to stop on."""

    whole: Signals
    train: Signals
    held: HeldOut | None
    refit: bool
    context: Context

    @classmethod
    def of(cls, data: Signals, settings: GcmcSettings, context: Context) -> Self:
        held = HeldOut.of(data, context.random("held-out ratings"))
        if settings.stopping == "none" or len(held) < _FEWEST_TO_VALIDATE:
            return cls(data, data, None, False, context)
        refit = settings.stopping == "refit" and context.effort != "quick"
        return cls(data, held.hidden_from(data), held, refit, context)

    @property
    def hidden(self) -> Offsets | None:
        """The held-out pairs, which no other signal may give away."""
        return None if self.held is None else self.held.keys(self.whole)

    def learn(self, settings: GcmcSettings, pull: Pull | None = None) -> Trained:
        step = f"{'Restricted ' if pull else ''}GC-MC on {self.whole.target_name}"
        spare = pull.anchors if pull else None
        unwatched = self.held is None and settings.stopping != "none"
        most = min(settings.epochs, _EPOCHS_UNWATCHED) if unwatched else settings.epochs

        def fit(name: str, rows: Interactions, held: HeldOut | None, epochs: int) -> tuple[Embeddings, int]:
            tolerance = pull.tolerance / len(rows.pairs) if pull else 0
            schedule = Schedule(epochs, settings.patience, _CHECK_EVERY, settings.averaging, tolerance)
            with session(self.context, "restricted graph" if pull else "graph") as place:
                network = GraphNetwork(rows, settings, place)
                phase = Phase.adam(network, settings.learning_rate, mean_loss(network, pull))
                error = None if held is None else lambda: _rmse(network.embeddings(spare), held)
                outcome = train(name, network, [phase], schedule, self.context.progress, error)
                return network.embeddings(spare), outcome.epochs

        embeddings, epochs = fit(step, self.train.target, self.held, most)
        return Trained(
            embeddings, epochs, lambda: fit(f"{step}, all rows", self.whole.target, None, epochs)[0]
        )

    def finish(self, model: str, trained: Trained) -> GraphState:
        embeddings = trained.again() if self.refit else trained.embeddings
        return GraphState(embeddings, trained.epochs, self._validation(model, trained.embeddings))

    def _validation(self, model: str, embeddings: Embeddings) -> tuple[Validation, ...]:
        if (held := self.held) is None:
            return ()
        by_floor = held.rmse(held.by_floor(self.train, self.context))
        scores = {model: _rmse(embeddings, held), Biases.name: by_floor}
        return (Validation("rate", "RMSE", scores, len(np.unique(held.user))),)


def mean_loss(network: GraphNetwork, pull: Pull | None) -> Callable[[], Iterator[Tensor]]:
    """An epoch of one batch, whose loss is the paper's sum divided by the number of ratings."""
    n_ratings = int(network.degree.sum()) // 2
    if pull:
        anchors = network.session.tensor(np.vstack([pull.anchors.of(side) for side in SIDES]))
        # A node without edges cannot move, so it is not counted.
        counts = network.degree if pull.per_rating else network.degree > 0
        weights = network.session.tensor(pull.penalty * counts)

    def losses() -> Iterator[Tensor]:
        vectors = network()
        loss = network.surprise(vectors)
        if pull:
            loss = loss + (vectors - anchors).square().sum(dim=1) @ weights
        yield loss / n_ratings

    return losses


def _rmse(embeddings: Embeddings, held: HeldOut) -> float:
    return held.rmse(embeddings.ratings(held.user, held.item))
