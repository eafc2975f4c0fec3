"""What every registered model owes its users."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import polars as pl
import pytest
from planted import lists_by_user, log_of, starred, tastes
from polars.testing import assert_frame_equal
from threadpoolctl import threadpool_info

import borrow
from borrow.models.base import GivesIntervals
from borrow.models.live import abilities
from borrow.models.queries import Eligible, Queries, QueryPairs
from borrow.models.registry import model_names, model_type

ALL = model_names()
RANKERS = [name for name in ALL if "rank" in model_type(name).tasks]
RATERS = [name for name in ALL if "rate" in model_type(name).tasks]
QUICK = {
    **{name: {"epochs": 5} for name in ["bpr", "logistic-mf", "rotor", "multvae", "svae"]},
    **{name: {"epochs": 3} for name in ["dml", "dml-a"]},
    "cmf": {"rank": 4, "rounds": 3},
    "emcdr": {"rank": 4, "rounds": 3, "mapping_epochs": 5},
    "rdfm": {"rank": 4, "rounds": 3, "mapping_epochs": 5, "fusion_width": 8},
}
RULES = ["target", "all", "none"]
ITEMS = [f"i{number}" for number in range(120)]


def stamped(rows, seed):
    days = np.random.default_rng(seed).integers(100, size=len(rows))
    return rows.with_columns(timestamp=1_700_000_000 + 86_400 * days)


# One user has every item, and one has a single item that nobody else has.
EXTREMES = pl.DataFrame({"user": ["glutton"] * 121 + ["hermit"], "item": [*ITEMS, "rare", "rare"]})
TARGET = stamped(
    pl.concat([starred(tastes(12, loyalty=0.6)), EXTREMES.with_columns(rating=pl.lit(4, pl.Int64))]), 1
)
VIEWS = stamped(tastes(8, users=320, seed=2), 3)
BOOKS = tastes(4, users=340, seed=4)
CATALOGUE = pl.DataFrame({"item": [*ITEMS, "new"], "shelf": [f"s{number % 6}" for number in range(121)]})
N_ITEMS = 122


def dataset(arrange=lambda rows: rows):
    return borrow.Dataset(
        borrow.Ratings(arrange(TARGET)),
        views=borrow.Events(arrange(VIEWS)),
        books=borrow.Events(arrange(BOOKS), domain="books"),
        items=borrow.ItemAttributes(arrange(CATALOGUE)),
    )


DATA = dataset()


def fit(data, name, **options):
    return borrow.fit(data, name, effort="quick", **QUICK.get(name, {}), **options)


@cache
def fitted(name):
    return fit(DATA, name, threads=1)


def answers(model):
    pairs = VIEWS.select("user", "item")
    lists = [model.recommend(exclude=rule) for rule in RULES] if "rank" in model.fitting.tasks else []
    return lists + ([model.predict(pairs)] if "rate" in model.fitting.tasks else [])


def assert_same_answers(left, right):
    for ours, theirs in zip(answers(left), answers(right), strict=True):
        assert_frame_equal(ours, theirs, check_exact=True)


@pytest.mark.parametrize("name", ALL)
class TestEveryModel:
    def test_is_described(self, name):
        kind = model_type(name)
        assert kind.name == name
        assert kind.__doc__
        assert all(field.description for field in kind.settings_type().model_fields.values())

    def test_refuses_an_unknown_setting(self, name):
        with pytest.raises(borrow.SettingError, match=f"{name} has no setting 'nonsense'"):
            fit(DATA, name, nonsense=1)

    def test_answers_the_same_after_saving(self, name, tmp_path):
        fitted(name).save(tmp_path / "model.borrow")
        loaded = borrow.load(tmp_path / "model.borrow")
        assert_same_answers(loaded, fitted(name))
        assert loaded.summary() == fitted(name).summary()

    def test_ignores_row_order_and_thread_count(self, name):
        shuffled = dataset(lambda rows: rows.sample(fraction=1, shuffle=True, seed=5))
        assert_same_answers(fit(shuffled, name, threads=4), fitted(name))

    def test_holds_blas_to_one_thread_and_lets_go(self, name, monkeypatch):
        def limits():
            return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}

        kind, inside = model_type(name), []
        fitted(name)  # loads its libraries
        before, model = limits(), fitted(name).model
        monkeypatch.setattr(kind, "fit", lambda *arguments: inside.append(limits()) or model)
        borrow.Recommender.fit(DATA, name, threads=2, validate=False)
        assert set(inside[0].values()) == {1}
        assert limits() == before

    def test_names_the_signals_that_it_cannot_use(self, name):
        kinds = {"views": "events", "books": "domains", "items": "attributes"}
        unused = {signal for signal, kind in kinds.items() if kind not in model_type(name).uses}
        assert set(fitted(name).unused_signals) == unused

    def test_scores_pairs_with_unknown_users_and_items(self, name):
        model = fitted(name).model
        queries = Queries.of(model.data, np.array([0, -1], np.int32))
        pairs = QueryPairs(np.array([0, 0, 1, 1], np.int32), np.array([3, -1, 3, -1], np.int32))
        assert np.isfinite(model.score_pairs(queries, pairs)).all()
        assert np.isfinite(model.score_items(queries)).all()

    @pytest.mark.parametrize(
        "rows",
        [
            {"user": ["a"], "item": ["x"]},
            {"user": ["a", "b", "c"], "item": ["x", "x", "x"]},
            {"user": ["a", "a", "a"], "item": ["x", "y", "z"], "timestamp": [1_700_000_000] * 3},
            {"user": ["a", "a", "b", "b"], "item": ["x", "y", "x", "z"], "timestamp": [10, 20, 30, 40]},
            {"user": ["a", "b", "b", None], "item": ["x", "x", "y", "z"], "weight": [1e30, 1.0, 1e-30, 2.0]},
        ],
    )
    def test_gives_finite_answers_on_degenerate_data(self, name, rows):
        rows = pl.DataFrame(rows)
        if name in RANKERS:
            lists = fit(borrow.Dataset.from_log(rows), name).recommend(exclude="none")
            assert len(lists) == rows["user"].drop_nulls().n_unique() * rows["item"].n_unique()
            assert lists["score"].is_finite().all()
        if name in RATERS:
            rated = rows.drop("weight", strict=False).drop_nulls().with_columns(rating=3.0)
            assert (fit(borrow.Dataset.from_log(rated), name).predict(rated)["prediction"] == 3).all()


@pytest.mark.parametrize("name", RANKERS)
class TestEveryRanker:
    @pytest.mark.parametrize("rule", RULES)
    @pytest.mark.parametrize("k", [7, 150])
    def test_lists_are_full_distinct_and_eligible(self, name, rule, k):
        seen = {"none": TARGET.clear(), "target": TARGET, "all": pl.concat([TARGET, VIEWS], how="diagonal")}
        barred = lists_by_user(seen[rule])
        lists = lists_by_user(fitted(name).recommend(k=k, exclude=rule))
        for user in fitted(name).data.ids.users.ids:
            listed, closed = lists.get(user, []), set(barred.get(user, []))
            assert len(set(listed)) == len(listed) == min(k, N_ITEMS - len(closed))
            assert not closed & set(listed)

    def test_a_user_with_nothing_left_gets_an_empty_list_and_spoils_no_other(self, name):
        both = fitted(name).recommend(["glutton", "u1"], deny=["new"])
        assert_frame_equal(both, fitted(name).recommend(["u1"], deny=["new"]))

    @pytest.mark.parametrize("seed", range(3))
    def test_under_any_filter_scores_descend_and_a_short_list_starts_a_long_one(self, name, seed):
        random = np.random.default_rng(seed)
        allow, deny = (random.permutation(ITEMS)[:size].tolist() for size in (random.integers(40, 121), 8))
        rules = {"allow": allow, "deny": deny, "exclude": RULES[seed]}
        long, short = (fitted(name).recommend(k=k, **rules) for k in (115, 5))
        assert_frame_equal(long.filter(pl.col("rank") <= 5), short)
        assert set(long["item"]) <= set(allow) - set(deny)
        assert long.select(pl.col("score").diff().over("user").max()).item() <= 0

    def test_one_user_alone_gets_their_list_from_the_batch(self, name):
        everyone = fitted(name).recommend()
        for user in ("u0", "u310", "u330", "hermit"):
            assert_frame_equal(fitted(name).recommend(user), everyone.filter(user=user), check_exact=True)

    def test_batch_size_changes_nothing(self, name, monkeypatch):
        whole = fitted(name).recommend()
        monkeypatch.setattr("borrow.recommender.spreading._LISTS_AT_ONCE", 37)
        assert_frame_equal(fitted(name).recommend(threads=3), whole, check_exact=True)

    def test_threads_may_share_it(self, name):
        with ThreadPoolExecutor(4) as pool:
            lists = list(pool.map(fitted(name).recommend, ["u5"] * 8))
        assert all(each.equals(lists[0]) for each in lists)

    def test_an_unknown_user_gets_the_fallback(self, name):
        lists = fitted(name).recommend(["stranger"], k=4)
        assert lists["source"].to_list() == ["fallback"] * 4

    def test_top_k_is_the_top_of_its_own_scores(self, name):
        model = fit(borrow.Dataset.from_log(log_of(buy=tastes(6, items=90))), name).model
        queries = Queries.of(model.data, np.arange(20, dtype=np.int32))
        lists = model.top_k(queries, Eligible.under("none", queries), 10)
        np.testing.assert_allclose(lists.scores, -np.sort(-model.score_items(queries))[:, :10], rtol=1e-6)


@pytest.mark.parametrize("name", RATERS)
class TestEveryRater:
    def test_returns_the_pairs_in_order_with_finite_answers_on_the_scale(self, name):
        pairs = pl.DataFrame({"user": ["u9", "who", "u1", "who", "u9"], "item": ["i3", "i3", "?", "?", "i3"]})
        got = fitted(name).predict(pairs)
        assert_frame_equal(got.select("user", "item"), pairs)
        assert got["source"].to_list() == ["personal", "fallback", "fallback", "fallback", "personal"]
        assert got["prediction"].is_between(1, 5).all()
        if isinstance(fitted(name).model, GivesIntervals):
            assert got["low"].is_between(1, got["prediction"]).all()
            assert got["high"].is_between(got["prediction"], 5).all()

    def test_a_pair_alone_gets_its_answer_from_the_batch(self, name):
        pairs = VIEWS.select("user", "item")
        assert_frame_equal(fitted(name).predict(pairs[5:6]), fitted(name).predict(pairs)[5:6])


def able(ability):
    return [name for name in ALL if ability in abilities(model_type(name), model_type(name).tasks)]


def rows_of(user, called):
    """All that the data holds of a user, under another id."""
    tables = {None: TARGET, "views": VIEWS, "books": BOOKS}
    return {name: rows.filter(user=user).with_columns(user=pl.lit(called)) for name, rows in tables.items()}


def scores_for(model, user, **options):
    """For each of `ITEMS`, its place in a list, and then its predicted rating."""
    found = []
    if "recommend" in model.abilities:
        lists = model.recommend(user, candidates=ITEMS, **options)
        found.append(-lists.sort("item")["rank"].to_numpy())
    if "predict" in model.abilities:
        found.append(
            model.predict(pl.DataFrame({"user": user, "item": ITEMS}), **options)["prediction"].to_numpy()
        )
    return found


def assert_close(ours, theirs):
    for left, right in zip(ours, theirs, strict=True):
        assert np.abs(left - right).max() < 0.25 or np.corrcoef(left, right)[0, 1] > 0.8


@pytest.mark.parametrize("name", ALL)
class TestEveryAbility:
    def test_what_it_cannot_do_it_says_in_one_line(self, name):
        model, pairs = fitted(name), TARGET.head(1)
        calls = {
            "recommend": lambda: model.recommend("u1"),
            "predict": lambda: model.predict(pairs),
            "history": lambda: model.read_history(pairs),
            "update": lambda: model.update(pairs),
            "explain": lambda: model.recommend("u1", explain=True),
        }
        for ability in calls.keys() - set(model.abilities):
            with pytest.raises(borrow.SettingError, match=r"^[^\n]* cannot [^\n]*; [^\n]*$"):
                calls[ability]()

    def test_requests_give_what_frames_give(self, name):
        model = fitted(name)
        model.requests.warm()
        frames = [(model.similar("i1"), model.requests.similar(["i1"])["items"])]
        if "recommend" in model.abilities:
            frames.append((model.recommend("u1"), model.requests.recommend("u1")["items"]))
        for frame, entries in frames:
            assert [(each["item"], each["score"]) for each in entries] == frame.select("item", "score").rows()
        if "predict" in model.abilities:
            pairs = pl.DataFrame({"user": ["u1", "who"], "item": ["i3", "i4"]})
            assert model.requests.predict(pairs.to_dicts())["predictions"] == model.predict(pairs).to_dicts()


@pytest.mark.parametrize("name", able("history"))
def test_a_stored_history_under_a_new_id_gets_about_the_same_answers(name):
    model = fitted(name)
    stored = scores_for(model, "u1")
    assert_close(scores_for(model, "twin", history=rows_of("u1", "twin")), stored)
    np.testing.assert_array_equal(scores_for(model, "u1"), stored)


@pytest.mark.parametrize("name", able("update"))
def test_three_rounds_of_updates_bring_users_and_items_and_forget_others(name, tmp_path):
    model, path = fitted(name), tmp_path / "model.borrow"
    for number in range(3):
        tables = rows_of(f"u{number}", f"twin{number}")
        for signal, rows in tables.items():
            tables[signal] = pl.concat([rows, rows.head(1).with_columns(item=pl.lit(f"novel{number}"))])
        model.update(tables, forget=f"u{10 + number}").save(path)
        model = borrow.load(path)
    assert not {"u10", "u11", "u12"} & set(model.data.ids.users.ids)
    assert_close(scores_for(model, "u5"), scores_for(fitted(name), "u5"))
    assert_close(scores_for(model, "twin1"), scores_for(model, "u1"))
    if "recommend" in model.abilities:
        assert model.recommend("u5", allow=["novel2"])["score"].is_finite().to_list() == [True]
    if "predict" in model.abilities:
        predicted = model.predict(pl.DataFrame({"user": ["twin2"], "item": "novel0"}))
        assert 1 <= predicted["prediction"].item() <= 5
        assert predicted["source"].item() == "personal"


@pytest.mark.parametrize("name", able("explain"))
def test_explaining_changes_no_list_and_names_only_the_users_own_items(name):
    users = ["u1", "u310", "u330", "stranger"]
    plain, explained = (
        fitted(name).recommend(users, 3, exclude="none", explain=flag) for flag in (False, True)
    )
    assert_frame_equal(explained.select(plain.columns), plain)
    assert (explained["reason"] != "").all()
    own = lists_by_user(pl.concat([TARGET, VIEWS, BOOKS], how="diagonal"))
    assert all(
        set(named) <= set(own.get(user, [])) for user, named in explained.select("user", "because").rows()
    )
