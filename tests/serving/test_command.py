import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest
from served import TOKEN, eventually, in_processes, items_in, metrics_of

from borrow.cli import main

on_posix = pytest.mark.skipif(sys.platform == "win32", reason="it signals a process group")


@pytest.fixture
def refused(capsys, monkeypatch, small_file):
    monkeypatch.delenv("BORROW_TOKEN", raising=False)

    def run(*words, model=small_file):
        with pytest.raises(SystemExit) as stop:
            main(["serve", str(model), *map(str, words)])
        (line,) = capsys.readouterr().err.splitlines()
        assert stop.value.code == 1
        return line

    return run


def test_any_address_but_loopback_needs_a_token(refused, monkeypatch):
    def no_socket(*_, **__):
        raise OSError("it came to listen")

    monkeypatch.setattr(socket, "create_server", no_socket)
    for host in ("0.0.0.0", "::", "192.0.2.1"):
        assert "needs a token" in refused("--host", host)
    for host in ("", "0", "shop.test"):
        assert "give an IP address" in refused("--host", host)
    for host in ("localhost", "127.0.0.1", "::1"):
        assert "it came to listen" in refused("--host", host)
    monkeypatch.setenv("BORROW_TOKEN", TOKEN)
    assert "it came to listen" in refused("--host", "0.0.0.0")


def test_a_weak_or_missing_token_is_refused_and_not_printed(refused, monkeypatch, tmp_path):
    assert TOKEN not in refused("--token-file", TOKEN)
    (tmp_path / "empty").write_text("\n")
    assert "16 or more" in refused("--token-file", tmp_path / "empty")
    for weak in ("", "hunter2"):
        monkeypatch.setenv("BORROW_TOKEN", weak)
        assert "16 or more" in (line := refused())
        assert "hunter2" not in line


def test_what_keeps_it_from_starting_is_one_line(refused):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refused("--port", taken.getsockname()[1])
    assert "port is 70000" in refused("--port", 70_000)
    assert "workers is 0" in refused("--workers", 0)
    assert "is not a borrow model" in refused("--port", 0, model=Path(__file__))


def test_a_missing_extra_is_one_line():
    script = "import sys; sys.modules['fastapi'] = None; from borrow.cli import main; main(['serve', 'x'])"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    (line,) = ran.stderr.splitlines()
    assert (ran.returncode, "extra 'serve'" in line) == (1, True)


def workers_of(process):
    children = psutil.Process(process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


@on_posix
@pytest.mark.slow
def test_several_workers_reload_count_together_are_replaced_and_stop(small_file, two_models, tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    words = ("--workers", 2, "--token-file", tmp_path / "token", "--allow-updates")
    headers = {"Authorization": f"Bearer {TOKEN}", "Connection": "close"}
    with (
        in_processes(small_file, *words) as (process, url),
        httpx.Client(base_url=url, headers=headers, timeout=120) as client,
    ):
        workers = workers_of(process)

        def from_each(ask):
            answers = []
            for other in workers:
                other.suspend()
                try:
                    answers.append(ask())
                finally:
                    other.resume()
            return answers

        def stream(done):
            seen = []
            while not done.wait(0.01):
                seen.append({item[0] for item in items_in(client.get("/recommend?user=u1"))})
            return seen

        assert httpx.get(f"{url}/recommend").status_code == 401
        from_each(lambda: client.get("/recommend"))
        for metrics in from_each(lambda: metrics_of(client)):
            assert (metrics["borrow_workers"], metrics["borrow_requests_total /recommend 200"]) == (2, 2)

        with ThreadPoolExecutor(1) as pool:
            streaming = pool.submit(stream, done := threading.Event())
            try:
                small_file.write_bytes(small_file.read_bytes()[:-9])
                eventually(lambda: metrics_of(client)["borrow_stale_workers"] == 2)
                two_models[1].save(small_file)
                eventually(lambda: metrics_of(client)["borrow_reloads_total loaded"] == 2)
            finally:
                done.set()
        seen = streaming.result()
        assert all(letters in ({"a"}, {"b"}) for letters in seen)
        assert [items[0][0] for items in from_each(lambda: items_in(client.get("/recommend")))] == ["b", "b"]

        leaving = ["u1", "u2"]
        from_each(lambda: client.post("/update", json={"forget": [leaving.pop()]}))
        eventually(lambda: from_each(lambda: client.get("/model").json()["users"]) == [298, 298])

        workers[0].kill()
        eventually(lambda: "A worker ended" in process.stderr.readline())
        eventually(lambda: len(workers_of(process)) == 2 == metrics_of(client)["borrow_workers"])
        metrics = metrics_of(client)
        assert metrics["borrow_requests_total /recommend 200"] == len(seen) + 4
        assert metrics["borrow_stale_workers"] == 0

        workers = workers_of(process)
        workers[0].suspend()  # as deaf as one that is deep in a slow request
        started = time.monotonic()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 0
        assert time.monotonic() - started < 2 * max(1, os.getloadavg()[0] / os.cpu_count())
        assert not any(worker.is_running() for worker in workers)
        assert process.stderr.read() == ""


@on_posix
def test_workers_end_with_a_killed_supervisor(small_file):
    with in_processes(small_file) as (process, url):
        assert httpx.get(f"{url}/health", timeout=60).json()["status"] == "ok"
        process.kill()
        assert process.communicate(timeout=60)[1] == ""  # the pipe ends only when the worker has
