"""The commands that write a model: `fit` and `update`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from borrow._utils.files import locked
from borrow.cli import options
from borrow.cli.commands.describing import columns_read, describe
from borrow.cli.console import progress_bars, say
from borrow.cli.data_options import DataOptions, NewData
from borrow.errors import BorrowError, DataError, SettingError

if TYPE_CHECKING:
    from borrow.models.base import Validation
    from borrow.recommender import Update
    from borrow.recommender.fitting import Fitting

_FEW_USERS = 30
_TEXT_HINT = (
    "Many items have few rows, and their text is matched by spelling alone. "
    "To match it by meaning, add --text-model sentence-transformers/all-MiniLM-L6-v2."
)
_RULE_IN_WORDS = {
    "none": "may hold what a user already has",
    "target": "leave out what a user already has",
    "all": "leave out all that a user has touched",
}


def fit(
    data: DataOptions,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    model: options.ModelName = "auto",
    settings: options.Settings = None,
    text_model: options.TextModel = None,
    task: options.Task = None,
    effort: options.Effort = "normal",
    exclude: options.Exclude = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    force: Annotated[
        bool, Option("--force", help="Replace the model even if the data has lost most of its rows or users.")
    ] = False,
) -> None:
    """Learn from a log or a ratings file, and save the model."""
    started = time.perf_counter()
    from borrow.features.text_vectors import would_gain_from_text_model
    from borrow.recommender import Recommender
    from borrow.recommender.replacing import check_replacement
    from borrow.recommender.saving import model_id
    from borrow.storage import checksum_in

    values = options.parse_settings(settings)
    options.check_settings(model, values)
    if cluster is None:
        with _replacing_model(output), progress_bars() as progress:
            dataset = options.with_text(data.load(), text_model, progress)
            if not force:
                check_replacement(output, dataset)
            progress(f"Fitting {model}", 0, 0)
            fitted = Recommender.fit(
                dataset, model, values, task, effort, exclude, seed, threads, progress, device=device
            )
            fitted.save(output, overwrite=force)
        saved = fitted.id
        say(*describe(fitted.data))
        if fitted.unused_signals:
            say(f"Not used, as {model} cannot take them: {', '.join(fitted.unused_signals)}.")
        say(*_fit_report(fitted.fitting, fitted.model.signal_weights))
        if model == "auto" and would_gain_from_text_model(fitted.data):
            say(_TEXT_HINT)
    else:
        from borrow.cluster import connect

        if model != "auto":
            raise SettingError(f"only auto can be fitted on a cluster; fit {model} without --cluster")
        log, tables = data.tables()
        if log is None:
            raise DataError("no log is named; give a folder of events or ratings")
        values |= {"task": task, "effort": effort, "exclude": exclude, "seed": seed, "text_model": text_model}
        with _replacing_model(output), connect(cluster, threads, say) as workers, progress_bars() as progress:
            sharded = workers.fit(
                log, output, data.target, tables, progress=progress, overwrite=force, **values
            )
            saved = model_id(checksum_in(output))
        say(*columns_read(sharded.reading), *sharded.outline())
        say(*_fit_report(sharded.fitting, sharded.signal_weights))
    say(
        f"Model id: {saved}.",
        f"Fitted {model} in {time.perf_counter() - started:.1f} s and saved it to {output}.",
    )


def _fit_report(fitting: "Fitting", weights: dict[str, float]) -> Iterator[str]:
    if "rank" in fitting.tasks:
        rule = f"{_RULE_IN_WORDS[fitting.exclude]} (--exclude {fitting.exclude})"
        yield f"Repeats: {fitting.repeat_share:.0%} of the target. Lists {rule}."
    if weights:
        each = (f"{name} {weight:.2f}" if weight else f"{name} left out" for name, weight in weights.items())
        yield f"Signal weights for lists: {', '.join(each)}."
    lines = [_validation_line(one) for one in fitting.validation if one.users >= _FEW_USERS]
    yield from lines or ["Validation: too few held-out rows to give a score."]


def _validation_line(validation: "Validation") -> str:
    own, *others = (f"{name} {score:.3f}" for name, score in validation.scores.items())
    interval = "" if validation.margin is None else f" +/- {validation.margin:.3f} (95% interval)"
    scores = ", ".join([own + interval, *others])
    line = f"Validation {validation.metric} on {validation.users:,} users: {scores}."
    if validation.untouched is not None and validation.untouched < next(iter(validation.scores.values())):
        line += (
            " Rows without times may have come just before the held-out ones: on later rows, expect"
            f" between this and {validation.untouched:.3f}, which is the score without them."
        )
    return line


def update(
    model: options.ModelPath,
    data: NewData,
    forget: Annotated[
        list[str] | None, Option(metavar="USER", help="Remove a user and their history. May be repeated.")
    ] = None,
    missing_ok: Annotated[
        bool, Option("--missing-ok", help="Skip users to forget whom the model does not hold.")
    ] = False,
    key: Annotated[
        str | None,
        Option(metavar="TEXT", help="An idempotency key. An update that repeats it changes nothing."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Default: replace the model.")
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Add new rows, users and items to a model, or forget users, without fitting it again."""
    from borrow.recommender import Recommender
    from borrow.storage.update_log import log_path

    tables, output = data.by_signal(), output or model
    if not (tables or forget or log_path(model).exists()):
        raise SettingError("there is nothing to update with; name a log, another table, or --forget USER")
    with _writing_model(output), progress_bars() as progress:
        loaded = Recommender.load(model)
        progress("Updating", 0, 0)
        updated = loaded.update(
            tables or None,
            forget=forget or (),
            missing_ok=missing_ok,
            key=key,
            target=data.target,
            threads=threads,
            progress=progress,
        )
        change = updated.last_update
        assert change is not None
        if saved := change.changed or output != model or loaded.last_update is not None:
            updated.save(output)
    if loaded.last_update is not None:
        say(*(f"From the server's log: {line}" for line in _update_report(loaded.last_update)))
    say(*_update_report(change), *[f"Model id: {updated.id}."] * saved)
    say(f"Saved it to {output}." if saved else f"Nothing changed, so {output} stays as it is.")
    if change.refit_due:
        say(f"A refit is due: {change.refit_due}. Run `borrow fit` on all the rows.")


def _update_report(update: "Update") -> Iterator[str]:
    from borrow.data.reading import counted

    yield from (f"Note: {note}" for note in update.notes)
    rows = [f"{counted(count, 'row')} of {name}" for name, count in update.rows.items() if count]

    def nonzero(**counts: int) -> list[str]:
        return [counted(count, noun) for noun, count in counts.items() if count]

    changed = nonzero(user=update.redescribed_users, item=update.redescribed_items)
    for verb, parts in [
        ("Added", rows + nonzero(user=update.new_users, item=update.new_items)),
        ("Changed the attributes or links of", changed),
        ("Forgot", nonzero(user=update.forgotten_users)),
        ("Already had", nonzero(row=update.repeated_rows)),
    ]:
        if parts:
            yield f"{verb} {', '.join(parts)}."


@contextmanager
def _replacing_model(path: Path) -> Iterator[None]:
    """Events that a server logged before the fit go to the old model. Later ones count on top of the new."""
    from borrow.data.reading import counted
    from borrow.recommender import Recommender
    from borrow.storage.update_log import entries_beside

    with _writing_model(path):
        with suppress(BorrowError):  # a fit must be able to replace a model that is damaged or gone
            if entries_beside(path):
                Recommender.load(path).save(path)
                say("The server's log went into the old model. The new one starts from its sources alone.")
        yield
        with suppress(BorrowError):
            if n_rows := sum(len(entry.events) for entry in entries_beside(path)):
                say(f"The server's log holds {counted(n_rows, 'row')} more, to count on top of this model.")


@contextmanager
def _writing_model(path: Path) -> Iterator[None]:
    """Lock a model file from before the command reads anything until it has saved."""
    from borrow.storage import is_model_file

    with locked(path, cache(lambda: say(f"Waiting for another fit or update of {path}."))):
        # A mistyped name must not overwrite a log.
        if path.is_file() and path.stat().st_size and not is_model_file(path):
            raise BorrowError(f"{path} exists and is not a model; choose another name, or remove it")
        yield
