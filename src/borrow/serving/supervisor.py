"""The first process: it opens the port, keeps the workers running, and stops them in time.

Uvicorn's own supervisor waits for ever for a stuck worker, leaves its workers running when it is killed,
compiles the kernels in every worker at once, and has no hook to drop a dead worker's metrics.
"""

import ipaddress
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from types import FrameType
from typing import Any, NoReturn

from prometheus_client.multiprocess import mark_process_dead

from borrow._utils.files import scratch_folder
from borrow.errors import BorrowError, SettingError
from borrow.serving.service import MAKE_A_TOKEN, SECONDS_TO_DRAIN, Service

_SPAWN = get_context("spawn")  # thread pools do not survive a fork
_METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS_TO_FINISH = {signal.SIGINT: 1.0, signal.SIGTERM: SECONDS_TO_DRAIN}
_SECONDS_BEFORE_RETRY = 5.0


def serve(service: Service, host: str = "127.0.0.1", port: int = 8000, workers: int = 1) -> None:
    """Answer requests until Ctrl-C or SIGTERM. Call it from the main thread.

    Workers are spawned, so a script must call it under `if __name__ == "__main__"`.
    """
    if workers < 1:
        raise SettingError(f"workers is {workers}; give 1 or more")
    with (
        suppress(_Stop),  # a second signal does not wait for requests
        _handling(_stop, *_SECONDS_TO_FINISH),
        _listener(host, port, service) as listener,
        _metrics_folder(),
        closing(_WorkerPool(service, listener)) as pool,
    ):
        try:
            pool.start(workers)
            service.say(f"Serving {service.path} at {_url(listener)} (Ctrl-C stops it).")
            pool.keep_up(workers)
        except _Stop as stop:
            pool.drain(stop.grace)


def _listener(host: str, port: int, service: Service) -> socket.socket:
    """Connections wait here until a worker is warm, and while one is being replaced."""
    if not 0 <= port < 2**16:
        raise SettingError(f"port is {port}; give 1 to 65535, or 0 for any that is free")
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise SettingError(f"host is {host!r}; give an IP address of this machine, or localhost") from None
    if not address.is_loopback and service.token is None:
        raise SettingError(
            f"other machines can reach {address}, and a model holds users' histories, so it needs a token; "
            f"{MAKE_A_TOKEN}, and give it in BORROW_TOKEN or with --token-file"
        )
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    try:
        return socket.create_server((str(address), port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise BorrowError(
            f"cannot listen on port {port} of {address} ({cause}); choose another with --port or --host"
        ) from error


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def _metrics_folder() -> Iterator[None]:
    """Workers count into files here, so that any one of them can report for all."""
    before = os.environ.get(_METRICS_FOLDER)
    with scratch_folder() as folder:
        os.environ[_METRICS_FOLDER] = str(folder)
        try:
            yield
        finally:
            del os.environ[_METRICS_FOLDER]
            if before is not None:
                os.environ[_METRICS_FOLDER] = before


class _Stop(BaseException):
    def __init__(self, grace: float) -> None:
        self.grace = grace


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    raise _Stop(_SECONDS_TO_FINISH[signal.Signals(number)])


@contextmanager
def _handling(handler: Callable[..., Any] | signal.Handlers, *signals: signal.Signals) -> Iterator[None]:
    former = {number: signal.signal(number, handler) for number in signals}
    try:
        yield
    finally:
        for number, earlier in former.items():
            signal.signal(number, earlier)


def _work(service: Service, listener: socket.socket, report: Connection) -> None:
    from borrow.serving.worker import work  # the supervisor does without FastAPI

    work(service, listener, report)


class _Worker:
    def __init__(self, service: Service, listener: socket.socket) -> None:
        self._report, theirs = _SPAWN.Pipe(duplex=False)
        self.process = _SPAWN.Process(target=_work, args=(service, listener, theirs))
        # Inherited, so that Ctrl-C during its imports prints no traceback.
        with _handling(signal.SIG_IGN, signal.SIGINT), theirs:
            self.process.start()

    def failure(self) -> str | None:
        """Wait until it is warm, or else say why it will not be."""
        with self._report:
            try:
                failure: str | None = self._report.recv()
            except EOFError:
                return (
                    "a worker ended before it was ready; if no cause is printed above, it ran out of memory"
                )
        return failure


class _WorkerPool:
    def __init__(self, service: Service, listener: socket.socket) -> None:
        self._service = service
        self._listener = listener
        self._workers: list[_Worker] = []

    def start(self, count: int) -> None:
        # The first goes alone, so that kernels are compiled once and the others find them on disk.
        if failure := self._add(1) or self._add(count - 1):
            raise BorrowError(failure)

    def keep_up(self, count: int) -> NoReturn:
        while True:
            short = len(self._workers) < count
            wait(
                [worker.process.sentinel for worker in self._workers],
                _SECONDS_BEFORE_RETRY if short else None,
            )
            for worker in [worker for worker in self._workers if not worker.process.is_alive()]:
                self._service.say(f"A worker ended with status {worker.process.exitcode}; starting another.")
                self._remove(worker)
            if failure := self._add(count - len(self._workers)):
                if not self._workers:
                    raise BorrowError(failure)
                self._service.say(f"Cannot start another worker: {failure}")

    def drain(self, grace: float) -> None:
        """Take no more requests, and give those in hand `grace` seconds to finish."""
        deadline = time.monotonic() + grace
        self._listener.close()
        for worker in self._workers:
            worker.process.terminate()
        for worker in self._workers:
            worker.process.join(max(0.0, deadline - time.monotonic()))

    def close(self) -> None:
        while self._workers:
            self._remove(self._workers[0])

    def _add(self, count: int) -> str | None:
        known = len(self._workers)
        self._workers.extend(_Worker(self._service, self._listener) for _ in range(count))
        failure = None
        for worker in self._workers[known:]:
            if reason := worker.failure():
                failure = reason
                self._remove(worker)
        return failure

    def _remove(self, worker: _Worker) -> None:
        worker.process.kill()
        worker.process.join()
        mark_process_dead(worker.process.pid)  # type: ignore[no-untyped-call]
        self._workers.remove(worker)
