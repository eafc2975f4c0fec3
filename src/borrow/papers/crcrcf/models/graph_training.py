"""Training a GC-MC, plain or restricted, and deciding for how long."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from borrow.data.signals import Signals
from borrow.models.base import Context
from borrow.models.training.early_stopping import (
    Schedule,
    Stopping,
    Trained,
    TrainingSet,
    fit_with_early_stopping,
)
from borrow.models.training.neural import Phase, session, train
from borrow.models.training.validators import Predict, RmseValidator
from borrow.papers.crcrcf.models.embeddings import SIDES, Embeddings, GraphState
from borrow.papers.crcrcf.models.graph_network import GraphNetwork
from borrow.papers.crcrcf.models.settings import GcmcSettings

_CHECK_EVERY = 10
_FEWEST_TO_VALIDATE = 10
EPOCHS_UNVALIDATED = 50


@dataclass(frozen=True, eq=False)
class Pull:
    """What makes a GC-MC restricted: `penalty` times each node's squared distance from its anchor."""

    anchors: Embeddings
    penalty: float
    per_rating: bool
    tolerance: float


RatingSet = TrainingSet[RmseValidator]
TrainedGraph = Trained[GraphState, Predict]


def fit_graph(
    name: str, train: Callable[[RatingSet], TrainedGraph], data: Signals, stopping: Stopping, context: Context
) -> GraphState:
    state, validation = fit_with_early_stopping(
        name,
        train,
        data,
        RmseValidator.of,
        context,
        stopping=stopping,
        fewest=_FEWEST_TO_VALIDATE,
        epochs_unvalidated=EPOCHS_UNVALIDATED,
    )
    return replace(state, validation=validation)


def fit_gcmc(name: str, data: Signals, settings: GcmcSettings, context: Context) -> GraphState:
    return fit_graph(
        name, lambda rows: train_graph(rows, settings, context), data, settings.stopping, context
    )


def train_graph(
    training: RatingSet, settings: GcmcSettings, context: Context, pull: Pull | None = None
) -> TrainedGraph:
    rows, validator, spare = training.data.target, training.validator, pull.anchors if pull else None
    step = f"{'Validating' if validator else 'Fitting'} {'restricted ' if pull else ''}GC-MC"
    with session(context, "restricted graph" if pull else "graph") as place:
        network = GraphNetwork(rows, settings, place)
        epochs = train(
            f"{step} on {training.whole.target_name}",
            network,
            [Phase.adam(network, settings.learning_rate, mean_loss(network, pull))],
            Schedule(min(settings.epochs, training.most_epochs), settings.patience, _CHECK_EVERY),
            context.progress,
            None if validator is None else lambda: validator.error(network.embeddings(spare).ratings),
            averaging=settings.averaging,
            tolerance=pull.tolerance / len(rows.pairs) if pull else 0,
        ).epochs
        state = GraphState(network.embeddings(spare), epochs, ())

    def refit() -> GraphState:
        again = train_graph(TrainingSet(training.whole, None, epochs), settings, context, pull)
        return replace(again.state, epochs=epochs)

    return Trained(state, state.embeddings.ratings, refit)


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
        loss = network.nll(vectors)
        if pull:
            loss = loss + (vectors - anchors).square().sum(dim=1) @ weights
        yield loss / n_ratings

    return losses
