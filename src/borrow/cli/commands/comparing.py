"""The command that gates a deployment: `compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import borrow
from borrow.cli import options
from borrow.cli.console import progress_bars
from borrow.cli.output import check_destination, plain

FAILED = 2
"""The exit status of a comparison that finds a problem. An error gives 1."""


def compare(
    old: Annotated[Path, Argument(metavar="OLD", help="The model in service.", show_default=False)],
    new: Annotated[Path, Argument(metavar="NEW", help="The model to replace it.", show_default=False)],
    *,
    later: Annotated[
        str | None, Option(metavar="LOG", help="Rows that neither model has seen, to measure accuracy on.")
    ] = None,
    target: Annotated[str | None, Option(metavar="NAME", help="The target's name in --later.")] = None,
    min_overlap: Annotated[
        float, Option(metavar="0.5", help="Fail unless this share of the listed items stays the same.")
    ] = 0.0,
    sample: Annotated[int, Option(metavar="N", help="The users whose lists are compared.")] = 2_000,
    rules: options.ListRules,
    json: Annotated[Path | None, Option("--json", metavar="FILE", help="Write every figure as JSON.")] = None,
    threads: options.Threads = None,
) -> None:
    """Show what changed between two models. The exit status is 2 if the new one should not be deployed."""
    check_destination(json, (".json",))
    with progress_bars(shown=False):
        comparison = borrow.compare(
            old,
            new,
            later,
            target=target,
            min_overlap=min_overlap,
            sample=sample,
            threads=threads,
            **rules.keywords(),
        )
    if json is not None:
        comparison.to_json(json)
    print(*map(plain, comparison.lines()), sep="\n")
    if not comparison.passed:
        raise Exit(FAILED)
