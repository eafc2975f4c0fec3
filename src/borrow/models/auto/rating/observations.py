"""Every rating that the factors must explain, from every signal, laid out for sweeps."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from borrow.arrays import Floats, Indices, Mask, Times, found_in, offsets
from borrow.data.signals import Signals
from borrow.kernels.factors import Incidence
from borrow.models.auto.rating.scale import Scale


@dataclass(frozen=True, eq=False)
class Reading:
    """The ratings of one signal."""

    signal: str
    rows: slice
    scale: Scale
    second_opinion: bool
    """Whether it rates the target's own items, like thumbs beside stars."""


@dataclass(frozen=True, eq=False)
class Observations:
    """The target's ratings come first. Items are numbered through the catalogue, then the other domains."""

    readings: list[Reading]
    domains: dict[str | None, slice]
    """The items of each domain that has ratings; the catalogue is `None`."""
    n_users: int
    user: Indices
    item: Indices
    low: Floats
    high: Floats
    """The bounds on the opinion behind each rating."""
    time: Times | None
    """Of the target's ratings."""
    by_user: Incidence
    by_item: Incidence

    @classmethod
    def of(cls, data: Signals, scale_kind: str) -> Self:
        readings: list[Reading] = []
        domains: dict[str | None, slice] = {None: slice(0, data.n_items)}
        columns = []
        for name, rows in data.interactions.items():
            pairs = rows.pairs
            if pairs.rating is None:
                continue
            second_opinion = rows.domain is None and name != data.target_name
            # A like on a pair that also has a target rating says nothing new.
            kept = (
                ~found_in(data.target.pair_key, rows.pair_key[pairs.last_row])
                if second_opinion
                else slice(None)
            )
            ratings = pairs.rating[kept]
            if not len(ratings) or ratings.min() == ratings.max():
                continue
            n_items = max(items.stop for items in domains.values())
            items = domains.setdefault(rows.domain, slice(n_items, n_items + rows.n_items))
            scale = Scale.of(ratings, scale_kind)
            start = readings[-1].rows.stop if readings else 0
            readings.append(Reading(name, slice(start, start + len(ratings)), scale, second_opinion))
            columns.append((pairs.user[kept], pairs.item[kept] + items.start, *scale.bounds(ratings)))
        user, item, low, high = map(np.concatenate, zip(*columns, strict=True))
        n_items = max(items.stop for items in domains.values())
        by_user, by_item = _incidence(user, item, data.n_users), _incidence(item, user, n_items)
        return cls(
            readings, domains, data.n_users, user, item, low, high, data.target.pairs.time, by_user, by_item
        )

    def __len__(self) -> int:
        return len(self.user)

    @property
    def target(self) -> Reading:
        return self.readings[0]

    @property
    def n_items(self) -> int:
        return len(self.by_item.indptr) - 1

    def by_item_in(self, domain: str | None) -> Incidence:
        items = self.domains[domain]
        return self.by_item._replace(indptr=self.by_item.indptr[items.start : items.stop + 1])

    def all_but(self, held_out: Mask) -> Mask:
        """Every observation except the chosen ratings of the target."""
        return np.r_[~held_out, np.ones(len(self) - len(held_out), np.bool_)]  # type: ignore[no-any-return]


def _incidence(owner: Indices, partner: Indices, n_owners: int) -> Incidence:
    # Transposing a matrix with one entry a row is a counting sort.
    listed = csr_array(
        (partner, owner, offsets(np.ones(len(owner), np.bool_))), (len(owner), n_owners)
    ).tocsc()
    return Incidence(listed.indptr.astype(np.int64), listed.data, listed.indices.astype(np.int32))
