"""The `borrow` command. Each subcommand parses, calls and prints, and imports its libraries only when run."""

import sys
from importlib import import_module
from typing import Annotated

import typer

import borrow
from borrow.errors import BorrowError

_COMMANDS = ("demo", "inspect", "fit", "recommend", "predict", "evaluate", "tune", "models")

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for _name in _COMMANDS:
    app.command(_name)(import_module(f"borrow.cli.{_name}").command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"borrow {borrow.__version__}")
        raise typer.Exit


@app.callback()
def _borrow(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Recommend from sparse feedback, by borrowing from everything else you know."""


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="borrow")
    except BorrowError as error:
        from borrow.cli.console import say

        say(f"error: {error}")
        sys.exit(1)
