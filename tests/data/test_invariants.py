"""Indices depend on the contents of the rows that were read, and on nothing else."""

import numpy as np
import polars as pl
import pytest
from data.contents import contents, random_log, rows_of

from borrow.data.dataset import Dataset
from borrow.data.tables import ItemAttributes, UserLinks

SEEDS = range(12)


def read(log):
    return Dataset.from_log(
        log,
        "shop/buy",
        items=ItemAttributes(pl.DataFrame({"item": ["1", "2", "new"], "price": [1, 2, 3]})),
        friends=UserLinks(pl.DataFrame({"user": [1, 2], "neighbour": [3, 99]})),
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_row_order_changes_nothing(seed):
    crowded = pl.col("time") % 4, pl.col("item").str.tail(1), pl.col("user", "order") % 3
    log = random_log(seed).with_columns(*crowded, weight=pl.col("weight").replace(3, -1))
    data, shuffled = read(log), read(log.sample(fraction=1, shuffle=True, seed=seed))
    data.signals.check()
    assert contents(data) == contents(shuffled)
    assert data.summary() == shuffled.summary()


@pytest.mark.parametrize("seed", SEEDS)
def test_keeping_rows_is_reading_only_those(seed):
    log = random_log(seed).unique(["item", "order"], keep="first", maintain_order=True)
    chosen = log.sample(fraction=0.4, seed=seed)
    data = read(log)
    kept = data.keep(
        {name: np.isin(rows.time, chosen["time"]) for name, rows in data.signals.interactions.items()}
    )
    assert len(kept.ids.users) < len(data.ids.users)
    assert contents(kept) == contents(read(chosen))
    assert kept.reading == read(chosen).reading


def test_a_signal_outlives_its_rows():
    data = read(random_log(0))
    kept = data.keep({name: np.zeros(len(rows), bool) for name, rows in data.signals.interactions.items()})
    kept.signals.check()
    assert kept.signals.kinds == data.signals.kinds
    assert (sorted(kept.ids.users.ids), sorted(kept.ids.items.ids)) == ([1, 2, 3, 99], ["1", "2", "new"])
    assert kept.summary()["target"]["rows"] == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_returns_match_a_stack_of_purchases(seed):
    random = np.random.default_rng(seed)
    lines = [
        (*random.integers(3, size=2).tolist(), time, int(random.choice([-2, -1, 1, 2, 3])))
        for time in range(60)
    ]
    held = {}
    for user, item, time, weight in lines:
        units = held.setdefault((user, item), [])
        units[:] = units + [time] * weight if weight > 0 else units[:weight]
    expected = sorted((*pair, time, units.count(time)) for pair, units in held.items() for time in set(units))
    log = pl.DataFrame(lines, schema=["user", "item", "time", "weight"], orient="row")
    assert rows_of(Dataset.from_log(log), "time", "weight") == expected
