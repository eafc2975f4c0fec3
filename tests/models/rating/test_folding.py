"""Users who are served from their history, and updates."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from models.rating.worlds import (
    EVERYONE,
    ITEMS,
    SHORT,
    TEST,
    USERS,
    among,
    fitted,
    of_users,
    pairs_of,
    rmse,
    signals,
)
from numpy.testing import assert_allclose, assert_array_equal

from borrow.arrays import NONE
from borrow.data.signals import Attributes
from borrow.features.encoders import attributes_of
from borrow.models.auto.rating.model import BayesianRatings
from borrow.models.auto.rating.updating import _moved
from borrow.models.base import Context
from borrow.models.live import Change
from borrow.models.queries import Queries

NEW, OLD = EVERYONE[:80], EVERYONE[80:]
ASKED = TEST.of_users(NEW)
EVERY_SIGNAL = ("blog", "books", "carts", "thumbs", "people", "goods", "friends", "alike")


def newcomers(data, stars=True):
    history = {name: rows.of_users(NEW) for name, rows in data.interactions.items()}
    if not stars:
        history["stars"] = data.target.of_users(np.full(len(NEW), NONE))
    links = {name: among(each, NEW, OLD) for name, each in data.links.items() if each.side == "user"}
    nobody = np.full(len(NEW), NONE, np.int32)
    return Queries(nobody, history, data.end, None, attributes_of(data.attributes, NEW), links)


@cache
def without_newcomers(*names, settings=SHORT):
    return fitted(of_users(signals(*names), OLD), settings)


@cache
def with_everyone(*names, settings=SHORT):
    return fitted(signals(*names), settings)


def coverage(model, queries):
    middle, low, high = model.intervals(queries, pairs_of(ASKED))
    assert np.array_equal(middle, model.score_pairs(queries, pairs_of(ASKED)))
    return np.mean((low <= ASKED.rating) & (ASKED.rating <= high))


@pytest.mark.parametrize("scale", ["ordinal", "linear"])
def test_a_newcomer_is_served_nearly_as_well_as_a_member(scale):
    settings = SHORT.model_copy(update={"rating_scale": scale})
    model, queries = without_newcomers(settings=settings), newcomers(signals())
    assert rmse(model, ASKED, queries) < 1.02 * rmse(with_everyone(settings=settings), ASKED)
    assert coverage(model, queries) == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("name", ["thumbs", "carts", "books", "blog", "people", "friends"])
def test_any_signal_alone_places_a_newcomer(name):
    data = signals(name, stars=3_000)
    model = fitted(of_users(data, OLD))
    stranger = Queries.of(model.data, np.full(len(NEW), NONE, np.int32))
    assert rmse(model, ASKED, newcomers(data, stars=False)) < 0.92 * rmse(model, ASKED, stranger)


def test_a_query_is_answered_alike_alone_and_among_others(monkeypatch):
    model, queries = without_newcomers(*EVERY_SIGNAL), newcomers(signals(*EVERY_SIGNAL))
    monkeypatch.setattr("borrow.models.auto.rating.fold_in._RATINGS_IN_A_TASK", 2_000)
    together = model.score_pairs(queries, pairs_of(ASKED))
    for query in (0, 41, 79):
        alone = model.score_pairs(queries[query : query + 1], pairs_of(ASKED.between(query, query + 1)))
        assert_allclose(alone, together[ASKED.user == query], atol=2e-3)


def test_only_fresh_queries_leave_their_stored_answers():
    model, pairs = with_everyone(*EVERY_SIGNAL), pairs_of(TEST)
    stored = Queries.of(model.data, EVERYONE)
    before, fresh = model.score_pairs(stored, pairs), EVERYONE % 2 == 0
    after = model.score_pairs(replace(stored, fresh=fresh), pairs)
    assert_array_equal(after[~fresh[TEST.user]], before[~fresh[TEST.user]])
    assert 0 < np.std((after - before)[fresh[TEST.user]]) < 0.1
    harsher = replace(stored.target, rating=stored.target.rating - 1.4)
    changed = replace(stored, fresh=fresh, history=stored.history | {"stars": harsher})
    assert np.mean((model.score_pairs(changed, pairs) - before)[fresh[TEST.user]]) < -0.3


def update(model, data, former_user, changed_users=None):
    changed_users = former_user == NONE if changed_users is None else changed_users
    every_item = np.ones(data.n_items, np.bool_)
    change = Change(former_user, changed_users, every_item, ~every_item)
    updated = model.updated(data, change, Context())
    updated.state.check(data)
    return updated


def test_an_update_takes_in_new_users_and_leaves_the_others():
    before = without_newcomers(*EVERY_SIGNAL)
    after = update(before, signals(*EVERY_SIGNAL), np.r_[np.full(80, NONE), EVERYONE[:320]].astype(np.int32))
    assert rmse(after, ASKED) < 1.03 * rmse(with_everyone(*EVERY_SIGNAL), ASKED)
    others = TEST.of_users(OLD)
    assert rmse(after, others, Queries.of(after.data, OLD)) == pytest.approx(rmse(before, others), rel=0.006)


def test_folded_users_and_folded_items_agree():
    """Neither may stray along a coordinate that is noise to the other."""
    model = without_newcomers()
    unsettled = replace(model.state.baseline, item_count=np.zeros(ITEMS, np.float32))
    before = BayesianRatings(SHORT, replace(model.state, baseline=unsettled), model.data)
    after = update(before, signals(), np.r_[np.full(80, NONE), EVERYONE[:320]].astype(np.int32))
    assert rmse(after, ASKED) < 1.02 * rmse(model, ASKED, newcomers(signals()))


def first_items(data, count):
    """The data as it was when every domain had only `count` items."""
    interactions = {
        name: replace(rows.keep(rows.item < count), n_items=count) for name, rows in data.interactions.items()
    }
    tables = {
        name: Attributes("item", each.index[:count], each.table[:count])
        for name, each in data.attributes.items()
    }
    kept = np.arange(count)
    links = {name: replace(each, neighbours=among(each, kept, kept)) for name, each in data.links.items()}
    return replace(data, interactions=interactions, attributes=tables, links=links)


def test_an_update_takes_in_new_items_by_their_ratings():
    data, asked = signals("books", "thumbs"), TEST.keep(TEST.item >= 100)
    after = update(fitted(first_items(data, 100)), data, EVERYONE, np.ones(USERS, np.bool_))
    assert rmse(after, asked) < 1.04 * rmse(fitted(data), asked)


@pytest.mark.parametrize("name", ["goods", "alike"])
def test_an_update_takes_in_new_items_by_their_description(name):
    data, asked = signals(name), TEST.keep(TEST.item >= 100)
    data = data.keep({"stars": data.target.item < 100})
    before = fitted(first_items(data, 100))
    strangers = replace(asked, item=np.full(len(asked), NONE, np.int32))
    assert rmse(update(before, data, EVERYONE), asked) < 0.86 * rmse(before, strangers)


def test_an_item_that_grows_slowly_is_placed_again():
    counts = np.arange(40, 100, dtype=np.float32)
    change = Change(EVERYONE, EVERYONE < 0, counts > 0, counts < 0)
    assert counts[_moved(counts, counts + 1, change)].tolist() == [56, 85]


def test_a_forgotten_user_leaves_no_row_and_no_column():
    before, kept = with_everyone(*EVERY_SIGNAL), EVERYONE[:0:-1].copy()
    after = update(before, of_users(before.data, kept), kept)
    (old,), (new,) = before.state.posteriors, after.state.posteriors
    assert_array_equal(new.users.vectors[:-1], old.users.vectors[kept])
    for side, name in (("items", "stars/history"), ("users", "friends/links")):
        was, now = (getattr(each, side).weights[name] for each in (old, new))
        assert was.columns[0] == 0
        assert_array_equal(kept[now.columns], was.columns[:0:-1])
        assert_array_equal(now.values, was.values[:0:-1])
    assert rmse(after, TEST.of_users(kept)) == pytest.approx(rmse(before, TEST), rel=0.01)


def test_an_unrated_item_is_predicted_alike_whether_a_fit_or_an_update_brought_it():
    data, asked = signals("goods"), TEST.keep(TEST.item >= 100)
    data = data.keep({"stars": data.target.item < 100})
    models = (fitted(data), update(fitted(first_items(data, 100)), data, EVERYONE))
    queries, pairs = Queries.of(data, EVERYONE), pairs_of(asked)
    by_fit, by_update = (np.array(model.intervals(queries, pairs)[1:]) for model in models)
    assert_allclose(by_update.mean(axis=1), by_fit.mean(axis=1), atol=0.05)
