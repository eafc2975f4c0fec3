import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from borrow.cli import options
from borrow.cli.commands.inspect import columns_read, describe
from borrow.cli.console import progress_bars, say
from borrow.cli.data_options import DataOptions, takes_data
from borrow.cli.output import writing_model
from borrow.errors import DataError, SettingError

if TYPE_CHECKING:
    from borrow.models.base import Validation
    from borrow.recommender import Recommender
    from borrow.recommender.fitting import Fitting

_FEW_USERS = 30
_RULE_IN_WORDS = {
    "none": "may hold what a user already has",
    "target": "leave out what a user already has",
    "all": "leave out all that a user has touched",
}


@takes_data
def command(
    data: DataOptions,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    model: options.ModelName = "auto",
    settings: options.Settings = None,
    task: options.Task = None,
    effort: options.Effort = "normal",
    exclude: options.Exclude = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
) -> None:
    """Learn from a log or a ratings file, and save the model."""
    started = time.perf_counter()
    from borrow.models.registry import model_type
    from borrow.recommender import Recommender

    values = options.parse_settings(settings)
    model_type(model).settings_type().parse(model, values)  # a typo should not wait for a long read
    if cluster is None:
        with writing_model(output, say), progress_bars() as progress:
            fitted = Recommender.fit(
                data.load(), model, values, task, effort, exclude, seed, threads, progress, device=device
            )
            fitted.save(output)
        report(fitted, output, time.perf_counter() - started)
        return

    from borrow.cluster import connect

    if model != "auto":
        raise SettingError(f"only auto can be fitted on a cluster; fit {model} without --cluster")
    log, tables = data.tables()
    if log is None:
        raise DataError("no log is named; give a folder of events or ratings")
    with writing_model(output, say), connect(cluster, threads) as workers, progress_bars() as progress:
        spread = workers.fit(
            log,
            output,
            data.target,
            tables,
            task=task,
            effort=effort,
            exclude=exclude,
            seed=seed,
            progress=progress,
            **values,
        )
    for line in (*columns_read(spread.reading), *spread.outline()):
        say(line)
    _findings(spread.fitting, spread.signal_weights, output, time.perf_counter() - started)


def report(fitted: "Recommender", path: Path, seconds: float) -> None:
    for line in describe(fitted.data):
        say(line)
    if fitted.unused_signals:
        say(f"Not used, as {fitted.fitting.model} cannot take them: {', '.join(fitted.unused_signals)}.")
    _findings(fitted.fitting, fitted.model.signal_weights, path, seconds)


def _findings(fitting: "Fitting", weights: dict[str, float], path: Path, seconds: float) -> None:
    if "rank" in fitting.tasks:
        rule = f"{_RULE_IN_WORDS[fitting.exclude]} (--exclude {fitting.exclude})"
        say(f"Repeats: {fitting.repeat_share:.0%} of the target. Lists {rule}.")
    if weights:
        weighed = (
            f"{name} {weight:.2f}" if weight else f"{name} left out" for name, weight in weights.items()
        )
        say(f"Signal weights for lists: {', '.join(weighed)}.")
    for validation in fitting.validation:
        if validation.users >= _FEW_USERS:
            say(_validation_line(validation))
    if all(validation.users < _FEW_USERS for validation in fitting.validation):
        say("Validation: too few held-out rows to give a score.")
    say(f"Fitted {fitting.model} in {seconds:.1f} s and saved it to {path}.")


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
