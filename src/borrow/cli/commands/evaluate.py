from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from borrow.cli import options, split_options
from borrow.cli.console import progress_bars, say
from borrow.cli.data_options import DataOptions, takes_data
from borrow.errors import BorrowError, SettingError

if TYPE_CHECKING:
    from borrow.evaluation.lineup import Entry


@takes_data
@options.takes_rules
def command(
    data: DataOptions,
    rules: options.ListRules,
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Or a model file. May be repeated; the first is audited. Default: auto."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="[MODEL.]KEY=VALUE", help="A setting of the first model, or of the one named."
        ),
    ] = None,
    lists: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Lists to compare: user, item, and rank or score. May be repeated."),
    ] = None,
    audit: Annotated[
        Literal["none", "leave-out", "full"],
        Option(help="Fit without each signal; with full, also with each alone."),
    ] = "leave-out",
    split: split_options.Kind = None,
    cut: split_options.Cut = None,
    horizon: split_options.Horizon = None,
    windows: split_options.Windows = None,
    folds: Annotated[int | None, Option(metavar="N", help="For k-fold. Default: 5.")] = None,
    share: split_options.Share = None,
    task: options.Task = None,
    metric: split_options.Metric = None,
    min_users: Annotated[int, Option(metavar="N", help="Give no figure that rests on fewer users.")] = 30,
    examples: Annotated[int, Option(metavar="N", help="How many users' histories the report shows.")] = 4,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a self-contained report.")] = None,
    json: Annotated[Path | None, Option("--json", metavar="FILE", help="Write every figure as JSON.")] = None,
    effort: options.Effort = "normal",
    seed: options.Seed = 0,
    threads: options.Threads = None,
    cluster: options.Cluster = None,
) -> None:
    """Compare models on held-out rows, and say which signal helped, for whom, and how surely."""
    from rich.console import Console

    from borrow.data.splits import Split
    from borrow.evaluation import evaluate
    from borrow.evaluation.report.terminal import overview

    _check_destination(report, (".html", ".htm"))
    _check_destination(json, (".json",))
    entries, chosen = _entries(model or ["auto"], settings), Split(split, cut, horizon, windows, folds, share)
    with options.connected(cluster, threads) as executor, progress_bars() as progress:
        evaluation = evaluate(
            data.load(),
            entries,
            lists=lists,
            split=chosen,
            audit=audit,
            task=task,
            metric=metric,
            effort=effort,
            min_users=min_users,
            examples=examples,
            seed=seed,
            threads=threads,
            progress=progress,
            executor=executor,
            **rules.keywords(),
        )
    for path, write in ((json, evaluation.to_json), (report, evaluation.to_html)):
        if path is not None:
            write(path)
            say(f"Wrote {path}.")
    Console().print(overview(evaluation.result))


def _check_destination(path: Path | None, endings: Sequence[str]) -> None:
    """A slip of the hand must not put a report in the place of a log."""
    from borrow._utils.files import check_writable

    if path is not None:
        check_writable(path)
        if path.exists() and path.suffix.lower() not in endings:
            raise BorrowError(f"{path} exists and would be replaced; name a file that ends in {endings[0]}")


def _entries(models: Sequence[str], assignments: Sequence[str] | None) -> list["Entry"]:
    """Each model with its settings. One that is named twice runs with them and without."""
    from borrow.evaluation.lineup import is_model_file
    from borrow.models.registry import model_type

    files = set(filter(is_model_file, models))
    settings: dict[str, dict[str, object]] = {model: {} for model in models if model not in files}
    for key, value in options.parse_settings(assignments).items():
        model, _, setting = key.rpartition(".")
        model = model.replace("_", "-") or models[0]
        if model in files:
            raise SettingError(f"{model} keeps its fitted settings; --set is for a model given by name")
        if model not in settings:
            raise SettingError(f"--set names the model {model!r}; add --model {model}")
        settings[model][setting] = value
    for model, values in settings.items():
        model_type(model).settings_type().parse(model, values)  # a typo should not wait for a long read
    return [model if model in files else (model, settings.pop(model, {})) for model in models]
