"""Adding up what lists need to know of all shards."""

import numpy as np

from borrow.arrays import Floats, Times
from borrow.data.totals import Totals
from borrow.models.classic.floors import TrendSettings, count_sales, trend
from borrow.models.sharding import Shard
from borrow.shards import Shards


def totals_of(shards: Shards[Shard]) -> Totals:
    ends, rows, ratings, last_taken = zip(*shards.map(_own_totals), strict=True)
    end = None if ends[0] is None else max(ends)
    latest = None if end is None else np.max(last_taken, axis=0)
    last_sale = None if latest is None else int(latest.max(initial=0))
    sums = {name: np.sum([own[name] for own in ratings], axis=0) for name in ratings[0]}
    high_ratings = {
        name: float(np.float32(total / count)) if count else None for name, (total, count) in sums.items()
    }
    ever, lately = np.sum(shards.map(_own_sales, next(iter(high_ratings.values())), last_sale), axis=0)
    return Totals(
        end,
        {name: sum(own[name] for own in rows) for name in rows[0]},
        high_ratings,
        ever if end is None else trend(ever, lately),
        latest,
    )


def _own_totals(
    shard: Shard,
) -> tuple[int | None, dict[str, int], dict[str, tuple[float, int]], Times | None]:
    data = shard.data
    ratings = {name: rows.pairs.rating for name, rows in data.interactions.items()}
    return (
        data.end,
        {name: len(rows) for name, rows in data.interactions.items()},
        {
            name: (0, 0) if own is None else (own.sum(dtype=np.float64), len(own))
            for name, own in ratings.items()
        },
        data.last_taken,
    )


def _own_sales(shard: Shard, high_rating: float | None, end: int | None) -> tuple[Floats, Floats]:
    return count_sales(shard.data.target.liked(high_rating), end, TrendSettings().days)
