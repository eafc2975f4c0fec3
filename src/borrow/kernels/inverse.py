"""The inverse of a large symmetric matrix, threaded without letting the thread count change a digit."""

from functools import partial

import numpy as np

from borrow._utils.execution import Executor, Progress, blocks
from borrow.arrays import Floats

_TILE = 512


def invert_in_place(matrix: Floats, executor: Executor, progress: Progress) -> None:
    """Invert a positive definite matrix by sweeping one tile of pivots at a time over its lower triangle."""
    tiles = blocks(len(matrix), _TILE)
    for done, pivot in enumerate(tiles):
        progress("Inverting", done, len(tiles))
        corner = np.linalg.inv(matrix[pivot, pivot].astype(np.float64))
        column = np.concatenate([matrix[pivot, : pivot.start].T, matrix[pivot.start :, pivot]])
        solved = column @ corner.astype(np.float32)
        list(executor.map(partial(_eliminate, matrix, solved, column), reversed(tiles)))
        matrix[pivot, : pivot.start] = solved[: pivot.start].T
        matrix[pivot.start :, pivot] = solved[pivot.start :]
        matrix[pivot, pivot] = -corner
    for tile in tiles:
        matrix[tile, : tile.stop] *= -1
        matrix[: tile.start, tile] = matrix[tile, : tile.start].T
    progress("Inverting", len(tiles), len(tiles))


def _eliminate(matrix: Floats, solved: Floats, column: Floats, tile: slice) -> None:
    matrix[tile, : tile.stop] -= solved[tile] @ column[: tile.stop].T
