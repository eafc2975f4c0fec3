import json
import stat
from dataclasses import replace

import numpy as np
import pytest
from planted import shop_of, tastes

import borrow
from borrow.arrays import Floats, Offsets
from borrow.storage import file as storage
from borrow.storage import open_model_file, write_model_file


@pytest.fixture(scope="module")
def model():
    return borrow.fit(shop_of(purchase=tastes(5), view=tastes(8, seed=1)))


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "shop.borrow")
    return tmp_path / "shop.borrow"


@pytest.mark.parametrize(
    ("kind", "array"),
    [
        (Floats, np.arange(6, dtype=np.float32).reshape(2, 3).T),
        (Floats, np.float32([0.1, 1e30, -np.inf])),
        (Floats, np.empty((3, 0), np.float32)),
        (Offsets, np.array([0, 255, 2**32 - 1])),
        (Offsets, np.array([-1, 2**62])),
    ],
)
def test_arrays_come_back_exactly(tmp_path, kind, array):
    write_model_file(tmp_path / "file", array=array)
    with open_model_file(tmp_path / "file") as file:
        np.testing.assert_array_equal(file.part("array", kind), array, strict=True)


def test_the_header_is_small_and_holds_no_ids(saved):
    data = saved.read_bytes()
    header = data[8 : 8 + int.from_bytes(data[:8], "little")]
    assert json.loads(json.loads(header)["__metadata__"]["borrow"])["format"] == storage.FORMAT
    assert len(header) < 20_000
    assert b"u299" not in header


def test_a_cut_or_altered_file_is_refused(saved):
    whole, random = saved.read_bytes(), np.random.default_rng(0)
    for place in [*random.integers(3_000, size=40), *random.integers(len(whole), size=20)]:
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            saved.write_bytes(damaged)
            with pytest.raises(borrow.ModelFileError):
                borrow.load(saved)


@pytest.mark.parametrize(
    "damage",
    [
        lambda index: {"walks": index.walks._replace(indices=index.walks.indices + 1_000)},
        lambda index: {"walks": index.walks._replace(indptr=index.walks.indptr[::-1])},
        lambda index: {"channels": tuple(replace(each, first_row=10**6) for each in index.channels)},
        lambda index: {"order": index.order - 1},
        lambda index: {"spaces": tuple(replace(each, items=each.items[:5]) for each in index.spaces)},
        lambda index: {"item_features": index.item_features[:, :1]},
    ],
)
def test_a_bad_index_under_a_good_checksum_never_reaches_compiled_code(model, tmp_path, damage):
    state = model.model.state
    ranker = state.ranking.ranker
    ranker = replace(ranker, index=replace(ranker.index, **damage(ranker.index)))
    state = replace(state, ranking=replace(state.ranking, ranker=ranker))
    forged = type(model.model)(model.model.settings, state, model.model.data)
    borrow.Recommender(forged, model.data, model.fitting).save(tmp_path / "forged")
    with pytest.raises(borrow.ModelFileError, match="is damaged"):
        borrow.load(tmp_path / "forged")


def test_a_newer_format_asks_for_an_upgrade(model, tmp_path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(storage, "FORMAT", storage.FORMAT + 1)
        model.save(tmp_path / "newer")
    with pytest.raises(borrow.ModelFileError, match="upgrade borrow"):
        borrow.load(tmp_path / "newer")


def test_an_interrupted_save_leaves_the_old_model_whole(model, saved, monkeypatch):
    def fail(arrays, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(storage, "save_file", fail)
    with pytest.raises(borrow.BorrowError, match="No space left"):
        model.save(saved)
    assert list(saved.parent.iterdir()) == [saved]
    assert borrow.load(saved).recommend().equals(model.recommend())


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_over_a_model_replaces_it_and_keeps_its_permissions(saved, mode):
    saved.chmod(mode)
    larger = borrow.fit(shop_of(purchase=tastes(5, users=500)), "ease")
    larger.save(saved)
    assert borrow.load(saved).recommend().equals(larger.recommend())
    assert stat.S_IMODE(saved.stat().st_mode) == mode
