"""The `borrow` command. Each subcommand parses, calls and prints, and imports its libraries only when run."""

import gc
import os
import sys
import threading
from typing import NoReturn

from borrow.cli import interrupts

_SECONDS_TO_START = 1.5


def main(arguments: list[str] | None = None) -> NoReturn:
    """Run a command line. Without `arguments` it is the process's own, whose signals it then handles."""
    if arguments is not None:
        sys.exit(_status(arguments))
    for stream in ("stdin", "stdout", "stderr"):
        if getattr(sys, stream) is None:  # closed by whoever started us
            setattr(sys, stream, os.fdopen(os.open(os.devnull, os.O_RDWR), "r+"))
    try:
        interrupts.watch()
        _postpone_collection()
        status = _status(sys.argv[1:])
    finally:
        if interrupts.interrupted():
            interrupts.end()
    gc.freeze()  # spares the exit several passes over everything that the libraries hold
    sys.exit(status)


def _postpone_collection() -> None:
    """Imports make many objects and no garbage. Searching them for some is an eighth of a short run."""
    gc.disable()
    timer = threading.Timer(_SECONDS_TO_START, gc.enable)
    timer.daemon = True
    timer.start()


def _status(arguments: list[str]) -> int:
    from borrow.cli.app import status_of  # late, so that Ctrl-C is handled from the first moment

    return status_of(arguments)
