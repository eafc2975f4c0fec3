"""What a user may set for ranking, and what each level of effort spends."""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from borrow.models.base import Effort
from borrow.models.settings import Search, Settings

_DAMPING = 0.35
_ITEMS_IN_FULL = 200_000
_ROWS_AN_ITEM = 50


class RankingSettings(Settings):
    neighbours: Annotated[int | None, Field(ge=1, le=2_000), Search(20, 300, log=True)] = None
    """How many items each step of a walk keeps."""
    candidates: Annotated[int | None, Field(ge=10, le=2_000), Search(50, 300, log=True)] = None
    """How many items are retrieved for each user, for the blend to put in order."""
    damping: Annotated[float, Field(ge=0, le=1), Search(0.1, 0.9)] = _DAMPING
    """The power of an item's popularity by which a walk divides its score."""


@dataclass(frozen=True)
class Plan:
    neighbours: int
    candidates: int
    regressors: int
    """Neighbours in each item's ridge regression; 0 for none."""
    dimensions: int
    """Of the spectral vectors; 0 for none."""
    examples: int
    """How many held-out users the blend would like to learn from."""
    holdouts: int
    """The most holdouts to spend on finding them."""
    hidden_units: int
    epochs: int
    sampled_rows: int
    """The most rows of buyers, and of other users, among which holdouts are made."""
    damping: float = _DAMPING
    fewest_neighbours: int = 25

    def for_size(self, n_rows: int, n_items: int) -> "Plan":
        """In a huge catalogue of items with a row or two each, long rows of a walk hold only noise."""
        share = max(_ITEMS_IN_FULL, n_rows // _ROWS_AN_ITEM) / n_items
        neighbours = min(self.neighbours, max(self.fewest_neighbours, int(share * self.neighbours)))
        return replace(
            self, neighbours=neighbours, regressors=self.regressors * neighbours // self.neighbours
        )


_PLANS: dict[Effort, Plan] = {
    "quick": Plan(25, 64, 0, 0, 3_000, 2, 16, 6, 1_500_000),
    "normal": Plan(100, 100, 48, 64, 20_000, 4, 32, 8, 4_000_000),
    "best": Plan(200, 150, 96, 128, 60_000, 6, 64, 10, 10_000_000),
}


def plan_for(effort: Effort, settings: RankingSettings) -> Plan:
    chosen = settings.model_dump(include=set(RankingSettings.model_fields), exclude_none=True)
    if settings.neighbours is not None:
        chosen["fewest_neighbours"] = settings.neighbours
    return replace(_PLANS[effort], **chosen)
