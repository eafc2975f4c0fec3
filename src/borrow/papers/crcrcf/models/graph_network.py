"""GC-MC's encoder, decoder and losses. Users and items are the nodes of one graph, users first."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from borrow.arrays import Floats
from borrow.data.signals import Interactions
from borrow.models.training.neural import Session, as_array
from borrow.papers.crcrcf.models.embeddings import SIDES, Embeddings
from borrow.papers.crcrcf.models.operations import Pattern, relu_and_drop
from borrow.papers.crcrcf.models.settings import GcmcSettings


def levels_of(rating: Floats, most: int) -> tuple[Floats, NDArray[np.intp]]:
    """The value of each level, and the level of each rating."""
    values, level = np.unique(rating, return_inverse=True)
    if len(values) > most:
        cuts = np.quantile(rating, np.arange(1, most) / most, method="lower")
        # A value that fills several bands gets one to itself, so that what lies on either side stays apart.
        band = np.searchsorted(cuts, rating, side="right") + np.searchsorted(cuts, rating) + 1
        level = np.unique(band // 2, return_inverse=True)[1]
        values = np.asarray(np.bincount(level, rating) / np.bincount(level), np.float32)
    return values, level


class GraphNetwork(nn.Module):
    """The whole graph is one batch. All levels share one sparse matrix, so one product convolves."""

    def __init__(self, rows: Interactions, settings: GcmcSettings, session: Session) -> None:
        super().__init__()
        pairs = rows.pairs
        assert pairs.rating is not None
        self.settings, self.session, self.n_users = settings, session, rows.n_users
        self.levels, level = levels_of(pairs.rating, settings.levels)
        n_levels, n_nodes = len(self.levels), rows.n_users + rows.n_items
        sides = 1 if settings.accumulate == "sum" else n_levels

        ends = (pairs.user.astype(np.int64), pairs.item.astype(np.int64) + rows.n_users)
        receiver, sender, kind = np.concatenate(ends), np.concatenate(ends[::-1]), np.tile(level, 2)
        self.degree = np.bincount(receiver, minlength=n_nodes)
        other = sender if settings.normalise == "symmetric" else receiver
        weight = 1 / np.sqrt(self.degree[receiver] * self.degree[other])
        shape = (n_nodes * sides, n_nodes * n_levels)
        edges = Pattern(receiver * sides + kind % sides, sender * n_levels + kind, shape, session)
        self._convolve = edges.with_values(session.tensor(weight))
        self._rated = Pattern(pairs.user, pairs.item, (rows.n_users, rows.n_items), session)
        self._level = session.tensor(level, torch.int64)
        self._sign = 1 - 2 * self._level.float()

        each, width = max(1, settings.hidden // sides), settings.embedding
        self.messages = nn.Parameter(session.glorot(n_nodes, n_levels * each).view(n_nodes, n_levels, each))
        self.dense = nn.Parameter(session.glorot(sides * each, width))
        if n_levels == 2:  # only the difference between the two logits matters
            mixture = session.tensor([[0], [1]])
        elif 0 < settings.bases < n_levels:
            mixture = nn.Parameter(session.glorot(n_levels, settings.bases))
        else:
            mixture = session.tensor(np.eye(n_levels))
        self.mixture: Tensor = mixture if isinstance(mixture, nn.Parameter) else nn.Buffer(mixture)
        bases = [
            nn.init.orthogonal_(session.empty(width, width), generator=session.random)
            for _ in range(mixture.shape[1])
        ]
        self.bases = nn.Parameter(torch.stack(bases))

    def convolved(self) -> Tensor:
        """The sum of each node's messages, before the ReLU."""
        messages: Tensor = self.messages
        if self.settings.accumulate == "sum":
            messages = messages.cumsum(dim=1)
        if self.training and self.settings.dropout:
            messages = messages * self.session.dropout_mask(self.settings.dropout, len(messages), 1, 1)
        return self._convolve(messages.flatten(0, 1)).view(len(messages), -1)

    def forward(self) -> Tensor:
        """Every node's vector."""
        hidden, scale = relu_and_drop(self.convolved(), self.settings.dropout * self.training, self.session)
        vectors = hidden @ (scale * self.dense)
        return vectors.relu() if self.settings.activation == "relu" else vectors

    def nll(self, vectors: Tensor) -> Tensor:
        """The negative log-likelihood of the graph's own ratings, summed."""
        users, items = torch.split(vectors, [self.n_users, len(vectors) - self.n_users])
        scores = [self._rated.products(users @ basis, items) for basis in self.bases]
        if len(self.levels) == 2:
            return functional.softplus(self._sign * scores[0]).sum()
        # Levels run down the columns, so that the softmax works along long rows.
        logits = self.mixture @ torch.stack(scores)
        return -logits.log_softmax(dim=0).gather(0, self._level[None]).sum()

    def embeddings(self, spare: Embeddings | None = None) -> Embeddings:
        """A node without edges, whose zeros would make every level equally likely, gets another vector.

        That is its own in `spare`, or else a stranger's: the mean of its side.
        """
        everyone, sides = as_array(self()), []
        for side, nodes in zip(SIDES, (slice(self.n_users), slice(self.n_users, None)), strict=True):
            vectors, seen = everyone[nodes], self.degree[nodes] > 0
            stranger = vectors[seen].mean(axis=0)
            vectors[~seen] = stranger if spare is None else spare.of(side)[~seen]
            sides.append(np.vstack([vectors, stranger]))
        return Embeddings(sides[0], sides[1], as_array(self.bases), as_array(self.mixture), self.levels)
