"""Whatever a user can put right ends as one line and an exit status."""

import os
import select
import sys
import warnings

from borrow.cli.app import run
from borrow.cli.console import say
from borrow.cli.interrupts import discard
from borrow.errors import BorrowError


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
