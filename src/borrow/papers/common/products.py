# mypy: disable-error-code="call-arg, var-annotated"
"""A dense product in which no row depends on the others. BLAS rounds differently as the batch changes."""

import numpy as np

from borrow.arrays import Floats
from borrow.kernels import kernel
from borrow.kernels.lanes import LANES, load, plus, spread, store, times

_ROWS = 4
_COLUMNS = 2 * LANES


class Product:
    """The dot product of any vectors with each of some fixed ones."""

    def __init__(self, fixed: Floats) -> None:
        self._count, width = fixed.shape
        panels = _filled_up(fixed, _COLUMNS).reshape(-1, _COLUMNS, width).transpose(0, 2, 1)
        self._panels = np.ascontiguousarray(panels).reshape(-1, _COLUMNS)

    def __call__(self, vectors: Floats) -> Floats:
        rows = _filled_up(vectors, _ROWS)
        out = np.empty((len(rows), self._count + -self._count % _COLUMNS), np.float32)
        _multiply(rows, self._panels, out)
        return out[: len(vectors), : self._count]


def _filled_up(rows: Floats, multiple: int) -> Floats:
    filled = np.zeros((len(rows) + -len(rows) % multiple, rows.shape[1]), np.float32)
    filled[: len(rows)] = rows
    return filled


@kernel
def _multiply(rows: Floats, panels: Floats, out: Floats) -> None:
    width = rows.shape[1]
    for panel in range(out.shape[1] // _COLUMNS):
        for row in range(0, len(rows), _ROWS):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = spread(0)
            a, b, c, d = rows[row], rows[row + 1], rows[row + 2], rows[row + 3]
            for n in range(width):
                low, high = load(panels, panel * width + n, 0), load(panels, panel * width + n, LANES)
                a0, a1 = plus(a0, times(spread(a[n]), low)), plus(a1, times(spread(a[n]), high))
                b0, b1 = plus(b0, times(spread(b[n]), low)), plus(b1, times(spread(b[n]), high))
                c0, c1 = plus(c0, times(spread(c[n]), low)), plus(c1, times(spread(c[n]), high))
                d0, d1 = plus(d0, times(spread(d[n]), low)), plus(d1, times(spread(d[n]), high))
            for offset, (low, high) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
                store(out, row + offset, panel * _COLUMNS, low)
                store(out, row + offset, panel * _COLUMNS + LANES, high)
