"""The cap on how many lists of one call may hold an item."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition

import numpy as np

from borrow.arrays import Indices


class Mailing:
    """Batches are ranked side by side but fill their lists in turn, so threads do not change the result."""

    def __init__(self, most: int, n_lists: int, n_items: int) -> None:
        self._most, self._n_lists = min(most, n_lists), max(n_lists, 1)
        self._left = np.zeros(n_items, np.int32)
        self._released = self._done = 0
        self._turn = Condition()

    @contextmanager
    def batch(self, rows: slice) -> Iterator[None]:
        """Around all the work on a batch, so that even one that fails passes the turn on."""
        try:
            yield
        finally:
            with self._turn:
                self._turn.wait_for(lambda: self._done == rows.start)
                self._done = rows.stop
                self._turn.notify_all()

    def copies_left(self, rows: slice, paced: bool) -> Indices:
        """Of each item, to be counted down in place once it is this batch's turn.

        If `paced`, the later batches' share is held back, so that they get popular items too.
        """
        with self._turn:
            self._turn.wait_for(lambda: self._done == rows.start)
        released = -(-self._most * rows.stop // self._n_lists) if paced else self._most
        self._left += released - self._released
        self._released = released
        return self._left
