from pathlib import Path
from typing import Annotated

from typer import Option

from borrow.cli import options
from borrow.cli.console import say

_MARK = "GENERATED.txt"
_SHOWN = 5


def command(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the demo's files.")] = Path(
        "borrow-demo"
    ),
    seed: options.Seed = 0,
    threads: options.Threads = None,
) -> None:
    """Run the whole job on a generated shop, and leave its files to copy from."""

    _claim(out)
    say("The demo's shop is generated: no customer, product or figure in it is real.\n")
