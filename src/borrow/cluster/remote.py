"""`Shards` whose values live in Dask's worker processes.

Values change in place, so Dask must neither move nor remake them: each stays in its worker's own store, and
its steps are pinned there. Arguments and results go as pickles, which Dask then has no reason to search.
"""

import asyncio
import pickle
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker

from borrow._utils.execution import Executor, blas_threads, local_executor
from borrow._utils.shards import Each, Part, Result, Shards, Task, Value

_EXECUTOR = 0
_SECONDS_BETWEEN_CHECKS = 0.5


class WorkerLostError(Exception):
    """A worker went away, and its shard with it."""


@contextmanager
def on_workers(client: Client, threads: dict[str, int]) -> Iterator[Shards[Executor]]:
    """A shard on each of the workers, whose value is an executor with that many threads."""
    session = _Session(client, list(threads))
    try:
        session.results(
            [session.submit(at, _open, session.name, count) for at, count in enumerate(threads.values())]
        )
        yield _Remote(session, _EXECUTOR)
    finally:
        with suppress(OSError):
            client.run(_close, session.name, on_error="ignore")


@dataclass(eq=False)
class _Session:
    client: Client
    workers: list[str]
    name: str = field(default_factory=lambda: uuid4().hex)
    keys: Iterator[int] = field(default_factory=lambda: count(_EXECUTOR + 1))
    unused: deque[int] = field(default_factory=deque)
    """Values that nothing refers to any more. Workers drop them before their next step."""

    def submit(self, shard: int, work: Callable[..., Any], *arguments: object) -> Future:
        key = f"borrow-{uuid4().hex}"
        return self.client.submit(work, *arguments, key=key, workers=[self.workers[shard]])

    def step(self, call: Sequence[Any], named: dict[str, Any], keep_as: int | None = None) -> list[Future]:
        unused = [self.unused.popleft() for _ in range(len(self.unused))]

        def packed(shard: int) -> bytes:
            own = [_on(shard, entry) for entry in call], {name: _on(shard, named[name]) for name in named}
            return _packed((*own, keep_as, unused))

        return [self.submit(shard, _step, self.name, packed(shard)) for shard in range(len(self.workers))]

    def results(self, futures: Iterable[Future]) -> list[Any]:
        futures = list(futures)
        # A task that is pinned to a dead worker would wait for ever, even after it has finished once.
        gathering = asyncio.run_coroutine_threadsafe(self._gather(futures), self.client.loop.asyncio_loop)
        try:
            while not wait([gathering], _SECONDS_BETWEEN_CHECKS).done:
                if not self.client.nthreads().keys() >= set(self.workers):
                    raise WorkerLostError
            return [pickle.loads(result) for result in gathering.result()]
        except KilledWorker as error:
            raise WorkerLostError from error
        finally:
            gathering.cancel()

    async def _gather(self, futures: list[Future]) -> Any:
        return await self.client.gather(futures, direct=False, asynchronous=True)


@dataclass(frozen=True)
class _Stored:
    key: int


class _Remote(Shards[Value]):
    def __init__(self, session: _Session, key: int) -> None:
        self._session, self.key = session, key
        weakref.finalize(self, session.unused.append, key)

    def __len__(self) -> int:
        return len(self._session.workers)

    def map(self, step: Callable[..., Result], *arguments: Any, **named: Any) -> list[Result]:
        return self._session.results(self._session.step([step, self, *arguments], named))

    def derive(self, step: Callable[..., Result], *arguments: Any, **named: Any) -> "_Remote[Result]":
        derived = _Remote[Result](self._session, next(self._session.keys))
        self._session.results(self._session.step([step, self, *arguments], named, derived.key))
        return derived

    def merge(
        self,
        step: Callable[[Value, Task], Part],
        combine: Callable[[Value, list[Part]], Result],
        tasks: Iterable[Task],
    ) -> list[Result]:
        session, merged = self._session, []
        running: deque[Future] = deque()
        for number, task in enumerate(tasks):
            parts = session.step([step, self, task], {})
            how = _packed((combine, self.key))
            running.append(session.submit(number % len(self), _combine, session.name, how, *parts))
            if len(running) > len(self):  # parts are large, so only a few exist at once
                merged += session.results([running.popleft()])
        return merged + session.results(running)


def _on(shard: int, argument: Any) -> Any:
    if isinstance(argument, _Remote):
        return _Stored(argument.key)
    return argument.values[shard] if isinstance(argument, Each) else argument


def _packed(value: object) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


# The rest runs on the workers.

_stores: dict[str, tuple[dict[int, Any], ExitStack]] = {}


def _open(session: str, threads: int) -> bytes:
    stack = ExitStack()
    stack.enter_context(blas_threads(1))
    _stores[session] = {_EXECUTOR: stack.enter_context(local_executor(threads))}, stack
    return _packed(None)


def _close(session: str) -> None:
    if session in _stores:
        _stores.pop(session)[1].close()


def _values(session: str) -> dict[int, Any]:
    if session not in _stores:  # a new process has taken the address
        raise WorkerLostError
    return _stores[session][0]


def _step(session: str, call: bytes) -> bytes:
    values = _values(session)
    (step, *arguments), named, keep_as, unused = pickle.loads(call)
    for key in unused:
        values.pop(key, None)

    def own(argument: Any) -> Any:
        return values[argument.key] if isinstance(argument, _Stored) else argument

    result = step(*map(own, arguments), **{name: own(entry) for name, entry in named.items()})
    if keep_as is not None:
        values[keep_as], result = result, None
    return _packed(result)


def _combine(session: str, how: bytes, *parts: bytes) -> bytes:
    combine, key = pickle.loads(how)
    return _packed(combine(_values(session)[key], [pickle.loads(part) for part in parts]))
