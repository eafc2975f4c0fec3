import numpy as np
import polars as pl
import pytest

from borrow.data import sorting
from borrow.data.signals import Interactions


@pytest.mark.parametrize("band_rows", [1, 50, 10_000])
@pytest.mark.parametrize("time_step", [1, 2**60])
def test_rows_are_sorted_by_every_column_in_turn(monkeypatch, band_rows, time_step):
    monkeypatch.setattr(sorting, "BAND_ROWS", band_rows)
    random, n = np.random.default_rng(band_rows), 600
    rows = pl.DataFrame(
        {
            "user": random.zipf(1.3, n) % 40 + 1,
            "item": random.integers(3, size=n),
            "time": random.integers(-4, 5, n) * time_step,
            "rating": random.integers(3, size=n) / 2,
            "text": random.choice(["b", "", "a"], n).tolist(),
        }
    )
    found = Interactions.from_rows(rows, 45, 3)
    found.check(45)
    assert list(zip(*(getattr(found, name) for name in rows.columns), strict=True)) == sorted(rows.rows())


def test_pairs_without_repeats_share_the_signals_arrays():
    rows = pl.DataFrame({"user": [0, 2, 2], "item": [1, 1, 0], "time": [5, 6, 7], "rating": [1.0, 2, 3]})
    signal = Interactions.from_rows(rows, 4, 2)
    assert all(getattr(signal.pairs, name) is getattr(signal, name) for name in ("item", "time", "rating"))
    assert (signal.pairs.count.tolist(), signal.pairs.last_row.tolist()) == ([1, 1, 1], [0, 1, 2])
    assert signal.pairs.key(2).tolist() == signal.pair_key.tolist() == [1, 4, 5]
