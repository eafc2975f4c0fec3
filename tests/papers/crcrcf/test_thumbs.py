import numpy as np
import polars as pl
import pytest

import borrow
from borrow.papers.crcrcf.thumbs import thumbs

STARS = pl.DataFrame({"user": ["a", "a", "b"], "item": ["x", "y", "z"], "rating": [5, 2, 4]})


def rated(ratings, items="xyz", **options):
    rows = pl.DataFrame({"user": "a", "item": list(items), "rating": ratings})
    return borrow.Ratings(rows, **options)


def signals(**others):
    return borrow.Dataset(borrow.Ratings(STARS), **others).signals


def by_item(**others):
    data = borrow.Dataset(borrow.Ratings(STARS), **others)
    rows = thumbs(data.signals)
    return dict(zip(data.ids.items.ids.gather(rows.item), rows.rating.tolist(), strict=True))


@pytest.mark.parametrize("ratings", [[1, 0, 1], [1, -1, 1], [4, 3.5, 4], [90, 10, 70]])
def test_any_scale_gives_observed_ones_and_zeros(ratings):
    assert by_item(likes=rated(pl.Series(ratings, dtype=pl.Float64))) == {"x": 1, "y": 0, "z": 1}


def test_likes_and_dislikes_may_come_in_separate_signals():
    assert by_item(up=rated([1, 1], "xy"), down=rated([0], "z")) == {"x": 1, "y": 1, "z": 0}


def test_the_majority_decides_and_a_tie_is_a_like():
    votes = {"one": rated([1, 0, 1]), "two": rated([0, 1, 0]), "three": rated([0, 1], "xy")}
    assert by_item(**votes) == {"x": 0, "y": 1, "z": 1}


def test_the_target_events_and_other_domains_hold_no_thumbs():
    rows = thumbs(signals(views=borrow.Events(STARS.drop("rating")), books=rated([1, 0, 1], domain="books")))
    assert len(rows) == 0
    rows.check(n_users=2)


def test_hidden_pairs_are_left_out():
    data = signals(likes=rated([1, 0, 1]))
    assert len(thumbs(data)) == 3
    left = thumbs(data, hidden=data.target.pair_key)
    assert left.rating.tolist() == [1]
    assert not np.isin(left.pair_key, data.target.pair_key).any()
