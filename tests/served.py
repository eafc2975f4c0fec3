"""Servers on loopback for the tests of `borrow serve`."""

import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import uvicorn
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from borrow.serving import Service
from borrow.serving.app import create_app
from borrow.serving.guard import BoundedRequests

TOKEN = "a-token-for-these-tests"


def client_of(path, **options):
    """No socket. It follows the file only inside a `with` block."""
    return TestClient(create_app(Service(path, **options)), "http://localhost")


@contextmanager
def in_thread(path, **options):
    app = create_app(Service(path, **options))
    server = uvicorn.Server(
        uvicorn.Config(
            app, log_config=None, access_log=False, ws="none", loop="asyncio", http=BoundedRequests
        )
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def in_processes(path, *words):
    """The real command, in a process group of its own, and its address once it says that it serves."""
    command = [sys.executable, "-m", "borrow", "serve", str(path), "--port", "0", *map(str, words)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            line = next(line for line in process.stderr if not line.startswith("Compiling"))
            assert line.startswith("Serving"), line + process.stderr.read()
            yield process, re.search(r"http://\S+", line)[0]
        finally:
            process.terminate()


def metrics_of(client):
    """Each sample by its name, followed by its labels' values."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {
        " ".join([one.name, *(one.labels[key] for key in sorted(one.labels))]): one.value for one in samples
    }


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def items_in(response):
    assert response.status_code == 200, response.text
    return [entry["item"] for entry in response.json()["items"]]
