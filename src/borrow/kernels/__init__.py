"""Compiled loops: arrays in, arrays out.

Each is serial and releases the GIL; `borrow._utils.execution` spreads blocks over threads. Numba's cache
does not notice a changed callee in another file, so kernels that call one another share a file.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets them vectorise; infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code on disk if any cache folder is writable."""
    compiled: Any = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # none is, so each process compiles for itself
        compiled.enable_caching()
    return cast(Function, compiled)


class _FirstCompile(event.Listener):
    def __init__(self, notify: Callable[[], None]) -> None:
        self._waiting = [notify]

    def on_start(self, event: event.Event) -> None:
        if self._waiting:
            self._waiting.pop()()

    def on_end(self, event: event.Event) -> None:
        pass


@contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if the block needs a kernel that is not in the cache."""
    with event.install_listener("numba:compile", _FirstCompile(notify)):
        yield
