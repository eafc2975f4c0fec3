"""A data set cut by user."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from borrow.data.signals import Signals
from borrow.execution import Executor


@dataclass(frozen=True, eq=False)
class Shard:
    """Some users with all their rows and attributes.

    Every shard has the same signals and columns, the same items in every domain, and all that describes the
    items. Users are numbered from 0 within each. A shard may have no rows in a signal, or no users at all.
    """

    data: Signals
    number: int
    executor: Executor
    """The threads where the shard lives."""
    places: NDArray[np.uint32] | None = None
    """Ascending numbers that order the known users of all shards as one machine would."""
