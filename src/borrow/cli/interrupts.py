"""Ending promptly on Ctrl-C or SIGTERM, whatever the main thread is doing.

Python runs a handler only between two instructions of the main thread, which may be minutes into compiled
code. So a second thread hears of the signal too, and ends the process if it has not unwound in time.
"""

import os
import signal
import socket
import threading
import time
from contextlib import suppress
from types import FrameType
from typing import NoReturn

STATUS = 130

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SECONDS_TO_UNWIND = 0.75
_CLEAR_BAR_AND_SHOW_CURSOR = b"\r\x1b[2K\x1b[?25h"
_first = threading.Lock()


def watch() -> None:
    """From now on either signal ends the process, unless a command sets a handler of its own."""
    heard, told = socket.socketpair()
    told.setblocking(False)
    signal.set_wakeup_fd(told.detach())
    for number in _SIGNALS:
        signal.signal(number, _unwind)
    threading.Thread(target=_listen, args=(heard,), name="borrow-interrupts", daemon=True).start()


def interrupted() -> bool:
    return _first.locked()


def end() -> NoReturn:
    """Leave at once, without waiting for threads that are still at work."""
    try:
        from borrow._utils.files import abandon_writes

        abandon_writes()
    finally:
        os._exit(STATUS)


def _unwind(number: int, frame: FrameType | None) -> None:
    _last_word()
    raise KeyboardInterrupt


def _listen(heard: socket.socket) -> None:
    while (number := heard.recv(1)[0]) not in _SIGNALS or signal.getsignal(number) is not _unwind:
        pass
    time.sleep(_SECONDS_TO_UNWIND)
    _last_word()
    end()


def _last_word() -> None:
    """Libraries answer an interruption with tracebacks of their own, so nothing is printed after this."""
    if _first.acquire(blocking=False):
        with suppress(OSError):
            os.write(2, (_CLEAR_BAR_AND_SHOW_CURSOR if os.isatty(2) else b"") + b"Interrupted.\n")
        for stream in (1, 2):
            discard(stream)


def discard(stream: int) -> None:
    """Send whatever is written to a file descriptor from now on to nowhere."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, stream)
    os.close(nowhere)
