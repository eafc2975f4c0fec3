"""Replacing one model with another: the guard of `fit`, `compare`, and the id that names a model."""

import json
import shutil
import time
from pathlib import Path

import polars as pl
import pytest
from planted import starred, tastes
from served import client_of

import borrow
from borrow.cli.app import status_of
from borrow.recommender.replacing import Size

LOG = tastes(8).with_columns(timestamp=1_700_000_000 + pl.int_range(pl.len()).shuffle(0))
LATER = tastes(3, seed=1).with_columns(timestamp=1_700_100_000)
CUT_OFF = LOG.head(200)


@pytest.fixture
def live(tmp_path):
    borrow.fit(LOG, "ease").save(tmp_path / "live.borrow")
    return tmp_path / "live.borrow"


def test_a_cut_off_export_replaces_a_model_only_by_force(live, tmp_path, capsys):
    CUT_OFF.write_csv(tmp_path / "tonight.csv")
    before, fit = (
        live.read_bytes(),
        ["fit", str(tmp_path / "tonight.csv"), "--model", "ease", "-o", str(live)],
    )
    assert status_of(fit) == 1
    assert f"200 rows against {len(LOG):,}" in capsys.readouterr().err
    with pytest.raises(borrow.BorrowError, match="users against 300"):
        borrow.fit(CUT_OFF, "ease").save(live)
    assert live.read_bytes() == before
    assert status_of([*fit, "--force"]) == 0
    assert Size.in_file(live) == (200, CUT_OFF["user"].n_unique())


def test_another_source_a_modest_loss_or_a_damaged_file_is_no_obstacle(live):
    borrow.fit(LOG.head(1_500), "popular").save(live)
    borrow.fit(tastes(2, users=20, prefix="other"), "popular").save(live)
    assert len(borrow.load(live).data.ids.users) == 20
    borrow.fit(LOG, "popular").save(live)
    live.write_bytes(live.read_bytes()[:-50])
    borrow.fit(CUT_OFF, "popular").save(live)
    assert Size.in_file(live).rows == 200


@pytest.mark.parametrize("version", ["1", "2"])
def test_the_size_of_an_earlier_format_is_read_from_its_header(version):
    path = Path(__file__).parents[1] / "formats" / version / "auto.borrow"
    assert Size.in_file(path) == Size.of(borrow.load(path).data)


def test_an_id_survives_saving_and_changes_with_an_update(live):
    model = borrow.fit(LOG, "ease")
    assert model.id == borrow.load(live).id != model.update(LATER).id


def test_a_model_equals_itself(live):
    comparison = borrow.compare(live, live, LATER)
    assert comparison.passed
    assert comparison.result["lists"]["overlap"] == 1
    assert comparison.result["accuracy"]["ndcg"]["gain"] == 0


def test_a_worse_model_fails_on_later_rows_and_a_better_one_passes(live):
    popular = borrow.fit(LOG, "popular")
    assert "NDCG@10 is worse on the later rows" in borrow.compare(live, popular, LATER).problems
    better = borrow.compare(popular, live, LATER)
    assert better.passed
    assert 0 < better.result["accuracy"]["ndcg"]["low"] < better.result["accuracy"]["ndcg"]["high"]
    assert "overlap" in borrow.compare(popular, live, min_overlap=0.8).problems[0]
    with pytest.raises(borrow.DataError, match="later than both"):
        borrow.compare(popular, live, LOG)


def test_ratings_are_compared_by_their_error():
    log, later = starred(tastes(20, loyalty=0.5)), starred(tastes(4, loyalty=0.5, seed=1))
    good, bad = (borrow.fit(rows, "biases") for rows in (log, log.with_columns(pl.col("rating") % 2 + 1)))
    assert "RMSE is worse on the later rows" in borrow.compare(good, bad, later).problems


def test_the_exit_status_gates_a_deployment(live, tmp_path, capsys):
    borrow.fit(CUT_OFF, "ease").save(small := tmp_path / "small.borrow")
    LATER.write_csv(later := tmp_path / "later.csv")
    assert status_of(["compare", str(small), str(live), "--later", str(later)]) == 0
    assert "95% interval" in capsys.readouterr().out
    assert status_of(["compare", str(live), str(small), "--json", str(tmp_path / "changes.json")]) == 2
    assert "Failed: most users are lost" in capsys.readouterr().out
    assert json.loads((tmp_path / "changes.json").read_text())["new"]["rows"] == 200


def test_the_server_names_its_model_and_says_what_a_reload_changed(live, tmp_path):
    (small := borrow.fit(CUT_OFF, "ease")).save(tmp_path / "small.borrow")
    with client_of(live) as client:
        first = borrow.load(live).id
        for path in ("/recommend?user=u1", "/recommend", "/similar?item=i1", "/model"):
            assert client.get(path).json()["model_id"] == first
        assert client.get("/compare").status_code == 404
        shutil.move(tmp_path / "small.borrow", live)
        deadline = time.monotonic() + 30
        while (answer := client.get("/compare")).status_code == 404 and time.monotonic() < deadline:
            time.sleep(0.05)
        changes = answer.json()
        assert (changes["old"]["model_id"], changes["new"]["model_id"]) == (first, small.id)
        assert not changes["passed"]
        assert client.get("/recommend?user=u1").json()["model_id"] == small.id
