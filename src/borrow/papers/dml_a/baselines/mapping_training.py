"""Learning the map of EMCDR and R-DFM from the users who are in the target and in a source."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from borrow.arrays import Floats
from borrow.models.base import Context
from borrow.models.training.early_stopping import Schedule
from borrow.models.training.neural import Phase, as_array, session, train
from borrow.papers.dml_a.baselines.mapping import Mapper
from borrow.papers.dml_a.baselines.settings import EmcdrSettings

_BATCH = 256
_PATIENCE = 10
_ONE_HELD_IN = 10
_FEWEST_HELD = 10


def learn_mapper(sources: Floats, targets: Floats, settings: EmcdrSettings, context: Context) -> Mapper:
    # Vectors come at any scale. One divisor for each side keeps the paper's loss, up to a factor.
    unit_in, unit_out = (_length(vectors) for vectors in (sources, targets))
    width = settings.mapping_width or 2 * settings.rank
    with session(context, "mapping") as place:
        inner, outer = place.linear(sources.shape[1], width), place.linear(width, targets.shape[1])
        nn.init.zeros_(outer.weight)  # it starts as no transfer, not as noise
        network = nn.Sequential(inner, nn.Tanh(), outer)
        given, wanted = place.tensor(sources / unit_in), place.tensor(targets / unit_out)
        n_held = len(given) // _ONE_HELD_IN if len(given) >= _ONE_HELD_IN * _FEWEST_HELD else 0
        held, shown = place.shuffled(len(given)).tensor_split([n_held])

        def distance(rows: Tensor) -> Tensor:
            return torch.square(network(given[rows]) - wanted[rows]).sum() / len(rows)

        def losses() -> Iterator[Tensor]:
            for rows in torch.split(shown[place.shuffled(len(shown))], _BATCH):
                size = inner.weight.square().sum() + outer.weight.square().sum()
                yield distance(rows) + settings.mapping_decay / len(shown) * size

        phase = Phase.adam(network, settings.learning_rate, losses)
        error = (lambda: float(distance(held))) if n_held else None
        schedule = Schedule(settings.mapping_epochs, _PATIENCE)
        train("Mapping users", network, [phase], schedule, context.progress, error)
        weights = (inner.weight.T / unit_in, inner.bias, outer.weight.T * unit_out, outer.bias * unit_out)
        return Mapper(*map(as_array, weights))


def _length(vectors: Floats) -> float:
    return float(np.sqrt(np.square(vectors, dtype=np.float64).sum(axis=1).mean())) or 1
