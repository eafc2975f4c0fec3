"""Lists are judged as `recommend` gives them, and the figures are the ones worked out by hand."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from borrow.data.dataset import Dataset
from borrow.data.tables import Events, ItemAttributes
from borrow.errors import BorrowError
from borrow.evaluation import evaluate
from borrow.evaluation.ranking import lists_of
from borrow.recommender import Recommender

CUT = datetime(2025, 6, 1)
WINDOW = {"cut": CUT, "horizon": "20d", "audit": "none"}


def named(evaluation, name):
    return next(model for model in evaluation.result["models"] if model["name"] == name)


def shop_data(events, items):
    return Dataset.from_log(events, "purchase", items=ItemAttributes(items))


@pytest.mark.parametrize(
    "rules",
    [
        {"exclude": "none"},
        {"exclude": "none", "max_repeats": 1, "k": 4},
        {"exclude": "target", "active_within": "5d"},
        {"exclude": "all", "deny": [f"P{n}" for n in range(1000, 1040)]},
    ],
)
def test_figures_equal_those_of_a_separate_fit(small_shop, rules):
    past = small_shop.events.filter(pl.col("timestamp") < CUT)
    truth = small_shop.events.filter(pl.col("timestamp").is_between(CUT, CUT + timedelta(20), "left"))
    truth = truth.filter(behaviour="purchase").select("user", "item").drop_nulls().unique()
    barred = {"none": past.clear(), "target": past.filter(behaviour="purchase"), "all": past}[
        rules["exclude"]
    ]
    truth = truth.join(barred, on=["user", "item"], how="anti").filter(
        ~pl.col("item").is_in(rules.get("deny", []))
    )
    separate = Recommender.fit(shop_data(past, small_shop.items), "ease", validate=False)
    lists = separate.recommend(truth["user"].unique(), **rules)
    hits = lists.join(truth, on=["user", "item"], how="semi")

    evaluation = evaluate(
        shop_data(small_shop.events, small_shop.items), "ease", lists=lists, **WINDOW, **rules
    )
    ours, users = named(evaluation, "ease")["metrics"], truth["user"].n_unique()
    assert evaluation.result["users"] == users
    assert ours["hit_rate"] == pytest.approx(len(hits) / len(truth))
    assert ours["precision"] == pytest.approx(len(hits) / len(lists))
    assert ours["one_call"] == pytest.approx(hits["user"].n_unique() / users)
    assert ours["coverage"] == pytest.approx(lists["item"].n_unique() / len(small_shop.items))
    assert named(evaluation, "your lists")["metrics"] == pytest.approx(ours)


@pytest.fixture
def worked():
    rows = [
        *[(user, "tea", "buy", 1) for user in ("ann", "cy", "di")],
        ("ann", "pot", "buy", 1),
        ("ann", "jam", "view", 2),
        *[("ann", item, "buy", 6) for item in ("tea", "jam", "mug")],
        ("bo", "tea", "buy", 7),
    ]
    log = pl.DataFrame(rows, schema=["user", "item", "behaviour", "day"], orient="row")
    return Dataset.from_log(log.with_columns(timestamp=pl.datetime(2025, 1, "day")), "buy")


def judge(data, lists, **options):
    options = {"cut": "2025-01-05", "exclude": "none", "k": 3, "min_users": 1} | options
    return evaluate(data, "popular", lists=pl.DataFrame(lists), **options)


def test_slices_of_a_worked_case(worked):
    evaluation = judge(worked, {"user": ["ann"] * 3 + ["bo"], "item": ["pot", "jam", "tea", "pot"]})
    figures = evaluation.figures.filter(model="your lists", metric="mrr")
    assert {
        (by, group): (users, value)
        for by, group, users, value in figures["by", "group", "users", "value"].rows()
    } == {
        ("all", "all"): (2, 1 / 4),
        ("history", "none"): (1, 0),
        ("history", "1 to 2"): (1, 1 / 2),
        ("popularity", "top 10%"): (2, 1 / 6),
        ("popularity", "never taken"): (1, 1 / 2),
        ("familiarity", "repeat"): (1, 1 / 3),
        ("familiarity", "touched"): (1, 1 / 2),
        ("familiarity", "new"): (2, 0),
    }
    assert named(evaluation, "your lists")["metrics"]["hit_rate"] == 2 / 4


def test_every_model_is_judged_on_the_users_that_all_tables_cover(small_shop):
    past = shop_data(small_shop.events.filter(pl.col("timestamp") < CUT), small_shop.items)
    data = shop_data(small_shop.events, small_shop.items)
    lists = Recommender.fit(past, "ease", validate=False).recommend(data.ids.users.ids, 5)
    tables = [lists.filter(~pl.col("user").str.ends_with(digit)) for digit in "12"]
    evaluation, everyone = evaluate(data, "ease", lists=tables, **WINDOW), evaluate(data, "ease", **WINDOW)
    assert evaluation.result["k"] == 5
    for name in ("your lists 1", "your lists 2"):
        assert named(evaluation, name)["metrics"] == pytest.approx(named(evaluation, "ease")["metrics"])
    lacked = everyone.result["users"] - evaluation.result["users"]
    assert evaluation.result["lists"]["users_without"] == lacked > 10
    assert evaluation.findings[-1].startswith(f"Your lists lack {lacked} users")


@pytest.mark.parametrize(
    ("lists", "rules", "rank"),
    [
        ({"item": ["mug", "pot"], "rank": [2, 1]}, {}, 2),
        ({"item": ["pot", "mug"], "Score": [0.1, 0.9]}, {}, 1),
        ({"item": ["pot", "pot", "pot", "mug"]}, {}, 2),
        ({"item": ["unheard of", "nor this", "mug"]}, {}, 3),
        ({"item": ["unheard of", "nor this", "pot", "mug"]}, {}, np.inf),
        ({"item": ["tea", "pot", "mug"]}, {"exclude": "target"}, 1),
        ({"item": ["pot", "tea", "mug"]}, {"max_repeats": 1}, 2),
        ({"item": ["pot", "mug"]}, {"deny": iter(["pot"])}, 1),
        ({"item": ["unheard of", "pot", "mug"]}, {"allow": ["mug", "tea"]}, 1),
    ],
)
def test_given_lists_are_ordered_and_held_to_the_rules(worked, lists, rules, rank):
    evaluation = judge(worked, lists | {"user": "ann"}, **rules)
    assert named(evaluation, "your lists")["metrics"]["mrr"] == pytest.approx(1 / rank)


def test_lists_that_match_no_id_are_refused(worked):
    with pytest.raises(BorrowError, match="names no user of the data"):
        judge(worked, {"user": ["Ann"], "item": ["tea"]})


def test_given_lists_are_judged_on_the_last_window_alone(small_shop, small_data):
    evaluation = evaluate(small_data, "popular", lists=small_shop.events.head(500))
    assert len(evaluation.result["split"]["windows"]) == 1


@pytest.mark.parametrize("answers", [range(10), range(190, 200)])
def test_tied_scores_earn_chance_wherever_the_answers_are_among_the_ids(answers):
    users, items = np.repeat(np.arange(100), 200), np.tile(np.arange(200), 100)
    train = pl.DataFrame({"user": 100 + np.arange(200), "item": np.arange(200), "part": "train"})
    test = pl.DataFrame({"user": np.arange(100), "item": np.resize(answers, 100), "part": "test"})
    data = Dataset(Events(pl.concat([test, train]), columns={"split": "part"}))
    evaluation = evaluate(data, "popular", lists=pl.DataFrame({"user": users, "item": items, "score": 1.0}))
    # By chance, 10 of the 200 hold half an answer; in the order of ids or rows, they would hold all ten.
    assert evaluation.models["hit_rate"].max() <= 0.2


def test_by_default_k_is_ten_is_printed_and_tells_good_lists_from_random(small_shop, small_data):
    users, items = small_data.ids.users.ids, small_shop.items["item"]
    lists = pl.DataFrame(
        {
            "user": pl.concat([users] * 10),
            "item": items.sample(10 * len(users), with_replacement=True, seed=0),
        }
    )
    evaluation = evaluate(small_data, "ease", lists=lists, **WINDOW)
    assert "NDCG@10" in repr(evaluation)
    assert (
        named(evaluation, "your lists")["metrics"]["recall"]
        < 0.15
        < named(evaluation, "ease")["metrics"]["recall"]
        < 1
    )
    assert evaluation.comparisons.filter(against="your lists")["verdict"].unique().to_list() == ["better"]


def test_no_hits_is_not_certainty(worked):
    given = named(judge(worked, {"user": ["ann"], "item": ["pot"]}), "your lists")
    assert given["metrics"]["recall"] == 0 < given["intervals"]["recall"][1]


@pytest.mark.parametrize("with_candidates", [False, True])
def test_cold_items_keep_each_users_own_allow_list(small_shop, small_data, monkeypatch, with_candidates):
    items, users = small_shop.items.select("item"), small_shop.events.select("user").drop_nulls().unique()
    allow = users.join(items, how="cross").filter(pl.struct("user", "item").hash() % 3 > 0)
    listed = []

    def judged(recommender, window, threads):
        listed.append(pl.concat(recommender.batches(None, window.rules)))
        return lists_of(recommender, window, threads)

    monkeypatch.setattr("borrow.evaluation.experiment.lists_of", judged)
    rules = {"allow": allow, "candidates": items if with_candidates else None}
    evaluate(small_data, "touched", split="cold-items", audit="none", min_users=5, **rules)
    pairs = pl.concat(listed).filter(pl.col("user").is_in(users["user"].implode()))
    assert 0 < pairs["item"].n_unique() < 0.3 * len(items)
    assert pairs.join(allow, on=["user", "item"], how="anti").is_empty()
