"""R-DFM's factorisation of one domain: least squares for the vectors, in turn with an epoch of each side's
autoencoder.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag

from borrow._utils.execution import blocks
from borrow.arrays import NONE, Floats, Indices, SparseRows, owners
from borrow.data.signals import Side
from borrow.models.base import Context
from borrow.models.training.early_stopping import Schedule
from borrow.models.training.neural import Phase, Session, as_array, session, train
from borrow.papers.dml_a.baselines.emcdr import Factorised
from borrow.papers.dml_a.baselines.least_squares import LeastSquares, Pull
from borrow.papers.dml_a.baselines.settings import RdfmSettings

_LEAST_BATCH = 128
_MOST_BATCHES = 16
"""Each step rewrites two tables as long as the other side, so a large domain takes larger batches."""
_ROWS_AT_ONCE = 8_192


def fuse(
    step: str,
    problem: LeastSquares,
    user_reviews: Floats,
    item_reviews: Floats,
    settings: RdfmSettings,
    context: Context,
) -> tuple[Floats, Factorised]:
    """The users' vectors, and what is kept of the domain."""
    by_user = problem.labels
    by_item = SparseRows.from_scipy(by_user.to_scipy(problem.n_items).T)
    vectors: dict[Side, Floats] = {"user": problem.start(context)}
    with session(context, "fusion") as place:
        coders: dict[Side, Autoencoder] = {
            "item": Autoencoder(by_item, by_user.n_rows, item_reviews, settings, place),
            "user": Autoencoder(by_user, by_item.n_rows, user_reviews, settings, place),
        }

        def solve(side: Side) -> Floats:
            pull = Pull(coders[side].codes()[:-1], settings.code_pull)
            vectors[side] = problem.best(side, vectors["user" if side == "item" else "item"], pull)
            return vectors[side]

        def phase(side: Side) -> Phase:
            coder = coders[side]
            decay = 2 * settings.fusion_decay / len(coder.present)
            adam = torch.optim.Adam(
                coder.parameters(), settings.learning_rate, weight_decay=decay, fused=True
            )
            return Phase(adam, lambda: coder.losses(solve(side)))

        phases = [phase(side) for side in coders]
        train(step, nn.ModuleList(coders.values()), phases, Schedule(settings.rounds), context.progress)
        items = solve("item")
        return solve("user"), Factorised(items, coders["user"].codes(), settings.code_pull)


class Autoencoder(nn.Module):
    """Three layers of sigmoid units over a row of labels, each of which also reads the review vector."""

    def __init__(
        self, rows: SparseRows, n_columns: int, reviews: Floats, settings: RdfmSettings, place: Session
    ) -> None:
        super().__init__()
        self.rows, self.settings, self.place = rows, settings, place
        self.present = np.flatnonzero(np.diff(rows.indptr)).astype(np.int32)
        self.reviews = place.tensor(np.pad(_standard(reviews), ((0, 1), (0, 0))))
        outer, code, words = settings.fusion_width, settings.rank + 1, reviews.shape[1]
        self.from_labels = nn.Parameter(place.glorot(n_columns, outer))
        self.first = place.linear(words, outer)
        self.middle = place.linear(outer + words, code)
        nn.init.zeros_(self.middle.weight)  # the codes start at zero, where the plain penalty pulls too
        self.last = place.linear(code + words, outer)
        self.to_labels = nn.Parameter(place.glorot(n_columns, outer + 1))
        self.to_reviews = place.linear(outer, words)

    def codes(self) -> Floats:
        """Of every row, uncorrupted, and then of an empty one."""
        every = np.append(np.arange(self.rows.n_rows, dtype=np.int32), np.int32(NONE))
        with torch.no_grad():
            parts = [self._encode(every[block], 0)[0] for block in blocks(len(every), _ROWS_AT_ONCE)]
        return as_array(torch.cat(parts))

    def losses(self, vectors: Floats) -> Iterator[Tensor]:
        """One epoch, in which the codes are pulled towards `vectors`."""
        settings, place = self.settings, self.place
        order = self.present[place.shuffled(len(self.present)).numpy(force=True)]
        for block in blocks(len(order), max(_LEAST_BATCH, -(-len(order) // _MOST_BATCHES))):
            chosen = order[block]
            code, reviews, noisy, rows = self._encode(chosen, settings.corruption)
            hidden = torch.sigmoid(self.last(torch.cat([code, noisy], dim=1)))
            columns = embedding(place.tensor(rows.indices, torch.int64), self.to_labels)
            theirs = embedding(place.tensor(owners(rows.indptr), torch.int64), hidden)
            decoded = (theirs * columns[:, :-1]).sum(dim=1) + columns[:, -1]
            yield (
                settings.rating_share * torch.square(decoded - place.tensor(rows.values)).sum()
                + (1 - settings.rating_share) * torch.square(self.to_reviews(hidden) - reviews).sum()
                + settings.code_pull * torch.square(code - place.tensor(vectors[chosen])).sum()
            ) / len(chosen)

    def _encode(self, chosen: Indices, corruption: float) -> tuple[Tensor, Tensor, Tensor, SparseRows]:
        """The codes; the review vectors, clean and as they were read; and the labels."""
        place, rows = self.place, self.rows.take(chosen)
        lengths = np.diff(rows.indptr)
        # Without the root, a busy row would saturate the first layer.
        labels = place.tensor(rows.values / np.sqrt(np.repeat(lengths, lengths)))
        noisy = reviews = self.reviews[place.tensor(chosen, torch.int64)]
        if corruption:
            labels = labels * place.dropout_mask(corruption, len(labels))
            noisy = reviews * place.dropout_mask(corruption, *reviews.shape)
        columns, starts = (place.tensor(values, torch.int64) for values in (rows.indices, rows.indptr[:-1]))
        read = embedding_bag(columns, self.from_labels, starts, mode="sum", per_sample_weights=labels)
        hidden = torch.sigmoid(read + self.first(noisy))
        # Stretched to (-1, 1): labels are centred, so vectors need both signs.
        code = 2 * torch.sigmoid(self.middle(torch.cat([hidden, noisy], dim=1))) - 1
        return code, reviews, noisy, rows


def _standard(reviews: Floats) -> Floats:
    """Centred, with a mean squared length of 1. A row without text stays at zero."""
    written = reviews.any(axis=1, keepdims=True)
    count = max(int(written.sum()), 1)
    centred = (reviews - reviews.sum(axis=0, dtype=np.float64) / count) * written
    return np.asarray(centred / (np.sqrt(np.square(centred).sum() / count) or 1), np.float32)
