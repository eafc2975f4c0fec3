"""Adding up what lists need to know of all shards."""

import numpy as np

from borrow._utils.shards import Shards
from borrow.arrays import Floats, Indices, Times
from borrow.data.activity import Activity, activities, discontinued_in
from borrow.data.signals import Totals
from borrow.models.sharding import Shard, end_over
from borrow.models.trends import best_window, count_sales, sampled_sales, trend


def totals_of(shards: Shards[Shard]) -> Totals:
    end, rows, ratings = end_over(shards), shards.map(_row_counts), shards.map(_rating_sums)
    sums = {name: np.sum([own[name] for own in ratings], axis=0) for name in ratings[0]}
    high_ratings = {
        name: float(np.float32(total / count)) if count else None for name, (total, count) in sums.items()
    }
    high_rating = next(iter(high_ratings.values()))
    last_taken = last_sale = days = None
    if end is not None:
        last_taken = np.max(shards.map(_last_taken, end), axis=0)
        last_sale = int(last_taken.max(initial=0))
        times, items = zip(*shards.map(_sampled_sales, high_rating, end), strict=True)
        days = best_window(np.concatenate(times), np.concatenate(items))
    ever, lately = np.sum(shards.map(_sales, high_rating, last_sale, days), axis=0)
    return Totals(
        end=end,
        rows={name: sum(own[name] for own in rows) for name in rows[0]},
        high_ratings=high_ratings,
        trend=ever if days is None else trend(ever, lately),
        last_taken=last_taken,
        recent_days=days,
        discontinued=None if end is None else discontinued_in(shards.map(_activities, end)),
    )


def _row_counts(shard: Shard) -> dict[str, int]:
    return {name: len(rows) for name, rows in shard.data.interactions.items()}


def _rating_sums(shard: Shard) -> dict[str, tuple[float, int]]:
    ratings = {name: rows.pairs.rating for name, rows in shard.data.interactions.items()}
    return {
        name: (0, 0) if own is None else (own.sum(dtype=np.float64), len(own))
        for name, own in ratings.items()
    }


def _activities(shard: Shard, end: int) -> list[Activity]:
    return activities(shard.data, end)


def _last_taken(shard: Shard, end: int) -> Times:
    return shard.data.target.last_times(end)


def _sampled_sales(shard: Shard, high_rating: float | None, end: int) -> tuple[Times, Indices]:
    return sampled_sales(shard.data.target.liked(high_rating), end)


def _sales(
    shard: Shard, high_rating: float | None, end: int | None, days: int | None
) -> tuple[Floats, Floats]:
    return count_sales(shard.data.target.liked(high_rating), end, days)
