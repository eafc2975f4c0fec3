"""Running a command line. Whatever a user can put right ends as one line and an exit status."""

import os
import select
import sys
import warnings
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated, Any

import typer

import borrow
from borrow.cli import config
from borrow.cli.completion import add_completions
from borrow.cli.console import say
from borrow.cli.interrupts import discard
from borrow.cli.options import expanded
from borrow.errors import BorrowError

COMMANDS = {
    "demo": "demo",
    "inspect": "describing",
    "fit": "training",
    **dict.fromkeys(("recommend", "predict", "similar"), "querying"),
    "audience": "audiences",
    "vectors": "vectors",
    "update": "training",
    "compare": "comparing",
    "serve": "querying",
    **dict.fromkeys(("evaluate", "tune", "reproduce"), "experiments"),
    "models": "describing",
}
"""Each command's module, in the order of `--help`."""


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
        command = expanded(getattr(import_module(f"borrow.cli.commands.{COMMANDS[name]}"), name))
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


def status_of(arguments: list[str]) -> int:
    output = os.dup(1)  # on a broken pipe, Rich points the original elsewhere
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *where, **more: say(f"Warning: {message}")
            status = run(arguments)
        sys.stdout.flush()
    except BorrowError as error:
        return _fail(str(error))
    except SystemExit as stop:
        if not isinstance(stop.__context__, BrokenPipeError):  # Typer and Rich exit on any broken pipe
            raise
        return _after_failed_io(stop.__context__, output)
    except Exception as error:
        if _is_lack_of_memory(error):
            return _fail("ran out of memory; use fewer rows, signals or threads, or a larger machine")
        if isinstance(error, OSError):
            return _after_failed_io(error, output)
        raise
    finally:
        os.close(output)
    return status


def _is_lack_of_memory(error: Exception) -> bool:
    """DuckDB and PyTorch have their own ways to say so."""
    return (
        isinstance(error, MemoryError)
        or "OutOfMemory" in type(error).__name__
        or "allocate memory" in str(error)
    )


def _after_failed_io(error: OSError, output: int) -> int:
    reader_has_enough = isinstance(error, BrokenPipeError) and _is_closed(output)
    try:
        sys.stdout.flush()
    except OSError:
        discard(1)  # Python flushes once more on exit, which must not fail again
    if reader_has_enough:
        return 0
    return _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))


def _is_closed(pipe: int) -> bool:
    if sys.platform == "win32":
        return True
    poll = select.poll()
    poll.register(pipe, select.POLLERR | select.POLLHUP)
    return bool(poll.poll(0))


def _fail(message: str) -> int:
    say(f"error: {message}")
    return 1
