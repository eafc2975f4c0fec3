"""Content-based item-kNN: the baseline for items that nobody has taken."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from borrow.arrays import Floats, SparseRows
from borrow.data.signals import Signals
from borrow.features.encoders import Block, fitted_attributes, link_blocks
from borrow.models.base import Context, Model
from borrow.models.queries import Queries
from borrow.models.settings import Settings


@dataclass(frozen=True, eq=False)
class ItemFeatures:
    rows: SparseRows
    """Of unit length, or empty."""
    n_columns: int

    def check(self, data: Signals) -> None:
        self.rows.check(data.n_items, self.n_columns)


class ContentKnn(Model[Settings, ItemFeatures]):
    """Sums the cosines between an item's attributes and links and those of each item that the user liked."""

    name = "content-knn"
    tasks = frozenset({"rank"})
    uses = frozenset({"events", "ratings", "attributes", "links"})
    folds_in = True

    @classmethod
    def learn(cls, data: Signals, settings: Settings, context: Context) -> ItemFeatures:
        blocks = [block.to_scipy() for _, block in fitted_attributes(data, "item")]
        blocks += [block.to_scipy() for block in link_blocks(data, "item")]
        joined = Block.of("", "", sparse.hstack(blocks or [sparse.csr_array((data.n_items, 1))]))
        return ItemFeatures(joined.matrix, joined.n_columns)

    def score_items(self, queries: Queries) -> Floats:
        data, features = self.data, self.state.rows.to_scipy(self.state.n_columns)
        liked = sum(
            queries.history[name].liked(data.high_rating(name)).pairs.matrix().to_scipy(data.n_items)
            for name in data.in_catalogue
        )
        return np.asarray((liked @ features @ features.T).toarray(), np.float32)
