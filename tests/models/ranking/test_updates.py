import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array, random_array

import borrow
from borrow._utils.execution import Serial
from borrow.arrays import SparseRows
from borrow.datasets.shop import generate_shop
from borrow.kernels.matrices import column_sums
from borrow.kernels.patches import Patch, applied, rows_holding
from borrow.kernels.rows import union
from borrow.models.auto.ranking.knn import KnnBuilder
from borrow.models.auto.ranking.knn_patches import KnnPatcher, SomeRows
from borrow.models.auto.ranking.retrievers import SparseRetriever
from borrow.models.auto.ranking.settings import RankingSettings, budget_for
from borrow.models.auto.ranking.sharded_matrix import ShardedMatrix, diagonal_of, gram_sums
from borrow.models.auto.ranking.update import Update

N_ITEMS = 30
BUILDER = KnnBuilder(N_ITEMS, budget_for("normal", RankingSettings()), Serial())
STALE = np.arange(N_ITEMS) % 4 == 0
NOTHING = union([], 0)


def taken(seed, n_items=N_ITEMS):
    return SparseRows.from_scipy(random_array((80, n_items), density=0.2, rng=seed))


def whole(matrix, n_columns=N_ITEMS):
    return SomeRows(matrix, column_sums(matrix, n_columns))


def dense(matrix, n_columns=N_ITEMS):
    return matrix.to_scipy(n_columns).toarray()


def test_patched_rows_and_columns_are_those_of_a_new_matrix():
    start, end, rows = taken(0, 20), taken(1), STALE[:20]
    built = BUILDER.knn(
        ShardedMatrix.of(start, 20, Serial()), ShardedMatrix.of(end, N_ITEMS, Serial()), zero_diagonal=False
    )
    patched = applied(KnnPatcher(BUILDER).knn(NOTHING, whole(start, 20), whole(end), rows, STALE, False))
    np.testing.assert_allclose(dense(patched), dense(built) * (rows[:, None] | STALE), rtol=1e-5)


def test_the_rows_that_hold_a_stale_item_give_the_patch_of_all_rows():
    rows, patcher = whole(taken(1)), KnnPatcher(BUILDER)
    some = rows._replace(matrix=rows_holding(rows.matrix, STALE))
    assert some.matrix.n_rows < rows.matrix.n_rows
    patches = [dense(applied(patcher.knn(NOTHING, each, each, STALE, STALE, True))) for each in (rows, some)]
    np.testing.assert_allclose(*patches, rtol=1e-6)


def test_patching_a_current_knn_and_ease_changes_neither():
    rows = taken(2)
    knn, ease = BUILDER.knn_and_ease(ShardedMatrix.of(rows, N_ITEMS, Serial()))
    patcher, diagonal = KnnPatcher(BUILDER), diagonal_of(gram_sums(rows, N_ITEMS))
    rows = whole(rows)
    again = applied(patcher.knn(knn, rows, rows, STALE, STALE, True, 1 / diagonal[1]))
    patch = patcher.ease(ease, again, rows, diagonal, STALE)
    np.testing.assert_allclose(dense(again), dense(knn), rtol=1e-5)
    np.testing.assert_allclose(dense(applied(patch)), dense(ease), atol=1e-4)


@pytest.mark.parametrize(
    ("entries", "dropped", "expected"),
    [
        ([0, 0, 2], 3, [0, 5, 2]),
        ([0, 0, 0.5], 3, [1, 5, 0]),
        ([0, 3, 0], 3, [1, 3, 0]),
        ([0, 0, 0.5], 1, [1, 0, 0.5]),
    ],
)
def test_an_entry_gets_into_a_full_row_only_in_place_of_its_own_or_a_weaker_one(entries, dropped, expected):
    def row(values):
        return SparseRows.from_scipy(csr_array(np.array([values])))

    patch = Patch(row([1, 5, 0]), np.zeros(1, bool), NOTHING, np.arange(3) == dropped, row(entries), 2)
    assert dense(applied(patch), 3).tolist() == [expected]


@pytest.fixture(scope="module")
def shop():
    """A model without the last rows of its log, and those rows."""
    made = generate_shop(users=1_500, items=600, days=60)
    log = made.events.drop_nulls("user").sort("timestamp")
    data = borrow.Dataset.from_log(log[:-60], target="purchase", items=made.items)
    return borrow.fit(data), log[-60:]


def generator(model):
    return model.engine.model.state.ranking.ranker.generator


def test_stored_totals_and_some_users_give_the_update_that_all_rows_give(shop, monkeypatch):
    model, new = shop
    new = new.with_columns(pl.col("item").replace(new["item"][0], "launched"))
    users, chunks, read = model.data.ids.users.ids, Update._chunks, []

    def twice():
        return generator(model.update(new[:30]).update(new[30:], forget=users[:1]))

    def noted(update, data, users):
        read.append(chunks(update, data, users))
        return read[-1]

    monkeypatch.setattr(Update, "_chunks", noted)
    patched = twice()
    assert min(sum(map(len, each)) for each in read) < len(users) / 20
    monkeypatch.setattr(Update, "_chunks", lambda update, data, users: chunks(update, data, users | True))
    monkeypatch.setattr(Update, "_changed", lambda update: None)
    recounted = twice()

    assert patched.totals.keys() == recounted.totals.keys() >= generator(model).totals.keys()
    for name, sums in patched.totals.items():
        np.testing.assert_allclose(sums, recounted.totals[name], rtol=1e-5, atol=1e-4, err_msg=name)
    for ours, theirs in zip(patched.retrievers, recounted.retrievers, strict=True):
        if isinstance(ours, SparseRetriever):
            found, expected = (dense(each.matrix, 601) for each in (ours, theirs))
            # Rounding may break a tie at the end of a row the other way.
            assert np.count_nonzero(~np.isclose(found, expected, rtol=1e-3)) <= len(ours.matrix.values) / 500


def test_an_item_that_grows_slowly_is_recomputed_when_it_has_grown_by_a_fifth(shop, tmp_path):
    model, new = shop
    counts = sum(np.bincount(rows.item, minlength=600) for rows in model.data.signals.interactions.values())
    item, step, rows = counts.argmax(), int(counts.max()) // 12, []
    for batch in range(3):
        views = new[[0] * step].with_columns(
            user=pl.format("visitor {} {}", pl.lit(batch), pl.int_range(step)),
            item=pl.lit(model.data.ids.items.ids[int(item)]),
            behaviour=pl.lit("view"),
        )
        rows.append(dense(generator(model).retrievers[1].matrix, 600)[item])
        model.update(views).save(tmp_path / "model")
        model = borrow.load(tmp_path / "model")
    last = dense(generator(model).retrievers[1].matrix, 600)[item]
    np.testing.assert_array_equal(rows[0], rows[2])
    assert last.sum() < 0.95 * rows[0].sum()
