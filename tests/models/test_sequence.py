import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import borrow
from borrow.models.auto.ranking.retrievers.network import SequenceNetwork

USER, POSITION = np.divmod(np.arange(400 * 12), 12)
WALKS = pl.DataFrame({"user": USER, "item": (7 * USER + POSITION) % 60, "position": POSITION})
VISIT = pl.DataFrame({"user": 999, "item": [20, 21, 22], "position": [0, 1, 2]})


def fitted(log=WALKS, **options):
    return borrow.fit(borrow.Dataset.from_log(log), effort="quick", sequence_network=True, **options)


@pytest.mark.parametrize("model", ["gru", "sasrec"])
def test_a_network_learns_what_comes_next(model):
    own = borrow.fit(borrow.Dataset.from_log(WALKS), model, effort="quick", epochs=6)
    assert own.recommend(999, k=1, history=VISIT)["item"].item() == 23


@pytest.mark.slow
def test_auto_ignores_the_thread_count_explains_updates_and_serves_without_pytorch(tmp_path):
    model = fitted(threads=1)
    assert model.recommend().equals(fitted(threads=3).recommend())
    assert model.recommend(999, k=1, history=VISIT, explain=True)["item"].item() == 23
    model = model.update(VISIT.with_columns(item=pl.Series([20, 21, 77])))
    assert model.recommend(1, allow=[77])["score"].is_finite().all()
    model.save(path := tmp_path / "model.borrow")
    code = "import borrow, sys; borrow.load(sys.argv[1]).recommend(1); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_no_later_holdout_gets_the_network_that_trained_on_its_answers(monkeypatch):
    fit, has_network = SequenceNetwork.fit, []

    def watched(train):
        found = fit(train)
        has_network.append(found[0].network is not None)
        return found

    monkeypatch.setattr(SequenceNetwork, "fit", watched)
    baskets = pl.col("position") // 2
    fitted(WALKS.select("user", "item", timestamp=1_700_000_000 + 86_400 * baskets + pl.col("user")))
    assert has_network == [True, *[False] * max(1, len(has_network) - 2), True]


@pytest.mark.parametrize("log", [WALKS.drop("position"), WALKS.with_columns(position=1)])
def test_an_unordered_log_is_refused(log):
    with pytest.raises(borrow.DataError, match="sequence_network needs the order of events"):
        fitted(log)
