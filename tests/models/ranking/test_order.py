"""What `auto` learns from the order of events, given as positions, sessions or times."""

import numpy as np
import polars as pl
import pytest

import borrow
from borrow.models.auto.ranking.retrievers.baskets import Reorders
from borrow.models.timeline import Timeline

N_ITEMS = 120


def tours(users=900, length=6, seed=0):
    """Everyone goes round the catalogue one way, so only order tells the next item from the one before."""
    start = np.random.default_rng(seed).integers(N_ITEMS, size=users)
    user, position = np.divmod(np.arange(users * length), length)
    log = pl.DataFrame({"user": user, "item": (start[user] + position) % N_ITEMS, "position": position})
    return log.sample(fraction=1, shuffle=True, seed=seed)


def timed(log, day=None):
    day = pl.col("user") * 7 % 60 if day is None else day
    return log.select("user", "item", timestamp=1_700_000_000 + day * 86_400 + 60 * pl.col("position"))


def share_right(model, history, asked):
    lists = model.recommend(history=asked, k=1).rename({asked.columns[0]: "user"}, strict=False)
    expected = history.group_by("user").agg((pl.col("item").sort_by("position").last() + 1) % N_ITEMS)
    return len(lists.join(expected, on=["user", "item"])) / len(expected)


VISITORS = tours(100, 3, seed=1).with_columns(pl.col("user") + 5_000)


@pytest.fixture(scope="module")
def model():
    return borrow.fit(tours())


def test_the_next_item_follows_from_positions(model):
    assert share_right(model, VISITORS, VISITORS) > 0.95
    assert model.fitting.validation[0].scores["auto"] > 0.95


def test_without_order_the_item_before_is_as_likely():
    assert share_right(borrow.fit(tours().drop("position")), VISITORS, VISITORS.drop("position")) < 0.65


def test_times_give_the_same_gain():
    assert share_right(borrow.fit(timed(tours())), VISITORS, timed(VISITORS, day=70)) > 0.95


def test_anonymous_sessions_need_no_user():
    model = borrow.fit(tours().rename({"user": "session"}), effort="quick")
    assert share_right(model, VISITORS, VISITORS.rename({"user": "session"})) > 0.95


def test_a_reason_names_the_last_item(model):
    history = pl.DataFrame({"user": 7_000, "item": [50, 10, 11], "position": [0, 1, 2]})
    first = model.recommend(history=history, k=1, explain=True).row(0, named=True)
    assert first["item"] == 12
    assert first["reason"].startswith("Because of 11")


def test_an_update_learns_what_follows_a_new_item(model):
    new = tours(40, 2, seed=2).with_columns(pl.col("user") + 6_000, item=500 + pl.col("position"))
    history = pl.DataFrame({"user": 7_000, "item": [3, 500], "position": [0, 1]})
    assert model.update(new).recommend(history=history, k=1)["item"][0] == 501


def test_patching_current_transitions_changes_nothing(model):
    """Rows come from looking ahead and columns from looking back, and both must agree with the fit."""
    again = model.update(forget=[0]).update(tours().filter(user=0))
    for before, after in zip(
        *(each.model.state.ranking.ranker.generator.retrievers for each in (model, again)), strict=True
    ):
        if before.name == "transitions":
            np.testing.assert_allclose(
                *(each.matrix.to_scipy(N_ITEMS).toarray() for each in (before, after)), atol=0.02
            )


def test_what_is_bought_after_a_view():
    random = np.random.default_rng(0)
    viewed = random.integers(60, size=(1_200, 4))
    rows = [
        (user, item + 60 * bought, "purchase" if bought else "view", 2 * step + bought)
        for user, items in enumerate(viewed.tolist())
        for step, item in enumerate(items)
        for bought in (0, 1)
    ]
    log = pl.DataFrame(rows, ["user", "item", "behaviour", "position"], orient="row")
    history = log.filter(pl.col("user") < 100, pl.col("position") < 5).with_columns(pl.col("user") + 5_000)
    lists = borrow.fit(log, target="purchase").recommend(history=history, k=1, exclude="none").sort("user")
    assert np.mean(lists["item"].to_numpy() == viewed[:100, 2] + 60) > 0.9


def test_an_item_is_offered_when_it_is_due_again():
    """Each user takes four staples in turn, so the one taken longest ago comes next."""
    random = np.random.default_rng(0)
    staples, lengths = [random.choice(80, 4, replace=False) for _ in range(700)], random.integers(9, 14, 700)
    rows = [(user, own[at % 4], at) for user, own in enumerate(staples) for at in range(lengths[user])]
    model = borrow.fit(pl.DataFrame(rows, ["user", "item", "position"], orient="row"))
    due = [own[length % 4] for own, length in zip(staples, lengths, strict=True)]
    assert np.mean(model.recommend(k=1).sort("user")["item"].to_numpy() == due) > 0.9
    (reorders,) = (
        each for each in model.model.state.ranking.ranker.generator.retrievers if isinstance(each, Reorders)
    )
    np.testing.assert_allclose(reorders.cycle, 4, atol=0.01)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda log: log.with_columns(pl.col("position") // 2),
        lambda log: log.with_columns(position=0),
        lambda log: log.with_columns(
            pl.col("position") % 3, session=pl.col("user") * 2 + pl.col("position") // 3
        ),
        lambda log: pl.concat([log, log.filter(position=0).with_columns(pl.col("user") + 10_000)]),
    ],
    ids=["ties", "all tied", "restarts", "one-event sessions"],
)
def test_untidy_orders_still_give_neighbours(spoil):
    model = borrow.fit(spoil(tours()), effort="quick")
    history = pl.DataFrame({"user": 7_000, "item": [10, 11], "position": [0, 1]})
    if model.data.signals.target.session is not None:
        history = history.with_columns(session=1)
    assert set(model.recommend(history=history, k=2)["item"]) <= {8, 9, 12, 13, 14}


def test_a_history_of_100_000_events_is_read_from_its_end(model):
    items = np.append(np.random.default_rng(0).integers(60, 100, 99_950), np.arange(-39, 11) % N_ITEMS)
    history = pl.DataFrame({"user": 7_000, "item": items, "position": np.arange(100_000)})
    assert model.recommend(history=history, k=1)["item"][0] == 11


def test_a_timeline_ties_equal_positions_and_breaks_where_a_session_restarts():
    log = pl.DataFrame(
        {"user": "ann", "item": list("abcde"), "session": list("xxxyy"), "position": [1, 2, 2, 2, 3]}
    )
    data = borrow.Dataset.from_log(log)
    line = Timeline.of([data.signals.target])
    by_item = {item: at for at, item in enumerate(data.ids.items[line.item])}
    assert [line.step[by_item[item]] for item in "abcde"] == [0, 1, 1, 2, 3]
    assert [line.restarts[by_item[item]] for item in "ade"] == [True, True, False]
    np.testing.assert_allclose(line.decayed(0.5, 3).values, [0.25, 0.25, 0.5, 1])
