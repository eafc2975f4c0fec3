"""The `borrow` command. Each subcommand parses, calls and prints, and imports its libraries only when run."""

import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

import borrow
from borrow.cli.console import say
from borrow.errors import BorrowError

_COMMANDS = ("demo", "inspect", "fit", "recommend", "predict", "evaluate", "tune", "reproduce", "models")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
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
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        sys.exit(app(arguments or ["--help"], prog_name="borrow", standalone_mode=False) or 0)
    except BorrowError as error:
        _fail(str(error))
    except typer.TyperException as error:
        command = f"borrow {arguments[0]}" if arguments[0] in _COMMANDS else "borrow"
        _fail(f"{error.format_message()} See `{command} --help`.")


def _fail(message: str) -> NoReturn:
    say(f"error: {message}")
    sys.exit(1)
