"""Messages and progress bars. They go to standard error, so that standard output holds only results."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from borrow.cli.interrupts import discard
from borrow.cli.output import plain
from borrow.io.passwords import without_passwords

if TYPE_CHECKING:
    from borrow._utils.execution import Progress


def say(*lines: str) -> None:
    try:
        print(*(plain(without_passwords(line)) for line in lines), sep="\n", file=sys.stderr)
    except BrokenPipeError:
        discard(2)  # the work goes on, though nobody listens


@contextmanager
def progress_bars(shown: bool = True) -> Iterator["Progress"]:
    """A bar for the current step, on a terminal only; and a word of warning when kernels are compiled."""
    from borrow._utils.execution import no_progress, reports_to
    from borrow.kernels import on_first_compile

    with on_first_compile(lambda: say("Compiling for this machine; later runs skip this.")):
        if not (shown and sys.stderr.isatty()):
            yield no_progress
            return
        from borrow.cli.bars import drawn

        with drawn("Reading") as progress, reports_to(progress):
            yield progress
