"""A model from another package is fitted, saved, served, tuned and evaluated like ours."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import borrow_als
import pytest
from borrow_als import Als
from planted import share_in_own_group, tastes
from served import client_of

import borrow
from borrow.models import registry
from borrow.models.baselines.ease import Ease

EXAMPLE = Path(borrow_als.__file__)
ROWS = tastes(8)


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def test_the_example_is_short():
    assert len(EXAMPLE.read_text().splitlines()) < 80


def test_a_class_is_fitted_saved_and_served(tmp_path):
    model = borrow.fit(ROWS, Als, factors=6)
    assert share_in_own_group(model.recommend(k=5)) > 0.95
    model.save(tmp_path / "als.borrow")
    with client_of(tmp_path / "als.borrow") as client:
        served = client.post("/recommend", json={"user": "u1"}).json()["items"]
    assert [each["item"] for each in served] == model.recommend("u1")["item"].to_list()


def test_a_file_of_a_model_that_is_not_installed_says_so(tmp_path):
    borrow.fit(ROWS, Als, iterations=1).save(tmp_path / "als.borrow")
    registry._registered.clear()
    with pytest.raises(borrow.ModelFileError, match=r"^cannot load .*'als' is not installed; install its"):
        borrow.load(tmp_path / "als.borrow")


@pytest.mark.slow
def test_a_registered_name_is_evaluated_and_tuned():
    data = borrow.Dataset.from_log(ROWS)
    assert borrow.register(Als) is Als
    assert "als (factors=6)" in str(borrow.evaluate(data, [("als", {"factors": 6})], audit="none"))
    assert {"factors", "alpha"} <= set(borrow.tune(data, "als", trials=2).trials.columns)


def test_the_commands_find_an_installed_package(tmp_path):
    points = tomllib.loads((EXAMPLE.parent / "pyproject.toml").read_text())["project"]["entry-points"]
    (metadata := tmp_path / "borrow_als-0.1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: borrow-als\nVersion: 0.1.0\n")
    (metadata / "entry_points.txt").write_text(f"[borrow.models]\nals = {points['borrow.models']['als']}\n")
    model = borrow.fit(ROWS, Als, factors=6)
    model.save(tmp_path / "als.borrow")
    printed = subprocess.check_output(
        [sys.executable, "-m", "borrow", "recommend", tmp_path / "als.borrow", "--user", "u1", "-k", "1"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([*sys.path, str(tmp_path)])},
        text=True,
    )
    assert model.recommend("u1")["item"][0] in printed


def test_a_built_in_model_imports_no_paper_and_reads_no_entry_point():
    script = (
        "import sys, borrow, borrow.studies, borrow.datasets; from borrow.models import registry;"
        "registry.model_type('auto'); borrow.fit;"
        "print('borrow.papers' in sys.modules, registry._installed.cache_info().currsize)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "0"]


def test_a_registered_class_may_be_replaced_but_not_an_installed_one():
    borrow.register(Als)
    again = borrow.register(type("Again", (Als,), {}))
    assert registry.model_type("als") is again
    assert borrow.register(Ease) is Ease
    with pytest.raises(borrow.SettingError, match=r"'ease' belongs to .*; give Mine a name of its own"):
        borrow.fit(ROWS, type("Mine", (Ease,), {}))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (dict, "is not a model"),
        (type("Bare", (borrow.Model,), {}), "Bare lacks name and tasks and learn"),
        (type("Mute", (Als,), {"score_items": borrow.Model.score_items}), "Mute cannot score"),
        (type("Loose", (Als,), {"learn": classmethod(lambda *_: None)}), "Loose.learn lacks types"),
    ],
)
def test_an_unfinished_class_is_refused(model, message):
    with pytest.raises(borrow.SettingError, match=message):
        borrow.fit(ROWS, model)


@pytest.mark.parametrize(
    ("path", "message"), [("absent:Als", "cannot be imported from"), ("borrow_als:Als", "use one name")]
)
def test_a_broken_entry_point_is_named(monkeypatch, path, message):
    monkeypatch.setattr(registry, "_installed", lambda: {"mine": path})
    with pytest.raises(borrow.SettingError, match=message):
        borrow.fit(ROWS, "mine")
