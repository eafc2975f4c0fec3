import http.client
import json
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest
from served import TOKEN, client_of, in_processes, in_thread, items_in, metrics_of

from borrow.recommender.adapters.requests import Requests
from borrow.serving import Service, limits, lookup

JSON = {"Content-Type": "application/json"}
PUBLIC = {"/health", "/", "/docs", "/openapi.json", "/static/page.js"}


def test_with_a_token_every_endpoint_but_health_needs_it(small_file):
    client = client_of(small_file, token=TOKEN, allow_updates=True)
    schema = client.get("/openapi.json").json()
    assert schema["security"] == [{"token": []}]
    for path in [*schema["paths"].keys() - PUBLIC, "/health/", "/nowhere"]:
        for method in schema["paths"].get(path, ["get"]):
            refused = client.request(method, path, json={"forget": ["u1"]})
            assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert all(client.get(path).status_code == 200 for path in PUBLIC)
    for wrong in (
        "",
        "Bearer",
        TOKEN,
        f"Basic {TOKEN}",
        f"Bearer {TOKEN}x",
        f"Bearer {TOKEN[:-1]}",
        "Bearer é",
    ):
        assert client.get("/recommend", headers={"Authorization": wrong.encode()}).status_code == 401
    assert items_in(
        client.get("/recommend", headers={"Authorization": f"bearer {TOKEN}", "Host": "shop.test"})
    )
    assert TOKEN not in repr(Service(small_file, TOKEN))


def test_without_a_token_only_local_names_are_answered(shop):
    for host in ("localhost", "LOCALHOST:8000", "127.0.0.1:1", "127.0.0.2", "[::1]:8000"):
        assert shop.get("/users", headers={"Host": host}).status_code == 200
    for host in ("shop.test", "localhost.shop.test", "127.0.0.1.shop.test:8000", "192.0.2.1", "", "[", "é"):
        for path in ("/users", "/"):
            assert shop.get(path, headers={"Host": host.encode()}).status_code == 403


def test_another_site_can_neither_post_nor_read_and_nothing_is_cached(shop):
    for kind in ("text/plain", "application/x-www-form-urlencoded", "text/plain; application/json", ""):
        assert shop.post("/recommend", content="{}", headers={"Content-Type": kind}).status_code == 415
    answer = shop.get("/recommend", headers={"Origin": "http://shop.test"})
    assert "access-control-allow-origin" not in answer.headers
    assert answer.headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/recommend", {"k": limits.K + 1}, "1000"),
        ("/recommend", {"k": 0}, "'k'"),
        ("/recommend", {"k": True}, "'k'"),
        ("/recommend", {"user": 1e20}, "text or a whole number"),
        ("/recommend", {"usr": "ann"}, "did you mean 'user'"),
        ("/recommend", {"user": "ann", "anonymous": True}, "anonymous"),
        ("/recommend", {"history": [{"item": 1}] * (limits.HISTORY_ROWS + 1)}, "at most 1000"),
        ("/recommend", {"history": [{"item": 1, "rating": float("nan")}]}, "history.0.rating"),
        ("/recommend", {"history": [{"item": 1}] * 201, "k": 100, "explain": True}, "20,100"),
        ("/recommend", {"k": 101, "explain": True}, "with explain is 100"),
        ("/recommend", {"deny": [1] * (limits.LISTED_ITEMS + 1)}, "at most 50000"),
        ("/recommend", {"item_where": "x" * (limits.CONDITION_CHARACTERS + 1)}, "at most 1000"),
        ("/recommend?k=5", {}, "in the body"),
        ("/recommend/batch", {"users": [1] * (limits.BATCH_USERS + 1)}, "at most 1000"),
        ("/recommend/batch", {"users": [1] * 21, "k": 1000}, "21,000"),
        ("/recommend/batch", {"users": [1] * 11, "explain": True}, "110"),
        ("/similar", {"items": [1] * (limits.CART_ITEMS + 1)}, "at most 100"),
        ("/predict", {"pairs": [{"item": 1}] * (limits.PAIRS + 1)}, "at most 10000"),
    ],
)
def test_a_request_over_a_limit_or_malformed_never_reaches_the_model(shop, monkeypatch, path, body, words):
    for call in ("recommend", "recommend_many", "similar", "predict"):
        monkeypatch.delattr(Requests, call)
    refused = shop.post(path, content=json.dumps(body), headers=JSON)
    assert refused.status_code == 422
    assert words in refused.json()["detail"]
    assert len(refused.text) < 400


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b'{"user": "\\ud800"}', b"[" * 10**5], ids=range(5))
def test_what_is_not_json_is_refused(shop, body):
    assert shop.post("/recommend", content=body, headers=JSON).status_code == 400


def test_a_large_body_is_refused_before_it_has_all_come(small_file):
    with in_thread(small_file) as url:
        for header, sent in [
            (("Content-Length", limits.BODY_BYTES + 1), b""),
            (("Transfer-Encoding", "chunked"), b"400\r\n%s\r\n" % (b" " * 1024) * 1025),
        ]:
            connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
            connection.request("POST", "/recommend", headers=dict([header], **JSON))
            connection.send(sent)
            assert connection.getresponse().status == 413
            connection.close()
        just_fits = iter([b" " * (limits.BODY_BYTES - 8), b'{"k": 3}'])
        assert len(items_in(httpx.post(f"{url}/recommend", content=just_fits, headers=JSON))) == 3


def test_headers_that_never_end_are_cut_off(small_file):
    with in_thread(small_file, token=TOKEN) as url:
        connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
        for _ in range(3):  # each request on a connection is counted afresh
            connection.request("GET", "/health", headers={"Cookie": "x" * (limits.HEAD_BYTES // 2)})
            assert json.load(connection.getresponse())["status"] == "ok"
        connection.send(b"GET /health HTTP/1.1\r\nCookie: ".ljust(limits.HEAD_BYTES + 1, b"x"))
        assert connection.sock.recv(12) == b"HTTP/1.1 400"
        connection.close()


def connected(url, sent):
    host, port = url.removeprefix("http://").split(":")
    connection = socket.create_connection((host, int(port)), timeout=30)
    connection.sendall(sent)
    return connection


def assert_closed(connection):
    """A connection that stays open raises `TimeoutError`."""
    with connection, suppress(ConnectionError):
        while connection.recv(1 << 16):
            pass


def test_a_request_that_never_arrives_is_timed_out_and_a_slow_answer_is_not(small_file, monkeypatch):
    monkeypatch.setattr(limits, "SECONDS_TO_SEND", 0.5)
    head = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    whole = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with in_thread(small_file) as url:
        starts = [b"", b"GET /hea", head, head + b"Content-Length: 9\r\n\r\n{", whole + b"GET /hea"]
        connections = [connected(url, sent) for sent in starts]
        monkeypatch.setattr(lookup, "describe", lambda _: time.sleep(1) or {})
        assert httpx.get(f"{url}/model", timeout=30).status_code == 200
        for connection in connections:
            assert_closed(connection)


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's open files")
def test_more_stalled_connections_than_open_files_do_not_stop_health(small_file):
    with in_processes(small_file) as (process, url), ExitStack() as stalled:
        for child in psutil.Process(process.pid).children():
            child.rlimit(psutil.RLIMIT_NOFILE, (256, 256))
        for _ in range(300):
            stalled.enter_context(connected(url, b"GET /hea"))
        assert httpx.get(f"{url}/health", timeout=limits.SECONDS_TO_SEND / 2).json()["status"] == "ok"


def test_slow_requests_stall_neither_health_nor_plain_lists(small_file, monkeypatch):
    begun, release = threading.Event(), threading.Event()

    def slow(*_, **__):
        begun.set()
        release.wait()
        return {}

    with in_thread(small_file) as url, httpx.Client(base_url=url, timeout=60) as client:
        monkeypatch.setattr(lookup, "describe", slow)
        with ThreadPoolExecutor(12) as callers:
            calls = [callers.submit(client.get, "/model") for _ in range(12)]
            try:
                assert begun.wait(60)
                assert client.get("/health").json()["status"] == "ok"
                assert metrics_of(client)["borrow_workers"] == 1
                assert client.head("/health").status_code == 200
                assert items_in(client.get("/recommend?user=u1"))
                assert not any(call.done() for call in calls)
            finally:
                release.set()
        assert [call.result().status_code for call in calls] == [200] * 12


def test_metrics_count_everything_under_a_few_labels(small_file):
    client = client_of(small_file)
    for number in range(3):
        client.get(f"/nowhere/{number}")
        client.get(f"/recommend?user=u{number}")
    client.get("/recommend?k=1&k=2")
    client.get("/recommend", headers={"Host": "shop.test"})
    metrics = metrics_of(client)
    counts = {name.partition(" ")[2]: count for name, count in metrics.items() if "requests_total" in name}
    assert counts == {"other 404": 3, "/recommend 200": 3, "/recommend 422": 1, "/recommend 403": 1}
    assert metrics["borrow_request_seconds_count /recommend"] == 5
    assert metrics["borrow_lists_total fallback"] == 3


@pytest.mark.parametrize(
    "condition",
    ["stock" + " BETWEEN 1 AND 2" * 8, "stock" + " IN (price, stock)" * 4, "stock" + "+1" * 60 + " > 1"],
    ids=["between", "in", "sum"],
)
def test_a_condition_whose_cost_multiplies_is_refused(shop, condition):
    assert shop.get("/recommend", params={"item_where": condition}).status_code == 422
