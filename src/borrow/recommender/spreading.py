"""Cutting a call into batches, and running them on threads."""

from collections.abc import Callable, Iterator, Sequence

from borrow._utils.execution import Result, Task, blas_threads, blocks, local_executor, thread_count

_LISTS_AT_ONCE = 1_024
_PLACES_AT_ONCE = 1 << 18


def list_blocks(n_lists: int, k: int) -> list[slice]:
    """At least one, so that even no users give a frame with the right columns."""
    return blocks(n_lists, min(_LISTS_AT_ONCE, _PLACES_AT_ONCE // k + 1)) or [slice(0, 0)]


def spread(work: Callable[[Task], Result], batches: Sequence[Task], threads: int | None) -> Iterator[Result]:
    threads = thread_count(threads)
    if len(batches) <= 1:  # a request should not pay for a pool
        yield from map(work, batches)
        return
    with blas_threads(1), local_executor(threads) as executor:
        yield from executor.map(work, batches)
