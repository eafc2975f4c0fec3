"""Micro-batching: concurrent requests that differ only in their user are scored together.

Most of the cost of one list is fixed, so eight at once cost about as much as three apart. There is no timer:
a batch holds the requests that arrived while the one before it ran.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from borrow.data.ids import Id
from borrow.recommender.adapters.requests import Answer

_USERS_AT_ONCE = 16
"""More saves little, and the first of a batch waits for the last."""

MakeLists = Callable[[list[Id]], Awaitable[list[Answer]]]


@dataclass
class _Batch:
    users: list[Id] = field(default_factory=list)
    started: bool = False
    lists: asyncio.Task[list[Answer]] = field(init=False)


class MicroBatcher:
    """For use on one event loop."""

    def __init__(self) -> None:
        self._latest: dict[str, _Batch] = {}

    async def list_for(self, user: Id, rules: str, make: MakeLists) -> Answer:
        """Of the calls with equal `rules`, any one's `make` may serve the others."""
        batch = self._latest.get(rules)
        if batch is None or batch.started or len(batch.users) == _USERS_AT_ONCE:
            ahead = None if batch is None else batch.lists
            batch = self._latest[rules] = _Batch()
            batch.lists = asyncio.create_task(self._run(batch, rules, make, ahead))
        place = len(batch.users)
        batch.users.append(user)
        return (await asyncio.shield(batch.lists))[place]

    async def _run(
        self, batch: _Batch, rules: str, make: MakeLists, ahead: asyncio.Task[list[Answer]] | None
    ) -> list[Answer]:
        try:
            if ahead is not None:
                await asyncio.wait([ahead])
            batch.started = True
            return await make(batch.users)
        finally:
            if self._latest.get(rules) is batch:
                del self._latest[rules]
