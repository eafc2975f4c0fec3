import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from planted import GROUPS, group_of, share_in_own_group, tastes
from polars.testing import assert_frame_equal

import borrow
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.retrievers import RETRIEVERS
from borrow.models.queries import Eligible, Queries

EVENTS = tastes(6)


def embedded(numbers):
    """Items whose embeddings lie near their group's axis."""
    noise = np.random.default_rng(0).normal(0, 0.1, (len(numbers), GROUPS))
    vectors = np.eye(GROUPS)[np.array(numbers) % GROUPS] + noise
    return pl.DataFrame({"item": [f"i{number}" for number in numbers], "embedding": vectors.tolist()})


@pytest.fixture(scope="module")
def model():
    """Nobody has the items from 120 up, and item 0 has no embedding."""
    runpy.run_path(Path(__file__).with_name("embedding_retriever.py"))
    yield borrow.fit(EVENTS, items=embedded(range(1, 132)), effort="quick")
    RETRIEVERS.pop()


def proposals(model, n):
    """What the example alone retrieves for the first user, and that user's group."""
    data, ids = model.data.signals, model.data.ids
    generator = model.model.state.ranking.ranker.generator
    (retriever,) = (each for each in generator.retrievers if each.name == "embedding")
    queries = Queries.of(data, np.zeros(1, np.int32))
    eligible = Eligible.among(np.arange(data.n_items, dtype=np.int32), "none", queries)
    (found,) = retriever.retrieve(History(generator.sources, queries), eligible, n)
    return set(ids.items.ids[found.indices]), group_of(ids.users.ids)[0]


def test_it_proposes_the_nearest_items_even_if_nobody_has_them(model):
    items, group = proposals(model, 21)
    assert set(group_of(pl.Series(list(items)))) == {group}
    assert items & {f"i{120 + group}", f"i{126 + group}"}
    assert share_in_own_group(model.recommend(k=5)) > 0.95


def test_it_is_saved_and_loaded(model, tmp_path):
    model.save(tmp_path / "shop.borrow")
    loaded = borrow.load(tmp_path / "shop.borrow")
    assert proposals(loaded, 10) == proposals(model, 10)
    assert_frame_equal(loaded.recommend(k=5), model.recommend(k=5))


def test_a_process_without_it_refuses_the_file(model, tmp_path, monkeypatch):
    model.save(tmp_path / "shop.borrow")
    monkeypatch.setattr("borrow.models.auto.ranking.retrievers.base.RETRIEVERS", RETRIEVERS[:-1])
    with pytest.raises(borrow.ModelFileError, match="'embedding', which is not registered"):
        borrow.load(tmp_path / "shop.borrow")


def test_an_update_gives_it_new_items(model):
    items, group = proposals(model.update({"items": embedded(range(132, 138))}), 23)
    assert f"i{132 + group}" in items


def test_its_lists_are_explained_by_the_users_own_items(model):
    lists = model.recommend(["u1"], k=5, explain=True)
    because = set(lists["because"].explode().drop_nulls())
    assert because
    assert because <= set(EVENTS.filter(user="u1")["item"])
