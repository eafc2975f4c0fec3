"""What a user may set for a sequence network."""

from typing import Annotated, get_args

from pydantic import Field

from borrow.models.base import Effort
from borrow.models.settings import Search, Settings

_DIMENSIONS = (32, 96, 128)
_EPOCHS = (3, 8, 30)
_ROWS_READ = (1_000_000, 4_000_000, 30_000_000)
"""Over all epochs. A large log learns in fewer of them."""


class NetworkSettings(Settings):
    dimensions: Annotated[int | None, Field(ge=2, le=1_024, multiple_of=2)] = None
    """The width of item vectors and layers. By default 32, 96 or 128, by effort."""
    epochs: Annotated[int | None, Field(ge=1, le=1_000), Search(4, 40, log=True)] = None
    """The most passes over the rows, over which the learning rate falls to 0. By default up to 3, 8 or 30."""
    learning_rate: Annotated[float, Field(gt=0, le=1), Search(0.001, 0.03, log=True)] = 0.01
    """At the start."""
    dropout: Annotated[float | None, Field(ge=0, le=0.9), Search(0, 0.7)] = None
    """By default from 0.1 to 0.5: the fewer rows an item has, the more."""
    negatives: Annotated[int, Field(ge=1, le=65_536), Search(128, 2_048, log=True)] = 256
    """How many items the softmax samples for each batch."""

    def width(self, effort: Effort) -> int:
        return self.dimensions or _DIMENSIONS[get_args(Effort).index(effort)]

    def most_epochs(self, effort: Effort, n_rows: int) -> int:
        level = get_args(Effort).index(effort)
        return self.epochs or min(_EPOCHS[level], max(1 + level, round(_ROWS_READ[level] / max(n_rows, 1))))
