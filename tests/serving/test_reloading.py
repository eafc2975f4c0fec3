import shutil
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from served import client_of, eventually, items_in, metrics_of

import borrow
from borrow._utils.files import locked
from borrow.recommender.adapters.requests import Requests
from borrow.serving import limits


def letter(client):
    return items_in(client.get("/recommend"))[0][0]


def status(client):
    return client.get("/health").json()["status"]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-20] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_bit, lambda path: path.write_text(""), lambda path: path.unlink()])
def test_a_damaged_file_leaves_the_old_model_in_service_and_says_so(small_file, two_models, damage):
    log = []
    with client_of(small_file, say=log.append, allow_updates=True) as client:
        before = client.get("/health").json()
        damage(small_file)
        eventually(lambda: log)
        assert client.post("/update", json={"forget": ["u1"]}).status_code == 409
        assert client.get("/health").json() == before | {"status": "stale"}
        assert letter(client) == "a"
        metrics = metrics_of(client)
        assert (metrics["borrow_stale_workers"], metrics["borrow_reloads_total failed"]) == (1, 1)
        assert log[0].startswith("Keeping the model in service")

        two_models[1].save(small_file)
        eventually(lambda: metrics_of(client)["borrow_stale_workers"] == 0)
        assert (status(client), letter(client)) == ("ok", "b")
        assert client.get("/health").json()["saved"] > before["saved"]


def test_the_old_model_answers_until_the_new_one_is_warm_and_is_then_freed(
    small_file, two_models, monkeypatch
):
    loaded, warming, warm = [], threading.Event(), threading.Event()

    def load(path):
        loaded.append(weakref.ref(model := borrow.load(path)))
        return model

    with client_of(small_file, load=load) as client:
        monkeypatch.setattr(Requests, "warm", lambda _: (warming.set(), warm.wait()))
        two_models[1].save(small_file)
        assert warming.wait(60)
        assert (status(client), letter(client)) == ("ok", "a")
        warm.set()
        eventually(lambda: letter(client) == "b")
        eventually(lambda: loaded[0]() is None, seconds=10)


def test_it_follows_a_link_that_is_pointed_elsewhere(small_file, two_models, tmp_path):
    link = tmp_path / "live.borrow"
    link.symlink_to(small_file)
    two_models[1].save(tmp_path / "next.borrow")
    with client_of(link) as client:
        (tmp_path / "new").symlink_to(tmp_path / "next.borrow")
        (tmp_path / "new").replace(link)
        eventually(lambda: letter(client) == "b")


def test_updates_are_off_unless_asked_for(small_file):
    before = small_file.read_bytes()
    refused = client_of(small_file).post("/update", json={"forget": ["u1"]})
    assert (refused.status_code, "--allow-updates" in refused.text) == (403, True)
    assert small_file.read_bytes() == before


def test_updates_through_two_servers_at_once_all_count(small_file):
    clients = [client_of(small_file, allow_updates=True) for _ in range(2)]

    def add(number):
        body = {"events": [{"user": f"new{number}", "item": "a1"}]}
        return clients[number % 2].post("/update", json=body).status_code

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(add, range(6))) == [200] * 6
    assert len(borrow.load(small_file).data.ids.users) == 306


def test_an_event_counts_each_time_unless_its_idempotency_key_repeats(small_file):
    clients = [client_of(small_file, allow_updates=True) for _ in range(2)]
    body = {"events": [{"user": "new", "item": "a1"}]}
    for turn, (key, total) in enumerate([(None, 1), (None, 2), ("a", 3), ("a", 3), ("b", 4)]):
        client = clients[turn % 2]
        assert client.post("/update", json=body, headers={"Idempotency-Key": key} if key else {}).is_success
        assert len(client.get("/history?user=new").json()["history"]) == total
    assert (
        client.post("/update", json={"forget": ["u1"]}, headers={"Idempotency-Key": "a"}).status_code == 422
    )
    assert client.post("/update", json={"forget": ["typo"]}).status_code == 422
    assert client.post("/update", json={"forget": ["typo"], "missing_ok": True}).status_code == 200


def test_an_update_gives_up_on_a_long_fit(small_file, monkeypatch):
    client = client_of(small_file, allow_updates=True)
    monkeypatch.setattr(limits, "SECONDS_FOR_THE_FILE", 0.1)
    with locked(small_file):
        assert client.post("/update", json={"forget": ["u1"]}).status_code == 409
    assert client.post("/update", json={"forget": ["u1"]}).status_code == 200


def test_an_update_does_not_undo_a_fit_that_landed_meanwhile(small_file, two_models, monkeypatch, tmp_path):
    client, update = client_of(small_file, allow_updates=True), Requests.update
    two_models[1].save(tmp_path / "fitted.borrow")

    def overtaken(self, **changes):
        shutil.copy(tmp_path / "fitted.borrow", small_file)
        return update(self, **changes)

    with monkeypatch.context() as patch:
        patch.setattr(Requests, "update", overtaken)
        assert client.post("/update", json={"forget": ["u1"]}).status_code == 409
    assert small_file.read_bytes() == (tmp_path / "fitted.borrow").read_bytes()
    assert client.post("/update", json={"forget": ["u1"]}).status_code == 200
    assert (letter(client), client.get("/model").json()["users"]) == ("b", 299)
