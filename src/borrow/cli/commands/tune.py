import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from borrow.cli import options, split_options
from borrow.cli.console import progress_bars, say
from borrow.cli.data_options import DataOptions, takes_data


@takes_data
@options.takes_rules
def command(
    data: DataOptions,
    rules: options.ListRules,
    model: options.ModelName = "auto",
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting to hold fixed.")
    ] = None,
    budget: Annotated[str, Option(metavar="10m", help="No try starts after this long.")] = "10m",
    trials: Annotated[
        int | None, Option(metavar="N", help="Stop once the study holds this many tries.")
    ] = None,
    study: Annotated[Path, Option(metavar="FILE", help="Keeps each try, so that a rerun resumes.")] = Path(
        "borrow.study"
    ),
    split: split_options.Kind = None,
    cut: split_options.Cut = None,
    horizon: split_options.Horizon = None,
    windows: split_options.Windows = None,
    share: split_options.Share = None,
    metric: split_options.Metric = None,
    effort: options.Effort = "normal",
    seed: options.Seed = 0,
    threads: options.Threads = None,
    cluster: options.Cluster = None,
) -> None:
    """Search a model's settings, without seeing the rows that `evaluate` tests on. Prints them as options."""
    from borrow.data.splits import Split
    from borrow.evaluation import tune

    plan, fixed = Split(split, cut, horizon, windows, share=share), options.parse_settings(settings)
    with options.connected(cluster, threads) as executor, progress_bars() as progress:
        found = tune(
            data.load(),
            model,
            fixed,
            budget=budget,
            trials=trials,
            study=study,
            split=plan,
            metric=metric,
            effort=effort,
            seed=seed,
            threads=threads,
            progress=progress,
            executor=executor,
            **rules.keywords(),
        )
    say(f"Tries: {len(found.trials):,}, of which {found.resumed:,} were already in {study}.")
    scores = f"best {found.score:.4f}, defaults {found.default_score:.4f}"
    say(f"Validation {found.metric} on {found.users:,} users: {scores}.")
    say("The best of many tries flatters itself. Check it with `borrow evaluate` on the same split, and:")
    assignments = (
        f"{key}={value:.6g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in found.settings.items()
    )
    print(
        shlex.join(
            ["--model", model, *(word for assignment in assignments for word in ("--set", assignment))]
        )
    )
