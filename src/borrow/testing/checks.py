"""The tests of the model contract, in one class for each thing that a model may claim to do."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl
import pytest
from numpy.typing import NDArray
from polars.testing import assert_frame_equal
from threadpoolctl import threadpool_info

import borrow.api as borrow
from borrow.models.base import GivesIntervals, Model
from borrow.models.queries import Eligible, Exclude, Queries, QueryPairs
from borrow.models.registry import model_type
from borrow.recommender import Recommender
from borrow.testing.data import BOOKS, DATA, ITEMS, N_ITEMS, TARGET, VIEWS, dataset, events, rows_of

RULES: list[Exclude] = ["target", "all", "none"]


class Subject:
    model: ClassVar[type[Model[Any, Any]]]
    settings: ClassVar[dict[str, Any]]

    @pytest.fixture(autouse=True)
    def _registered(self, monkeypatch: pytest.MonkeyPatch) -> None:
        """For one test only, so that other tests do not meet the name."""
        monkeypatch.setattr("borrow.models.registry._registered", {})
        borrow.register(self.model)

    @classmethod
    def fit(cls, data: borrow.Dataset, **options: Any) -> Recommender:
        return borrow.fit(data, cls.model, effort="quick", **cls.settings, **options)

    @classmethod
    def log(cls, rows: pl.DataFrame) -> borrow.Dataset:
        """For a model that needs an order, each row comes again at a later position."""
        if cls.model.needs_order:
            rows = pl.concat([rows, rows]).with_row_index("position")
        return borrow.Dataset.from_log(rows)

    @classmethod
    @cache
    def fitted(cls) -> Recommender:
        return cls.fit(DATA, threads=1)


def lists_by_user(lists: pl.DataFrame) -> dict[str, list[str]]:
    return dict(lists.group_by("user").agg("item").iter_rows())


def answers(model: Recommender) -> list[pl.DataFrame]:
    pairs = VIEWS.select("user", "item")
    lists = [model.recommend(exclude=rule) for rule in RULES] if "rank" in model.fitting.tasks else []
    return lists + ([model.predict(pairs)] if "rate" in model.fitting.tasks else [])


def assert_same_answers(left: Recommender, right: Recommender) -> None:
    for ours, theirs in zip(answers(left), answers(right), strict=True):
        assert_frame_equal(ours, theirs, check_exact=True)


def scores_for(model: Recommender, user: str, **options: Any) -> list[NDArray[Any]]:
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


def assert_close(ours: list[NDArray[Any]], theirs: list[NDArray[Any]]) -> None:
    for left, right in zip(ours, theirs, strict=True):
        assert np.allclose(left, right, atol=1e-3) or np.corrcoef(left, right)[0, 1] > 0.95
        if left.dtype.kind == "f":  # ratings, of which a correlation sees neither a shift nor a scale
            assert np.sqrt(np.mean((left - right) ** 2)) < 0.25


class EveryModel(Subject):
    def test_is_described(self) -> None:
        kind = self.model
        assert model_type(kind.name) is kind
        assert kind.__doc__
        assert all(field.description for field in kind.settings_type().model_fields.values())

    def test_refuses_an_unknown_setting(self) -> None:
        with pytest.raises(borrow.SettingError, match=f"{self.model.name} has no setting 'nonsense'"):
            self.fit(DATA, nonsense=1)

    def test_answers_the_same_after_saving(self, tmp_path: Path) -> None:
        self.fitted().save(tmp_path / "model.borrow")
        loaded = borrow.load(tmp_path / "model.borrow")
        assert_same_answers(loaded, self.fitted())
        assert loaded.summary() == self.fitted().summary()

    def test_ignores_row_order_and_thread_count(self) -> None:
        shuffled = dataset(lambda rows: rows.sample(fraction=1, shuffle=True, seed=5))
        assert_same_answers(self.fit(shuffled, threads=4), self.fitted())

    def test_holds_blas_to_one_thread_and_lets_go(self, monkeypatch: pytest.MonkeyPatch) -> None:
        def limits() -> dict[str, int]:
            return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}

        inside = []
        self.fitted()  # loads its libraries
        before, model = limits(), self.fitted().model

        def fit(*arguments: object) -> Model[Any, Any]:
            inside.append(limits())
            return model

        monkeypatch.setattr(self.model, "fit", fit)
        borrow.Recommender.fit(DATA, self.model.name, threads=2, validate=False)
        assert set(inside[0].values()) == {1}
        assert limits() == before

    def test_names_the_signals_that_it_cannot_use(self) -> None:
        kinds = {"views": "events", "books": "domains", "items": "attributes"}
        unused = {signal for signal, kind in kinds.items() if kind not in self.model.uses}
        assert set(self.fitted().unused_signals) == unused

    def test_scores_pairs_with_unknown_users_and_items(self) -> None:
        model = self.fitted().model
        queries = Queries.of(model.data, np.array([0, -1], np.int32))
        pairs = QueryPairs(np.array([0, 0, 1, 1], np.int32), np.array([3, -1, 3, -1], np.int32))
        assert np.isfinite(model.score_pairs(queries, pairs)).all()
        assert np.isfinite(model.score_items(queries)).all()

    @pytest.mark.parametrize(
        "columns",
        [
            {"user": ["a"], "item": ["x"]},
            {"user": ["a", "b", "c"], "item": ["x", "x", "x"]},
            {"user": ["a", "a", "a"], "item": ["x", "y", "z"], "timestamp": [1_700_000_000] * 3},
            {"user": ["a", "a", "b", "b"], "item": ["x", "y", "x", "z"], "timestamp": [10, 20, 30, 40]},
            {"user": ["a", "b", "b", None], "item": ["x", "x", "y", "z"], "weight": [1e30, 1.0, 1e-30, 2.0]},
        ],
    )
    def test_gives_finite_answers_on_degenerate_data(self, columns: dict[str, list[Any]]) -> None:
        rows = pl.DataFrame(columns)
        if "rank" in self.model.tasks:
            lists = self.fit(self.log(rows)).recommend(exclude="none")
            assert len(lists) == rows["user"].drop_nulls().n_unique() * rows["item"].n_unique()
            assert lists["score"].is_finite().all()
        if "rate" in self.model.tasks:
            rated = rows.drop("weight", strict=False).drop_nulls().with_columns(rating=3.0)
            assert (self.fit(borrow.Dataset.from_log(rated)).predict(rated)["prediction"] == 3).all()

    def test_what_it_cannot_do_it_says_in_one_line(self) -> None:
        model, pairs = self.fitted(), TARGET.head(1)
        calls: dict[str, Callable[[], object]] = {
            "recommend": lambda: model.recommend("u1"),
            "predict": lambda: model.predict(pairs),
            "history": lambda: model.read_history(pairs),
            "update": lambda: model.update(pairs),
            "explain": lambda: model.recommend("u1", explain=True),
        }
        for ability in calls.keys() - set(model.abilities):
            with pytest.raises(borrow.SettingError, match=r"^[^\n]* cannot [^\n]*; [^\n]*$"):
                calls[ability]()

    def test_requests_give_what_frames_give(self) -> None:
        model = self.fitted()
        model.requests.warm()
        frames = [(model.similar("i1"), model.requests.similar(["i1"])["items"])]
        if "recommend" in model.abilities:
            frames.append((model.recommend("u1"), model.requests.recommend("u1")["items"]))
        for frame, entries in frames:
            assert [(each["item"], each["score"]) for each in entries] == frame.select("item", "score").rows()
        if "predict" in model.abilities:
            pairs = pl.DataFrame({"user": ["u1", "who"], "item": ["i3", "i4"]})
            assert model.requests.predict(pairs.to_dicts())["predictions"] == model.predict(pairs).to_dicts()


class EveryRanker(Subject):
    @pytest.mark.parametrize("rule", RULES)
    @pytest.mark.parametrize("k", [7, 150])
    def test_lists_are_full_distinct_and_eligible(self, rule: Exclude, k: int) -> None:
        seen = {"none": TARGET.clear(), "target": TARGET, "all": pl.concat([TARGET, VIEWS], how="diagonal")}
        barred = lists_by_user(seen[rule])
        lists = lists_by_user(self.fitted().recommend(k=k, exclude=rule))
        for user in self.fitted().data.ids.users.ids:
            listed, closed = lists.get(user, []), set(barred.get(user, []))
            assert len(set(listed)) == len(listed) == min(k, N_ITEMS - len(closed))
            assert not closed & set(listed)

    def test_a_user_with_nothing_left_gets_an_empty_list_and_spoils_no_other(self) -> None:
        both = self.fitted().recommend(["glutton", "u1"], deny=["new"])
        assert_frame_equal(both, self.fitted().recommend(["u1"], deny=["new"]))

    @pytest.mark.parametrize("seed", range(3))
    def test_under_any_filter_scores_descend_and_a_short_list_starts_a_long_one(self, seed: int) -> None:
        random = np.random.default_rng(seed)
        allow, deny = (random.permutation(ITEMS)[:size].tolist() for size in (random.integers(40, 121), 8))
        rules: dict[str, Any] = {"allow": allow, "deny": deny, "exclude": RULES[seed]}
        long, short = (self.fitted().recommend(k=k, **rules) for k in (115, 5))
        assert_frame_equal(long.filter(pl.col("rank") <= 5), short)
        assert set(long["item"]) <= set(allow) - set(deny)
        assert long.select(pl.col("score").diff().over("user").max()).item() <= 0

    def test_one_user_alone_gets_their_list_from_the_batch(self) -> None:
        everyone = self.fitted().recommend()
        for user in ("u0", "u310", "u330", "hermit"):
            assert_frame_equal(self.fitted().recommend(user), everyone.filter(user=user), check_exact=True)

    def test_batch_size_changes_nothing(self, monkeypatch: pytest.MonkeyPatch) -> None:
        whole = self.fitted().recommend()
        monkeypatch.setattr("borrow.recommender.engine._LISTS_AT_ONCE", 37)
        assert_frame_equal(self.fitted().recommend(threads=3), whole, check_exact=True)

    def test_threads_may_share_it(self) -> None:
        with ThreadPoolExecutor(4) as pool:
            lists = list(pool.map(self.fitted().recommend, ["u5"] * 8))
        assert all(each.equals(lists[0]) for each in lists)

    def test_an_unknown_user_gets_the_fallback(self) -> None:
        lists = self.fitted().recommend(["stranger"], k=4)
        assert lists["source"].to_list() == ["fallback"] * 4

    def test_top_k_is_the_top_of_its_own_scores(self) -> None:
        model = self.fit(self.log(events(6, items=90))).model
        queries = Queries.of(model.data, np.arange(20, dtype=np.int32))
        lists = model.top_k(queries, Eligible.under("none", queries), 10)
        np.testing.assert_allclose(lists.scores, -np.sort(-model.score_items(queries))[:, :10], rtol=1e-6)


class EveryRater(Subject):
    def test_returns_the_pairs_in_order_with_finite_answers_on_the_scale(self) -> None:
        pairs = pl.DataFrame({"user": ["u9", "who", "u1", "who", "u9"], "item": ["i3", "i3", "?", "?", "i3"]})
        got = self.fitted().predict(pairs)
        assert_frame_equal(got.select("user", "item"), pairs)
        assert got["source"].to_list() == ["personal", "fallback", "fallback", "fallback", "personal"]
        assert got["prediction"].is_between(1, 5).all()
        if isinstance(self.fitted().model, GivesIntervals):
            assert got["low"].is_between(1, got["prediction"]).all()
            assert got["high"].is_between(got["prediction"], 5).all()

    def test_a_pair_alone_gets_its_answer_from_the_batch(self) -> None:
        pairs = VIEWS.select("user", "item")
        assert_frame_equal(self.fitted().predict(pairs[5:6]), self.fitted().predict(pairs)[5:6])


class WithHistory(Subject):
    def test_a_stored_history_under_a_new_id_gets_about_the_same_answers(self) -> None:
        model = self.fitted()
        stored = scores_for(model, "u1")
        assert_close(scores_for(model, "twin", history=rows_of("u1", "twin")), stored)
        np.testing.assert_array_equal(scores_for(model, "u1"), stored)


class WithUpdate(Subject):
    def test_three_rounds_of_updates_bring_users_and_items_and_forget_others(self, tmp_path: Path) -> None:
        model, path = self.fitted(), tmp_path / "model.borrow"
        for number in range(3):
            tables = rows_of(f"u{number}", f"twin{number}")
            for signal, rows in tables.items():
                tables[signal] = pl.concat([rows, rows.head(1).with_columns(item=pl.lit(f"novel{number}"))])
            model.update(tables, forget=f"u{10 + number}").save(path)
            model = borrow.load(path)
        assert not {"u10", "u11", "u12"} & set(model.data.ids.users.ids)
        assert_close(scores_for(model, "u5"), scores_for(self.fitted(), "u5"))
        assert_close(scores_for(model, "twin1"), scores_for(model, "u1"))
        if "recommend" in model.abilities:
            assert model.recommend("u5", allow=["novel2"])["score"].is_finite().to_list() == [True]
        if "predict" in model.abilities:
            predicted = model.predict(pl.DataFrame({"user": ["twin2"], "item": "novel0"}))
            assert 1 <= predicted["prediction"].item() <= 5
            assert predicted["source"].item() == "personal"


class WithExplain(Subject):
    def test_explaining_changes_no_list_and_names_only_the_users_own_items(self) -> None:
        users = ["u1", "u310", "u330", "stranger"]
        plain, explained = (
            self.fitted().recommend(users, 3, exclude="none", explain=flag) for flag in (False, True)
        )
        assert_frame_equal(explained.select(plain.columns), plain)
        assert (explained["reason"] != "").all()
        own = lists_by_user(pl.concat([TARGET, VIEWS, BOOKS], how="diagonal"))
        assert all(
            set(named) <= set(own.get(user, [])) for user, named in explained.select("user", "because").rows()
        )
