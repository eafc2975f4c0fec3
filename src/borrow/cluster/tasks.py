"""Independent tasks on a cluster. Dask repeats those that a lost worker had."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker

from borrow._utils.execution import Result, Task, blas_threads
from borrow.errors import ClusterError


def spread(
    client: Client, work: Callable[[Task], Result], tasks: Iterable[Task], ahead: int
) -> Iterator[Result]:
    """`work(task)` for each task, in order. `work` and its data reach each worker once."""

    def submit(function: Callable[..., Any], *arguments: object) -> Future:
        return client.submit(function, *arguments, key=f"borrow-{uuid4().hex}")

    shared = submit(_Shared, pickle.dumps(work, pickle.HIGHEST_PROTOCOL))
    running: deque[Future] = deque()
    for task in tasks:
        running.append(submit(_Shared.run, shared, pickle.dumps(task)))
        if len(running) > ahead:
            yield _result(running.popleft())
    while running:
        yield _result(running.popleft())


def _result(future: Future) -> Any:
    try:
        return pickle.loads(future.result())
    except KilledWorker as error:
        raise ClusterError("one task ended several workers in turn; give the workers more memory") from error


class _Shared:
    """Travels as the bytes that it was made from, whatever its work has cached since."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed
        self._work = pickle.loads(packed)

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return _Shared, (self._packed,)

    def run(self, task: bytes) -> bytes:
        with blas_threads(1):
            return pickle.dumps(self._work(pickle.loads(task)), pickle.HIGHEST_PROTOCOL)
