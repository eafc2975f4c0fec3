"""Taking new rows into a fitted model, and judging when it should be fitted again."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import polars as pl

from borrow.arrays import NONE
from borrow.data.batches import Batch
from borrow.data.dataset import Dataset
from borrow.data.journal import Journal
from borrow.data.reading import counted
from borrow.errors import DataError
from borrow.execution import blas_threads, local_executor, thread_count
from borrow.models.base import Context, Model
from borrow.models.live import Change, Updates
from borrow.recommender.fitting import Fitting

_DUE = 0.2
"""The share of a fit's rows or items that may change before a refit is due."""


@dataclass(frozen=True)
class Update:
    """What one update did."""

    rows: dict[str, int]
    """The rows that each signal took in, returns included."""
    repeated_rows: int
    """Those that the model already held, which did not count again."""
    new_users: int
    new_items: int
    redescribed_users: int
    """Known users whose attributes or links changed."""
    redescribed_items: int
    forgotten_users: int
    changed: bool
    notes: tuple[str, ...]
    refit_due: str | None
    """Why the model should now be fitted again, if it should."""


def updated(
    model: Model[Any, Any],
    data: Dataset,
    fitting: Fitting,
    journal: Journal,
    batch: Batch,
    forget: pl.Series,
    threads: int | None,
) -> tuple[Model[Any, Any], Dataset, Journal, Update]:
    from borrow.data.joining import joined  # not on the way to a list

    threads, before = thread_count(threads), data.signals
    result = joined(data, journal, batch, forget)
    after, was_user = result.data.signals, result.former_user != NONE
    if not len(after.target):
        raise DataError("the update would leave no row of the target; fit a new model instead")
    forgotten = before.n_users - int(was_user.sum())
    notes = batch.notes
    if unknown := int((data.ids.users.index(forget) == NONE).sum()):
        notes += (f"{counted(unknown, 'user')} to forget could not be found in the model",)
    changed = bool(forgotten or any(mask.any() for mask in result.changed.values()))
    changed |= any(len(result.data.ids.domains[name]) > len(ids) for name, ids in data.ids.domains.items())
    if changed:
        change = Change(
            result.former_user, result.changed["user"], result.changed["item"], result.redescribed["item"]
        )
        with blas_threads(1), local_executor(threads) as executor:
            context = Context(
                frozenset(fitting.tasks), fitting.effort, fitting.exclude, fitting.seed, threads, executor
            )
            model = cast(Model[Any, Any], cast(Updates, model).updated(model.usable(after), change, context))
        data, journal = result.data, result.journal
    update = Update(
        result.added,
        result.repeated,
        new_users=int(np.count_nonzero(~was_user[: after.n_known_users])),
        new_items=after.n_items - before.n_items,
        redescribed_users=int((result.redescribed["user"] & was_user).sum()),
        redescribed_items=int(result.redescribed["item"][: before.n_items].sum()),
        forgotten_users=forgotten,
        changed=changed,
        notes=notes,
        refit_due=refit_due(journal, data),
    )
    return model, data, journal, update


def refit_due(journal: Journal, data: Dataset) -> str | None:
    changed, fitted, target = journal.changed_rows, journal.fitted_rows, data.signals.target_name
    shares = {
        "the target's rows have changed": changed[target] / max(fitted[target], 1),
        "the rows have changed": sum(changed.values()) / max(sum(fitted.values()), 1),
        "the catalogue has grown": data.signals.n_items / max(journal.fitted_items, 1) - 1,
    }
    most = max(shares, key=shares.__getitem__)
    return f"{most} by {shares[most]:.0%} since the fit" if shares[most] >= _DUE else None
