"""Parallel work: tasks for threads, whose bounds depend on the data alone, and sums over shards."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import add
from typing import TypeVar

import numpy as np

from borrow._utils.execution import Executor
from borrow.arrays import Offsets

Summand = TypeVar("Summand")


def balanced(work_before: Offsets, work_in_a_task: int) -> list[slice]:
    """Runs of rows with about equal work, given the running total before each row and after the last."""
    bounds = np.searchsorted(work_before, np.arange(work_before[0], work_before[-1], work_in_a_task))
    edges = np.unique(np.r_[0, bounds, len(work_before) - 1]).tolist()
    return list(map(slice, edges[:-1], edges[1:]))


def run(executor: Executor, work: Callable[[slice], None], tasks: list[slice]) -> None:
    # Handing a lone task to another thread costs more than a small one takes.
    for _ in (executor.map if len(tasks) > 1 else map)(work, tasks):
        pass


def total(answers: Iterable[Summand]) -> Summand:
    """The sum of the shards' answers. A lone one is not copied."""
    return reduce(add, answers)


def streams(rng: np.random.Generator, n_shards: int) -> list[np.random.Generator]:
    """A generator for each shard. A lone shard goes on with the fit's own."""
    return [rng] if n_shards == 1 else rng.spawn(n_shards)
