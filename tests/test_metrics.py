import numpy as np
import pytest
import pytrec_eval
from sklearn import metrics as sklearn

from borrow import metrics
from borrow.arrays import NONE, SparseRows, offsets


def truth_of(rows):
    items = np.array([item for row in rows for item in row], np.int32)
    return SparseRows(offsets(np.array([len(row) for row in rows])), items, np.ones(len(items), np.float32))


def measure(lists, rows):
    truth = truth_of(rows)
    hits = metrics.find_hits(np.array(lists, np.int32), truth)
    return {name: function(hits, np.diff(truth.indptr)) for name, function in metrics.LIST_MEASURES.items()}


@pytest.mark.parametrize("k", [1, 5, 20])
def test_list_measures_equal_trec_eval(k):
    random = np.random.default_rng(k)
    rows = [random.choice(30, random.integers(1, 12), replace=False) for _ in range(200)]
    lists = np.array([random.permutation(30)[:k] for _ in rows])
    lists[np.arange(k) >= random.integers(1, 2 * k + 1, (len(rows), 1))] = NONE
    names = {
        "ndcg": f"ndcg_cut_{k}",
        "one_call": f"success_{k}",
        "precision": f"P_{k}",
        "recall": f"recall_{k}",
        "map": f"map_cut_{k}",
        "mrr": "recip_rank",
    }
    judged = {str(user): {str(item): 1 for item in row} for user, row in enumerate(rows)}
    run = {
        str(user): {str(item): -float(place) for place, item in enumerate(row) if item != NONE}
        for user, row in enumerate(lists)
    }
    theirs = pytrec_eval.RelevanceEvaluator(judged, set(names.values())).evaluate(run)
    ours = measure(lists, rows)
    for name, their_name in names.items():
        assert ours[name] == pytest.approx([theirs[user][their_name] for user in judged]), name
    wanted, given = (np.array([np.isin(range(30), row) for row in table]) for table in (rows, lists))
    full = (lists != NONE).all(axis=1)
    assert ours["f1"][full].mean() == pytest.approx(
        sklearn.f1_score(wanted[full], given[full], average="samples")
    )
    assert all(((values >= 0) & (values <= 1)).all() for values in ours.values())


@pytest.mark.parametrize(
    ("listed", "ndcg", "precision", "f1"),
    [
        ([7], 1, 1, 1 / 2),
        ([7, 9, 8], 1.5 / (1.5 + 1 / np.log2(3)), 2 / 3, 2 / 3),
        ([7, 9, 8, NONE, NONE], 1.5 / (1.5 + 1 / np.log2(3)), 2 / 5, 1 / 2),
        ([3, 8, 7, 1, 2], 1, 3 / 5, 3 / 4),
    ],
)
def test_worked_cases_with_k_below_at_and_above_the_length(listed, ndcg, precision, f1):
    values = measure([listed], [[3, 7, 8]])
    assert (values["ndcg"][0], values["precision"][0], values["f1"][0]) == pytest.approx(
        (ndcg, precision, f1)
    )


def test_an_empty_place_is_never_a_hit():
    values = measure([[NONE, NONE], [NONE, NONE], [1, NONE]], [[0], [NONE], []])
    assert not any(per_user.any() for per_user in values.values())


def test_a_hit_belongs_to_its_own_user():
    assert measure([[1], [0]], [[0], [1]])["one_call"].tolist() == [0, 0]


def test_novelty_and_coverage():
    lists = np.array([[0, 1], [2, NONE], [NONE, NONE]], np.int32)
    assert metrics.novelty(lists, np.array([7, 1, 0, 3]), n_users=7).tolist() == [1, 3, 0]
    assert metrics.listed_items(lists, 4).tolist() == [True, True, True, False]


def test_prediction_measures_equal_scikit_learn():
    random = np.random.default_rng(0)
    actual, predicted = random.normal(size=(2, 500))
    liked, chance = actual > 0, random.integers(1, 10, 500) / 10
    assert metrics.squared_error(actual, predicted).mean() == pytest.approx(
        sklearn.mean_squared_error(actual, predicted)
    )
    assert metrics.absolute_error(actual, predicted).mean() == pytest.approx(
        sklearn.mean_absolute_error(actual, predicted)
    )
    assert metrics.log_loss(liked, chance).mean() == pytest.approx(sklearn.log_loss(liked, chance))
    assert metrics.auc(liked, chance) == pytest.approx(sklearn.roc_auc_score(liked, chance))


def test_tied_scores_earn_chance_and_certainty_stays_finite():
    liked = np.array([True, True, False])
    assert metrics.auc(liked, np.zeros(3)) == 0.5
    assert np.isnan(metrics.auc(liked[:2], np.zeros(2)))
    assert np.isfinite(metrics.log_loss(liked, np.array([0.0, 1.0, 1.0]))).all()


def test_an_interval_holds_its_ends():
    assert metrics.inside(np.array([1.0, 2, 5]), np.ones(3), np.full(3, 2.0)).tolist() == [1, 1, 0]
