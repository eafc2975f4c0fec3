"""Compiled loops: arrays in, arrays out.

Each is serial and releases the GIL; `borrow.execution` spreads blocks over threads. Numba's cache does not
notice a changed callee in another file, so kernels that call one another share a file.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.core.runtime import nrt

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets them vectorise; infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code on disk."""
    compile_ = numba.njit(nogil=True, cache=True, fastmath=_FAST_MATH, error_model="numpy")
    compiled: Any = compile_(function)
    compiled._cache = _QuickCache(function)  # type: ignore[no-untyped-call]
    return cast(Function, compiled)


class _QuickCache(caching.FunctionCache):
    """Numba imports its whole compiler, and SciPy's BLAS, before it looks in the cache: a fifth of a short
    run. Machine code needs only the runtime, and a compile loads the rest for itself."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        nrt.rtsys.initialize(target_context)
        target_context.refresh = lambda: None  # Numba's compiler lock is held
        try:
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        finally:
            del target_context.refresh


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
