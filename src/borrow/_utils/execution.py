"""Where work runs, and how it reports progress.

Kernels are serial and release the GIL. Work is cut into blocks whose bounds depend on the data alone and
results come back in block order, so no result depends on the number of threads.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate
from typing import Protocol, TypeVar

from borrow.errors import SettingError

Task = TypeVar("Task")
Result = TypeVar("Result")
Other = TypeVar("Other")

Progress = Callable[[str, int, int], None]
"""Called with the name of a step, how much of it is done, and its total.

Successive steps may share one count.
"""


def no_progress(step: str, done: int, total: int) -> None:
    pass


_listener: ContextVar[Progress] = ContextVar("progress", default=no_progress)


@contextmanager
def reports_to(progress: Progress) -> Iterator[None]:
    token = _listener.set(progress)
    try:
        yield
    finally:
        _listener.reset(token)


def reported(step: str, parts: Collection[Task], size: Callable[[Task], int] = lambda _: 1) -> Iterator[Task]:
    """The parts in turn, each counting for its size once the caller has finished with it.

    It is for reading, loading and saving, which lie under too many callers to be handed a `Progress`.
    """
    starts = [0, *accumulate(map(size, parts))]
    for part, done in zip(parts, starts, strict=False):
        _listener.get()(step, done, starts[-1])
        yield part


class Executor(Protocol):
    @property
    def width(self) -> int:
        """How many tasks run at once."""

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Yield `work(task)` for each task, in order. `work` must not call the same executor."""


class Serial:
    """Runs tasks on the calling thread."""

    width = 1

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        return map(work, tasks)


class Threads:
    """Runs tasks on a pool, only a few ahead of the reader, so that results never pile up."""

    def __init__(self, pool: ThreadPoolExecutor, width: int) -> None:
        self._pool = pool
        self.width = width

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        running: deque[Future[Result]] = deque()
        for task in tasks:
            running.append(self._pool.submit(work, task))
            if len(running) > 4 * self.width:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def thread_count(threads: int | None) -> int:
    """The threads asked for, or the cores that this process may use."""
    if threads is None:
        import polars as pl

        # Unlike os.cpu_count, this respects affinity and a container's CPU quota.
        return pl.thread_pool_size()
    if threads < 1:
        raise SettingError(f"threads is {threads}; give 1 or more")
    return threads


@contextmanager
def local_executor(threads: int) -> Iterator[Executor]:
    if threads == 1:
        yield Serial()
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="borrow")
    try:
        yield Threads(pool, threads)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def blas_threads(threads: int) -> Iterator[None]:
    """Hold every BLAS library to `threads`, and restore the caller's limits afterwards."""
    import scipy.linalg  # noqa: F401  (a library that is not yet loaded cannot be limited)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(threads):
        yield


def parallel_map(
    work: Callable[[Task], Result], batches: Sequence[Task], threads: int | None
) -> Iterator[Result]:
    """`work` of each batch, in order."""
    threads = thread_count(threads)
    if len(batches) <= 1:  # a request should not pay for a pool
        yield from map(work, batches)
        return
    with blas_threads(1), local_executor(threads) as executor:
        yield from executor.map(work, batches)


def both(first: Callable[[], Result], second: Callable[[], Other], at_once: bool) -> tuple[Result, Other]:
    """For steps with long serial parts. Each may still map over an executor."""
    if not at_once:
        return first(), second()
    with ThreadPoolExecutor(1) as aside:
        running, result = aside.submit(first), second()
        return running.result(), result


def blocks(total: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
