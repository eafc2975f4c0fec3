"""What a user may set for ranking, and what each level of effort spends."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, get_args

from pydantic import Field

from borrow.models.base import Effort
from borrow.models.settings import Search, TextModelSettings

_DAMPING = 0.35
_ITEMS_IN_FULL = 200_000
_ROWS_AN_ITEM = 50


class RankingSettings(TextModelSettings):
    neighbours: Annotated[int | None, Field(ge=1, le=2_000), Search(20, 300, log=True)] = None
    """How many neighbours of each item an item-kNN matrix keeps."""
    candidates: Annotated[int | None, Field(ge=10, le=2_000), Search(50, 300, log=True)] = None
    """How many items are retrieved for each user, for the re-ranker to put in order."""
    damping: Annotated[float, Field(ge=0, le=1), Search(0.1, 0.9)] = _DAMPING
    """The power of an item's popularity by which item-kNN divides its score."""
    sequence_network: bool = False
    """Train a recurrent network on the order of events, as one more retriever. That needs PyTorch."""


@dataclass(frozen=True, kw_only=True)
class Budget:
    neighbours: int
    candidates: int
    regressors: int
    """Neighbours in each item's regression in sparse EASE; 0 for no such retriever."""
    dimensions: int
    """Of the SVD embeddings; 0 for none."""
    examples: int
    """How many held-out queries the re-ranker should train on."""
    holdouts: int
    """The most holdouts to spend on finding them."""
    hidden_units: int
    epochs: int
    sampled_rows: int
    """The most rows of buyers, and of other users, among which holdouts are made."""
    long_tail: int
    """A large catalogue with fewer rows than this for each item gets only the cheapest retrievers."""
    damping: float = _DAMPING
    fewest_neighbours: int = 0
    """Those that the user asked for."""
    sequence_network: bool = False
    text_model: str | None = None

    def for_size(self, n_rows: int, n_items: int) -> "Budget":
        """In a huge catalogue of items with a row or two each, most neighbours are noise."""
        share = max(_ITEMS_IN_FULL, n_rows // _ROWS_AN_ITEM) / n_items
        neighbours = min(self.neighbours, max(self.fewest_neighbours or 25, int(share * self.neighbours)))
        return replace(
            self, neighbours=neighbours, regressors=self.regressors * neighbours // self.neighbours
        )

    def for_long_tail(self, n_rows: int, n_items: int) -> "Budget":
        """Sparse EASE, SVD and two hops cost as much for an item with one row as for a best seller.

        These are the rows that item-kNN reads and the items that have any. Only a few very busy users
        leave fewer rows than items.
        """
        fewest = self.long_tail if n_items > _ITEMS_IN_FULL // 2 else min(self.long_tail, 1)
        if n_rows >= fewest * n_items:
            return self
        neighbours = min(self.neighbours, max(self.fewest_neighbours or 8, 12 * n_rows // n_items))
        return replace(self, neighbours=neighbours, regressors=0, dimensions=0)


_BY_EFFORT: dict[str, tuple[int, int, int]] = {
    "neighbours": (25, 100, 200),
    "candidates": (64, 100, 150),
    "regressors": (0, 48, 96),
    "dimensions": (0, 64, 128),
    "examples": (3_000, 20_000, 60_000),
    "holdouts": (2, 4, 6),
    "hidden_units": (16, 32, 64),
    "epochs": (6, 8, 10),
    "sampled_rows": (1_500_000, 4_000_000, 10_000_000),
    "long_tail": (4, 4, 0),
}
"""Quick, normal and best."""


def budget_for(effort: Effort, settings: RankingSettings) -> Budget:
    level = get_args(Effort).index(effort)
    usual: dict[str, Any] = {name: values[level] for name, values in _BY_EFFORT.items()}
    chosen = settings.model_dump(include=set(RankingSettings.model_fields), exclude_none=True)
    if settings.neighbours is not None:
        chosen["fewest_neighbours"] = settings.neighbours
    return Budget(**usual | chosen)
