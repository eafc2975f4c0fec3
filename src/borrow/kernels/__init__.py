"""Compiled loops: arrays in, arrays out.

Each is serial and releases the GIL; `borrow.execution` spreads blocks over threads. Numba's cache does not
notice a changed callee in another file, so kernels that call one another share a file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets them vectorise; infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code on disk."""
    compile_ = numba.njit(nogil=True, cache=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(Function, compile_(function))
