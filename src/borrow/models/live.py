"""What a model may do besides scoring the users that it was fitted on."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self, runtime_checkable

from borrow.arrays import Floats, Indices, Mask
from borrow.data.signals import Side, Signals
from borrow.models.base import Context, Model, SettingsT, StateT, Task
from borrow.models.queries import Exclude, Queries, QueryPairs

Ability = Literal["recommend", "predict", "history", "update", "similar", "explain"]


@dataclass(frozen=True, eq=False)
class Change:
    """How updated data differs from a model's own. Old items keep their indices, and new ones follow."""

    former_user: Indices
    """For each user of the updated data, their index before, or `NONE`. A forgotten user is in no place."""
    changed_users: Mask
    """The users of the updated data who are new, or whose rows or attributes differ."""
    changed_items: Mask
    """Likewise for the catalogue."""
    redescribed_items: Mask | None = None
    """The items whose attributes or links differ. `None` for any of the changed items."""


@runtime_checkable
class Updates(Protocol):
    def updated(self, data: Signals, change: Change, context: Context) -> Self:
        """A model of `data`, which has the same signals, for a small part of the cost of a fit."""


class SolvedAfresh(Model[SettingsT, StateT]):
    """A model in closed form, whose update is the exact solution for the new data."""

    def updated(self, data: Signals, change: Change, context: Context) -> Self:
        return self.fit(data, self.settings, context)


@runtime_checkable
class GivesAttribution(Protocol):
    def attribution(self, query: Queries, domain: str | None, own: Indices, items: Indices) -> Floats:
        """A guess at how much each of one user's `own` items in a domain, ascending, adds to each of `items`.

        It only chooses which of them are worth rescoring without.
        """


@runtime_checkable
class Describes(Protocol):
    @property
    def describing(self) -> dict[Side, str]:
        """A name for the attributes, links and reviews that the model uses on each side."""

    def score_undescribed(self, queries: Queries, items: Indices, exclude: Exclude, side: Side) -> Floats:
        """As `score_among`, without the descriptions of that side."""


@runtime_checkable
class PredictsDomains(Protocol):
    @property
    def predicted_domains(self) -> dict[str, str]:
        """The other domains whose ratings it predicts, each with the signal that holds those ratings."""

    def score_domain_pairs(self, domain: str, queries: Queries, pairs: QueryPairs) -> Floats:
        """As `score_pairs`, where the items are those of `domain` and the ratings are on its scale."""


def abilities(kind: type[Model[Any, Any]], tasks: Collection[Task]) -> tuple[Ability, ...]:
    """What a model can do once it is fitted for `tasks`."""
    able: dict[Ability, bool] = {
        "recommend": "rank" in tasks,
        "predict": "rate" in tasks,
        "history": kind.folds_in,
        "update": issubclass(kind, Updates),
        "similar": True,
        "explain": kind.folds_in and "rank" in tasks,
    }
    return tuple(ability for ability, has in able.items() if has)
