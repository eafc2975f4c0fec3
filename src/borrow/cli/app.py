"""The list of commands, and the running of one."""

from collections.abc import Iterable
from importlib import import_module
from typing import Annotated, Any

import typer

import borrow
from borrow.cli import config
from borrow.cli.completion import add_completions
from borrow.errors import BorrowError

COMMANDS = (
    *("demo", "inspect", "fit", "recommend", "predict", "similar", "update", "serve"),
    *("evaluate", "tune", "reproduce", "models"),
)


def run(arguments: list[str]) -> int:
    """Run the command that `arguments` name, and give its exit status."""
    name, *words = arguments or ["--help"]
    try:
        values = None
        if name in config.COMMANDS and any(map(config.is_config, words)):
            values = config.values_for(name, words, command_group(config.COMMANDS).commands)
        group = command_group([name] if name in COMMANDS else COMMANDS)
        line = [name, *words] if values is None else [name]
        return group(line, prog_name="borrow", standalone_mode=False, default_map={name: values}) or 0
    except typer.TyperException as error:
        command = f"borrow {name}" if name in COMMANDS else "borrow"
        problem = " ".join(error.format_message().split()).rstrip(".")
        raise BorrowError(
            f"{problem}{'' if problem.endswith('?') else '.'} See `{command} --help`."
        ) from error


def command_group(names: Iterable[str]) -> Any:
    """Only the commands that are needed: each costs an import and the reading of its options."""
    app = typer.Typer(callback=_borrow, pretty_exceptions_enable=False, rich_markup_mode=None)
    for name in names:
        command = import_module(f"borrow.cli.commands.{name}").command
        add_completions(name, command)
        app.command(name)(command)
    return typer.main.get_command(app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"borrow {borrow.__version__}")
        raise typer.Exit


def _borrow(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Recommend from sparse feedback, by borrowing from everything else you know."""
