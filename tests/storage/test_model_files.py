import json
import resource
import signal
import stat
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from planted import shop_of, tastes

import borrow
from borrow.storage import file as storage


@pytest.fixture(scope="module")
def model():
    return borrow.fit(shop_of(purchase=tastes(5), view=tastes(8, seed=1)))


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "shop.borrow")
    return tmp_path / "shop.borrow"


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
    ("name", "damage"),
    [
        ("item-knn", lambda own: {"matrix": own.matrix._replace(indices=own.matrix.indices + 10**6)}),
        ("item-knn", lambda own: {"matrix": own.matrix._replace(indptr=own.matrix.indptr[::-1].copy())}),
        ("item-knn", lambda own: {"matrix": own.matrix.take(np.arange(5, dtype=np.int32))}),
        ("repeat", lambda own: {"inputs": tuple(each._replace(source=10**6) for each in own.inputs)}),
        ("trending", lambda own: {"order": own.order - 1}),
        ("svd", lambda own: {"vectors": own.vectors[:5]}),
        ("trending", lambda own: {"statistics": own.statistics[:, :1]}),
    ],
)
def test_a_bad_retriever_under_a_good_checksum_never_reaches_compiled_code(model, tmp_path, name, damage):
    state = model.model.state
    ranker = state.ranking.ranker
    damaged = (
        replace(own, **damage(own)) if own.name == name else own for own in ranker.generator.retrievers
    )
    ranker = replace(ranker, generator=replace(ranker.generator, retrievers=tuple(damaged)))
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


def test_a_failed_write_leaves_the_old_model_whole(model, saved):
    whole, limits = saved.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) // 2, limits[1]))
    try:
        with pytest.raises(borrow.BorrowError, match=r"cannot write .*shop\.borrow: File too large"):
            model.save(saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == whole


KILLED_MIDWAY = """
import os, signal, sys, borrow.cli
from borrow.storage import container

def pieces(array, dtype, whole=container.pieces, seen=[]):
    seen.append(array)
    if len(seen) == 12:
        os.kill(os.getpid(), signal.SIGKILL)
    return whole(array, dtype)

container.pieces = pieces
borrow.cli.main()
"""


def test_a_kill_during_an_update_leaves_the_old_model_whole_and_the_next_save_tidies_up(model, saved):
    whole, rows = saved.read_bytes(), b"user,item,behaviour\nu1,i2,purchase\n"
    killed = subprocess.run([sys.executable, "-c", KILLED_MIDWAY, "update", saved, "-"], input=rows)
    assert killed.returncode == -signal.SIGKILL
    assert saved.read_bytes() == whole
    (left,) = saved.parent.glob(".*.part")
    assert stat.S_IMODE(left.stat().st_mode) == 0o700
    assert (left / "draft.borrow").stat().st_size > 0
    model.save(saved.with_name("another.borrow"))
    assert not list(saved.parent.glob(".*"))


def test_a_file_says_how_much_of_it_is_missing(saved):
    saved.write_bytes(saved.read_bytes()[:-1500])
    with pytest.raises(borrow.ModelFileError, match="its last 1,500 bytes are missing"):
        borrow.load(saved)


def test_a_file_cannot_pass_for_one_of_an_earlier_format(saved):
    stated = rb"{\"format\": %d"
    saved.write_bytes(saved.read_bytes().replace(stated % storage.FORMAT, stated % 1))
    with pytest.raises(borrow.ModelFileError, match="checksum"):
        borrow.load(saved)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_over_a_model_replaces_it_and_keeps_its_permissions(saved, mode):
    saved.chmod(mode)
    larger = borrow.fit(shop_of(purchase=tastes(5, users=500)), "ease")
    larger.save(saved)
    assert borrow.load(saved).recommend().equals(larger.recommend())
    assert stat.S_IMODE(saved.stat().st_mode) == mode
