"""The encoders in PyTorch. They read lanes by steps, where a lane holds one history after another."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import embedding, layer_norm, linear, scaled_dot_product_attention

from borrow.models.sequence.encoders import BLOCKS, HEADS, Architecture, shapes_of
from borrow.models.training.neural import Session

Parameters = dict[str, Tensor]
Dropout = Callable[[Tensor], Tensor]
State = tuple[Tensor, ...]
"""What a lane carries from one batch to the next. Empty at first."""


def initial(architecture: Architecture, width: int, session: Session) -> Parameters:
    def drawn(name: str, shape: tuple[int, ...]) -> Tensor:
        if name.endswith("norm"):
            return session.tensor([[1] * width, [0] * width])
        if name == "trace":
            return torch.stack([torch.linspace(-2, 2, width), torch.full((width,), 0.1)]).to(session.device)
        return session.empty(*shape).zero_() if name.endswith("bias") else session.glorot(*shape)

    return {name: drawn(name, shape) for name, shape in shapes_of(architecture, width).items()}


def encode(
    architecture: Architecture, weights: Parameters, steps: Tensor, first: Tensor, state: State, drop: Dropout
) -> tuple[Tensor, State]:
    """A vector after each step. `first` marks the steps that start a history."""
    inputs = drop(_normalised(steps, weights["input norm"]))
    if architecture == "gru":
        outputs, state = _gru(weights, inputs, first, state)
    else:
        outputs = _sasrec(weights, inputs, first, drop)
    return _normalised(outputs, weights["output norm"]), state


def _normalised(values: Tensor, norm: Tensor) -> Tensor:
    return layer_norm(values, norm.shape[1:], norm[0], norm[1])


def _gru(weights: Parameters, inputs: Tensor, first: Tensor, state: State) -> tuple[Tensor, State]:
    """Written out, because the library's own cannot start afresh in the middle of a lane."""
    inputs, goes_on = inputs.transpose(0, 1).contiguous(), (~first).T[..., None].to(inputs.dtype)
    hidden, summed = state or (torch.zeros_like(inputs[0]),) * 2
    sizes = [2 * inputs.shape[2], inputs.shape[2]]
    of_input, bias = torch.split(weights["of input"], sizes), torch.split(weights["bias"], sizes)
    gates, proposals = (linear(inputs, *each) for each in zip(of_input, bias, strict=True))
    to_gates, to_proposal = torch.split(weights["of state"].T, sizes, dim=1)
    decay, gain = weights["trace"].unbind()
    decays, states, sums = goes_on * decay.sigmoid(), [], []
    for values, gate, proposal, kept, fade in zip(inputs, gates, proposals, goes_on, decays, strict=True):
        hidden = hidden * kept
        reset, keep = torch.addmm(gate, hidden, to_gates).sigmoid().chunk(2, dim=1)
        hidden = torch.lerp(torch.addcmul(proposal, reset, hidden @ to_proposal).tanh(), hidden, keep)
        summed = torch.addcmul(values, fade, summed)
        states.append(hidden)
        sums.append(summed)
    outputs = torch.addcmul(torch.stack(states, dim=1), gain, torch.stack(sums, dim=1))
    return outputs, (hidden.detach(), summed.detach())


def _sasrec(weights: Parameters, inputs: Tensor, first: Tensor, drop: Dropout) -> Tensor:
    lanes, length, _ = inputs.shape
    place = torch.arange(length, device=inputs.device)
    start = (first * place).cummax(dim=1).values
    visible = ((place >= start[..., None]) & (place <= place[:, None]))[:, None]
    values = inputs + embedding(place - start, weights["positions"])
    for at in BLOCKS:
        parts = linear(_normalised(values, weights[f"{at} attention norm"]), weights[f"{at} attention"])
        query, key, value = parts.view(lanes, length, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        heads = scaled_dot_product_attention(query, key, value, visible).transpose(1, 2).flatten(2)
        values = values + drop(linear(heads, weights[f"{at} merge"]))
        hidden = _normalised(values, weights[f"{at} feed norm"])
        hidden = linear(hidden, weights[f"{at} feed in"], weights[f"{at} feed bias"]).relu()
        values = values + drop(linear(hidden, weights[f"{at} feed out"]))
    return values
