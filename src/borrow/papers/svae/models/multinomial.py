"""The multinomial likelihood of sparse rows under a linear decoder, which is nearly all of a VAE's work.

The loss and both gradients come from one softmax and three products, a block of users at a time, so no
matrix of users by items outlives its block.
"""

from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from borrow._utils.execution import blocks
from borrow.arrays import Offsets
from borrow.models.training.neural import Session

_USERS_A_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Batch:
    """Some users' rows of ones, none empty, on the device."""

    indptr: Offsets
    """In main memory, so that cutting a block never waits for a GPU."""
    sizes: Tensor
    """A column."""
    row: Tensor
    item: Tensor


def product_type(precision: str, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return cast(torch.dtype, getattr(torch, precision))
    # Emulated, bfloat16 would be slower than float32.
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32


def nll(codes: Tensor, decoder: Tensor, batch: Batch, dtype: torch.dtype, session: Session) -> Tensor:
    """The sum, over the batch's entries, of -log softmax(codes · decoderᵀ)."""
    return cast(Tensor, _Nll.apply(codes, decoder, batch, dtype, session))  # type: ignore[no-untyped-call]


class _Nll(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, codes: Tensor, decoder: Tensor, batch: Batch, dtype: torch.dtype, session: Session
    ) -> Tensor:
        codes, weights = codes.detach(), decoder.detach().to(dtype)

        def block(users: slice) -> tuple[Tensor, Tensor, Tensor]:
            entries = slice(batch.indptr[users.start], batch.indptr[users.stop])
            row, sizes = batch.row[entries] - users.start, batch.sizes[users]
            cell = row * len(weights) + batch.item[entries]
            errors = (codes[users].to(dtype) @ weights.T).softmax(dim=1)
            chances = errors.take(cell).float()
            # A row's gradient is size·softmax - row. The size is applied to the narrow factors instead.
            errors.view(-1).index_copy_(0, cell, (chances - 1 / sizes.take(row)).to(dtype))
            loss = -chances.clamp_min(torch.finfo(dtype).tiny).log().sum()
            return loss, (errors @ weights) * sizes, errors.T @ (codes[users] * sizes).to(dtype)

        at_once = _USERS_A_BLOCK if codes.is_cpu else len(codes)
        losses, of_codes, of_decoder = zip(*session.map(block, blocks(len(codes), at_once)), strict=True)
        ctx.gradients = torch.cat(of_codes), sum(of_decoder[1:], of_decoder[0])
        return cast(Tensor, sum(losses[1:], losses[0]))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        (scale,), (of_codes, of_decoder) = gradients, ctx.gradients
        return of_codes * scale, of_decoder.float().mul_(scale), None, None, None
