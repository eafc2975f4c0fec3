"""Differentiable operations on a fixed sparse pattern: compiled kernels on a CPU, PyTorch's own elsewhere."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from borrow._utils.execution import Executor, blocks
from borrow.arrays import SparseRows, offsets
from borrow.kernels.factors import multiply, padded, pair_products
from borrow.models.training.neural import Session

_COMPILED_ON = frozenset({"cpu"})
_ENTRIES_A_BLOCK = 1 << 16
_BYTE = 256


class Pattern:
    """Where a sparse matrix has entries. Values are given in the order of `rows` and `columns`."""

    def __init__(
        self,
        rows: NDArray[np.integer],
        columns: NDArray[np.integer],
        shape: tuple[int, int],
        session: Session,
    ) -> None:
        self.session = session
        self.rows, self.columns = session.tensor(rows, torch.int32), session.tensor(columns, torch.int32)
        self.by_row = _Lines(rows, columns, shape[0], session)
        self.by_column = _Lines(columns, rows, shape[1], session)

    def with_values(self, values: Tensor) -> Callable[[Tensor], Tensor]:
        """The function that multiplies this matrix by a dense one."""
        forward, backward = self.by_row.times(values), self.by_column.times(values)
        return lambda dense: _apply(_Linear, dense, forward, backward)

    def products(self, left: Tensor, right: Tensor) -> Tensor:
        """`left[row] · right[column]` for each entry."""
        if left.device.type not in _COMPILED_ON:
            return (left[self.rows] * right[self.columns]).sum(dim=1)
        return _apply(_Products, left, right, self)


class _Lines:
    """A pattern's entries gathered by row, or by column."""

    def __init__(
        self, line: NDArray[np.integer], across: NDArray[np.integer], size: int, session: Session
    ) -> None:
        order = np.argsort(line, kind="stable")
        indptr = offsets(np.bincount(line, minlength=size))
        self._executor = session.executor
        self._order = None if (np.diff(line) >= 0).all() else session.tensor(order, torch.int32)
        self._indptr = session.tensor(indptr, torch.int64)
        self._across = session.tensor(across[order], torch.int32)
        starts = np.searchsorted(indptr, np.arange(0, len(line), _ENTRIES_A_BLOCK))
        bounds = np.unique([0, *starts, size]).tolist()
        self._blocks = [slice(*ends) for ends in pairwise(bounds)]

    def times(self, values: Tensor) -> Callable[[Tensor], Tensor]:
        values = values.contiguous() if self._order is None else values.index_select(0, self._order)
        if values.device.type in _COMPILED_ON:
            matrix = SparseRows(self._indptr.numpy(), self._across.numpy(), values.numpy())
            return lambda dense: self._multiply(matrix, dense)
        starts = self._indptr.int()
        return lambda dense: functional.embedding_bag(
            self._across, dense, starts, mode="sum", per_sample_weights=values, include_last_offset=True
        )

    def _multiply(self, matrix: SparseRows, dense: Tensor) -> Tensor:
        wide = _in_lanes(dense)
        out = dense.new_empty(matrix.n_rows, wide.shape[1])
        into = out.numpy()
        _spread(
            self._executor, lambda rows: multiply(matrix, wide, rows.start, rows.stop, into), self._blocks
        )
        return out[:, : dense.shape[1]].contiguous()


def relu_and_drop(values: Tensor, rate: float, session: Session) -> tuple[Tensor, float]:
    """ReLU, then dropout. Dropout's scale is handed back, for the next layer's few weights to take."""
    dropped = min(round(rate * _BYTE), _BYTE - 1)
    if not dropped:
        return values.relu(), 1.0
    # One random byte an entry, eight to a draw: several times quicker than a Bernoulli draw for each.
    words = session.empty(-(-values.numel() // 8), dtype=torch.int64)
    words.random_(-(2**63), None, generator=session.random)
    chance = words.view(torch.uint8)[: values.numel()].view(values.shape)
    kept = chance.clamp_(dropped - 1, dropped).sub_(dropped - 1)
    return _apply(_GatedRelu, values, kept), _BYTE / (_BYTE - dropped)


class _Linear(torch.autograd.Function):
    """A fixed linear map, given with its transpose."""

    @staticmethod
    def forward(ctx: Any, dense: Tensor, times: Callable[[Tensor], Tensor], transposed: object) -> Tensor:
        ctx.transposed = transposed
        return times(dense)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transposed(*gradients), None, None


class _Products(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, pattern: Pattern) -> Tensor:
        ctx.save_for_backward(left, right)
        ctx.pattern = pattern
        rows, columns, ours, theirs = (
            pattern.rows.numpy(),
            pattern.columns.numpy(),
            *map(_in_lanes, (left, right)),
        )
        out = np.empty(len(rows), np.float32)
        _spread(
            pattern.session.executor,
            lambda block: pair_products(ours, rows[block], theirs, columns[block], out[block]),
            blocks(len(out), _ENTRIES_A_BLOCK),
        )
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (left, right), pattern = ctx.saved_tensors, ctx.pattern
        return pattern.by_row.times(*gradients)(right), pattern.by_column.times(*gradients)(left), None


class _GatedRelu(torch.autograd.Function):
    """The output alone says where the gradient passes, so no mask is kept or applied again."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, kept: Tensor) -> Tensor:
        out = kept.to(values.dtype).mul_(values).relu_()
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.threshold_backward(*gradients, *ctx.saved_tensors, 0), None


def _apply(function: Any, *arguments: object) -> Tensor:
    return cast(Tensor, function.apply(*arguments))


def _in_lanes(dense: Tensor) -> NDArray[np.float32]:
    spare = padded(dense.shape[1]) - dense.shape[1]
    return (functional.pad(dense, (0, spare)) if spare else dense).detach().contiguous().numpy()


def _spread(executor: Executor, work: Callable[[slice], None], tasks: list[slice]) -> None:
    # A single block is not worth a trip to another thread.
    list((executor.map if len(tasks) > 1 else map)(work, tasks))
