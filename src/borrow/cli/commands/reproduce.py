from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from borrow.cli import options
from borrow.cli.console import progress_bars, say
from borrow.cli.data_options import DataOptions, takes_data
from borrow.errors import SettingError


@takes_data
def command(
    name: Annotated[
        str, Argument(metavar="STUDY", help="crcrcf, nccf, svae, dml-a or acn.", show_default=False)
    ],
    data: DataOptions,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="DIR", help="For the runs, tables and report. Default: STUDY-study."),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="A small run, to try the study.")] = False,
    full: Annotated[bool, Option("--full", help="The paper's whole grid, not the reduced one.")] = False,
    paper_protocol: Annotated[
        bool, Option("--paper-protocol", help="Show the paper's own protocol beside the leak-free one.")
    ] = False,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change the plan: folds=3, or neighbours=20,40."),
    ] = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    cluster: options.Cluster = None,
    device: options.Device = "auto",
) -> None:
    """Run a paper's study, and make its tables and figures. Run it again to resume."""
    from rich.console import Console

    from borrow.studies import Size, reproduce, study_named

    if quick and full:
        raise SettingError("--quick and --full are two sizes; give one, or neither for the reduced grid")
    size: Size = "quick" if quick else "full" if full else "reduced"
    changes = options.parse_settings(settings)
    study_named(name).plan(size, changes)  # a typo should not wait for a long read
    out = out or Path(f"{name}-study")
    with options.connected(cluster, threads) as executor, progress_bars() as progress:
        result = reproduce(
            name,
            data.load(),
            out=out,
            size=size,
            paper_protocol=paper_protocol,
            settings=changes,
            seed=seed,
            threads=threads,
            device=device,
            progress=progress,
            executor=executor,
        )
    Console().print(result)
    say(f"Wrote {out / 'report.html'}, and the tables to {out / 'tables'}.")
