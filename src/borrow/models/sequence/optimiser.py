"""Gradient descent on the next step of every history, under a sampled softmax.

An epoch lays the histories end to end in random order and cuts them into lanes, so nothing is padded. A batch
is the next few steps of every lane. Only the item vectors that it touches are updated, so its cost does not
grow with the catalogue.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, embedding_bag, softplus

from borrow.arrays import NONE, Offsets, owners
from borrow.kernels.recurrent import negative_offsets
from borrow.models.sequence.encoders import WINDOW
from borrow.models.sequence.histories import Histories, ranges
from borrow.models.sequence.layers import State, encode
from borrow.models.sequence.network import Network
from borrow.models.training.neural import Session, as_array

_STEPS_AT_ONCE = {"gru": 10, "sasrec": WINDOW}
_BATCH = (300, 2_000)
"""The fewest and the most steps."""
_BATCHES_AN_EPOCH = 150
_CPU_BLOCKS = 2
_WEIGHT_DECAY = 0.05
_DECAY_EVERY = 16
_MEMORY = 0.999
_FLOOR = 0.1
"""This share of the mean squared gradient is added to each item's, or a rare item would leap."""
_WARM_UP = 20


class _Block(NamedTuple):
    """Some lanes of a batch."""

    asked: Offsets
    first: Offsets
    """The first step of each asked step's history."""
    state: State
    rng: np.random.Generator


class _Gradients(NamedTuple):
    of_weights: tuple[Tensor, ...]
    items: Tensor
    of_items: Tensor
    squares: Tensor
    state: State


class Optimiser:
    """AdamW for the layers, and RMSprop with one scale a row for the item vectors."""

    def __init__(
        self, network: Network, histories: Histories, dropout: float, negatives: int, session: Session
    ) -> None:
        self.network, self.histories, self.negatives, self.session = network, histories, negatives, session
        self.weights = {name: session.tensor(own).requires_grad_() for name, own in network.weights.items()}
        self.vectors = session.tensor(network.vectors)
        self.squares = session.empty(len(self.vectors)).zero_()
        self.adam = torch.optim.AdamW(self.weights.values(), weight_decay=_WEIGHT_DECAY, fused=True)
        chances = np.sqrt(np.bincount(histories.steps.indices, minlength=len(self.vectors)))
        self.chances, self.cumulative = chances / chances.sum(), chances.cumsum()
        # Masks are cut from this at random, which is far quicker than drawing them.
        self.masks = session.dropout_mask(dropout, 2 * _BATCH[1] * self.vectors.shape[1])
        self.updates = 0

    def snapshot(self) -> Network:
        weights = {name: as_array(own) for name, own in self.weights.items()}
        return replace(self.network, vectors=as_array(self.vectors), weights=weights)

    def epochs(self, count: int, rate: float, rng: np.random.Generator) -> Iterator[None]:
        """Yields after each. The learning rate falls from `rate` to 0 at the end of the last."""
        for epoch in range(count):
            asked, first = self._batches(rng)
            states: list[State] = [()] * asked.shape[1]
            for number, batch in enumerate(zip(asked, first, strict=True)):
                blocks = list(map(_Block, *batch, states, rng.spawn(len(states))))
                found = list(self.session.map(self._gradients, blocks))
                states = [each.state for each in found]
                self._update(found, rate * (1 - (epoch + number / len(asked)) / count))
            yield

    def _batches(self, rng: np.random.Generator) -> tuple[Offsets, Offsets]:
        """The steps that another follows, and their histories' first, by batch, block and lane."""
        _, start, stop = self.histories
        users = rng.permutation(np.flatnonzero(stop - start > 1))
        indptr, asked = ranges(start[users], stop[users] - 1)
        blocks = _CPU_BLOCKS if self.session.device.type == "cpu" else 1
        length = _STEPS_AT_ONCE[self.network.architecture]
        lanes = int(np.clip(len(asked) // _BATCHES_AN_EPOCH, *_BATCH)) // (blocks * length)
        shape = blocks, lanes, -(-len(asked) // (blocks * lanes * length)), length
        first = start[users][owners(indptr)]
        return np.resize(asked, shape).transpose(2, 0, 1, 3), np.resize(first, shape).transpose(2, 0, 1, 3)

    def _gradients(self, block: _Block) -> _Gradients:
        steps, asked, tensor = self.histories.steps, block.asked.ravel(), self.session.tensor
        whole = partial(tensor, dtype=torch.int64)
        inputs, answers = (steps.take(each.astype(np.int32)) for each in (asked, asked + 1))
        drawn = np.searchsorted(self.cumulative, block.rng.random(self.negatives) * self.cumulative[-1])
        negatives, draws = np.unique(drawn, return_counts=True)
        place = np.full(len(self.vectors), NONE, np.int32)
        place[negatives] = np.arange(len(negatives))
        correction = np.log(draws / (self.negatives * self.chances[negatives])).astype(np.float32)
        offsets = negative_offsets(steps, asked, block.first.ravel(), place, correction, self.network.repeats)

        touched = np.concatenate([inputs.indices, answers.indices, negatives])
        items, places = map(whole, np.unique(touched, return_inverse=True))
        of_inputs, of_others = places[: len(inputs.indices)], places[len(inputs.indices) :]
        vectors = self.vectors.index_select(0, items).requires_grad_()
        means = embedding_bag(of_inputs, vectors, whole(inputs.indptr[:-1]), mode="mean")

        def drop(values: Tensor) -> Tensor:
            start = int(block.rng.integers(len(self.masks) - values.numel()))
            return values * self.masks[start : start + values.numel()].view_as(values)

        first = tensor(block.asked == block.first, torch.bool)
        encoded, state = encode(
            self.network.architecture, self.weights, means.view(*first.shape, -1), first, block.state, drop
        )
        encoded, others = encoded.flatten(0, 1), embedding(of_others, vectors)
        right, wrong = torch.split(others, [len(answers.indices), len(negatives)])
        rest = torch.addmm(tensor(offsets), encoded, wrong.T).logsumexp(1, keepdim=True)
        owner = whole(owners(answers.indptr))
        loss = softplus(embedding(owner, rest)[:, 0] - (embedding(owner, encoded) * right).sum(1)).mean()
        of_items, *of_weights = torch.autograd.grad(loss, [vectors, *self.weights.values()])
        return _Gradients(tuple(of_weights), items, of_items, of_items.square().mean(1), state)

    def _update(self, found: list[_Gradients], rate: float) -> None:
        self.updates += 1
        rate *= min(1, self.updates / _WARM_UP)
        for at, weight in enumerate(self.weights.values()):
            weight.grad = torch.stack([each.of_weights[at] for each in found]).mean(0)
        self.adam.param_groups[0]["lr"] = rate
        self.adam.step()

        self.squares *= _MEMORY
        for each in found:
            self.squares.index_add_(0, each.items, each.squares, alpha=1 - _MEMORY)
        floor, so_far = _FLOOR * self.squares.mean() + 1e-20, 1 - _MEMORY**self.updates
        for each in found:
            scales = -rate * (so_far / (self.squares[each.items] + floor)).sqrt()
            self.vectors.index_add_(0, each.items, each.of_items.mul_(scales[:, None]))
        if self.updates % _DECAY_EVERY == 0:
            self.vectors *= (1 - rate * _WEIGHT_DECAY) ** _DECAY_EVERY
