"""Fitting `auto` to shards, and writing one model file that no process ever holds whole."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from borrow._utils.execution import Executor
from borrow._utils.files import scratch_folder
from borrow._utils.shards import Shards, each, local
from borrow.cluster.totals import totals_of
from borrow.data.dataset import Dataset
from borrow.data.reading import Reading, counted
from borrow.data.signals import Totals
from borrow.data.summary import misdated
from borrow.models.auto.model import Auto, AutoSettings
from borrow.models.auto.parts import learn_over
from borrow.models.base import Context
from borrow.models.queries import Exclude
from borrow.models.sharding import Shard
from borrow.models.training.holdout import exclude_for, repeat_share
from borrow.recommender import parts as saved_parts
from borrow.recommender import saving
from borrow.recommender.fitting import Fitting, TaskOption, tasks_for


@dataclass(frozen=True)
class Fitted:
    """What a fit on a cluster read and found. The model itself is in its file."""

    fitting: Fitting
    signal_weights: dict[str, float]
    reading: Reading
    rows: dict[str, int]
    """Of each signal."""
    users: list[int]
    """On each shard."""
    items: int

    def outline(self) -> list[str]:
        users = f"{counted(sum(self.users), 'user')} on {counted(len(self.users), 'shard')}"
        return [
            f"{users}, the largest with {max(self.users):,}; {counted(self.items, 'item')}",
            *(f"{name}: {counted(count, 'row')}" for name, count in self.rows.items()),
            *(f"Note: {note.text}" for note in self.reading.notes),
        ]


def fit_parts(
    parts: Shards[Dataset],
    workers: Shards[Executor],
    settings: AutoSettings,
    task: TaskOption | None,
    exclude: Exclude | None,
    context: Context,
    path: Path,
) -> Fitted:
    shards = parts.derive(_shard, each(range(len(parts))), local(workers))
    totals = totals_of(shards)
    empty = parts.map(_without_users, each([totals, *[None] * (len(parts) - 1)]))[0]
    assert empty is not None
    users, rows, shares, late = zip(*parts.map(_sizes, totals), strict=True)
    repeats = float(np.average(shares, weights=np.add(rows, 1e-9)))
    tasks = tasks_for(task, Auto, empty.signals)
    context = replace(context, tasks=frozenset(tasks), exclude=exclude or exclude_for(repeats))

    state, own = learn_over(shards.derive(_usable), settings, context)
    model = Auto(settings, state, Auto.usable(empty.signals))
    fitting = Fitting(
        Auto.name,
        tasks,
        context.effort,
        context.seed,
        context.exclude,
        repeats,
        model.validation,
        totals.recent_days,
    )
    with scratch_folder(path.parent) as folder:
        files = [folder / str(number) for number in range(len(parts))]
        parts.map(saved_parts.write_part, local(own), each(files))
        saving.write(path, model, empty, fitting, None, files)
    reading = replace(empty.reading, notes=(*empty.reading.notes, *misdated(sum(late), totals.end)))
    return Fitted(fitting, model.signal_weights, reading, totals.rows, list(users), len(empty.ids.items))


def _shard(data: Dataset, number: int, executor: Executor) -> Shard:
    return Shard(data.signals, number, executor, data.ids.users.hashes())


def _usable(shard: Shard) -> Shard:
    return replace(shard, data=Auto.usable(shard.data))


def _sizes(data: Dataset, totals: Totals) -> tuple[int, int, float, int]:
    late = replace(data.signals, whole=totals).rows_after_end
    return len(data.ids.users), len(data.signals.target), repeat_share(data.signals), late


def _without_users(data: Dataset, totals: Totals | None) -> Dataset | None:
    """One shard's answer is enough."""
    return None if totals is None else saved_parts.without_users(data, totals)
