import numpy as np
import polars as pl
import pytest
from live_shop import DAY, START
from polars.testing import assert_frame_equal

import borrow

STEADY = [f"i{number}" for number in range(10)]


def rows(item, days, behaviour="purchase", user=None):
    users = user or [
        f"u{number}" for number in np.random.default_rng(len(days)).integers(400, size=len(days))
    ]
    times = (START + np.asarray(days) * DAY).astype(np.int64)
    return pl.DataFrame({"user": users, "item": item, "behaviour": behaviour, "timestamp": times})


LOG = pl.concat(
    [
        *(rows(item, np.linspace(0, 300, 60 + at)) for at, item in enumerate(STEADY)),
        rows("gone", np.linspace(0, 180, 500)),
        rows("rare", [20, 150]),
        rows("new", [299]),
        rows("out of stock", np.linspace(0, 290, 200)),
        rows("still viewed", np.linspace(0, 180, 100)),
        rows("still viewed", [295], "view"),
        rows("one fan's", np.linspace(100, 101, 30), user="u1"),
    ]
)


def fitted(log=LOG, name="popular"):
    return borrow.fit(borrow.Dataset.from_log(log, "purchase"), name, effort="quick")


def stopped(log):
    everything, live = (
        fitted(log).recommend("u1", 99, exclude="none", discontinued=place) for place in ("last", "never")
    )
    return set(everything["item"]) - set(live["item"])


def test_only_an_item_that_plainly_stopped_is_discontinued():
    assert stopped(LOG) == {"gone"}
    assert stopped(pl.concat([LOG, rows("gone", [5_000])])) == {"gone"}
    assert stopped(LOG.drop("timestamp")) == set()


def test_a_pause_of_the_whole_shop_is_no_items_silence():
    reopened = pl.concat([LOG, rows("i0", np.linspace(400, 402, 20))])
    assert borrow.Dataset.from_log(reopened, "purchase").signals.rows_after_end == 0
    assert stopped(reopened).isdisjoint(STEADY)


def test_a_misdated_row_is_noted():
    notes = borrow.Dataset.from_log(pl.concat([LOG, rows("gone", [5_000])]), "purchase").summary()["notes"]
    assert [(note["kind"], note["count"]) for note in notes] == [("after-end", 1)]


@pytest.mark.parametrize("name", ["popular", "auto"])
@pytest.mark.parametrize("rules", [{}, {"max_repeats": 99}])
def test_it_comes_after_all_live_items_and_lists_stay_full(name, rules):
    model = fitted(name=name)
    lists = model.recommend(["u2", "u3", "stranger"], 99, exclude="none", **rules)
    assert (
        lists.filter(item="gone")["rank"].to_list()
        == [16] * 3
        == lists["user"].value_counts()["count"].to_list()
    )
    assert lists.select(pl.col("score").diff().over("user").max()).item() <= 0
    short = model.recommend(["u2", "u3", "stranger"], 5, exclude="none", **rules)
    assert_frame_equal(short, lists.filter(pl.col("rank") <= 5))
    assert model.similar("i1", 99)["item"][-1] == model.recommend(k=99, anonymous=True)["item"][-1] == "gone"


def test_the_rule_can_be_switched_off_and_a_new_row_revives_an_item():
    assert fitted().recommend("stranger", discontinued="anywhere")["item"][0] == "gone"
    assert fitted().update(rows("gone", [300], "view")).recommend("stranger")["item"][0] == "gone"
