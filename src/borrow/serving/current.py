"""The model in service, which follows its file."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from borrow._utils.files import locked
from borrow.errors import BorrowError
from borrow.recommender import Recommender, Update
from borrow.serving.metrics import Metrics
from borrow.serving.service import Service

_POLL_SECONDS = 0.2
_COMPARED_USERS = 100


class NotSavedError(BorrowError):
    """An update was sound, but the file cannot take it now."""


@contextmanager
def _as_not_saved() -> Iterator[None]:
    try:
        yield
    except BorrowError as error:
        raise NotSavedError(
            f"the update was not saved ({str(error).partition('; ')[0]}); send it again"
        ) from error


class Stamp(NamedTuple):
    """Tells one version of a file from another, even if a copy kept the time of writing."""

    inode: int = 0
    size: int = 0
    written: int = 0
    changed: int = 0

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        try:
            status = path.stat()
        except OSError:
            return cls()
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class Current:
    """A request reads `model` once and keeps it, so a reload never changes the model under it."""

    model: Recommender
    saved: datetime
    """When `model` was written to the file."""
    stale = False
    """Whether the file has since become one that cannot be loaded."""
    changes: dict[str, Any] | None = None
    """From the model before this one, if there was one."""

    def __init__(self, service: Service, metrics: Metrics) -> None:
        self._service = service
        self._metrics = metrics
        self._loading = threading.RLock()
        self._tried = Stamp.of(service.path)
        self._load()
        metrics.workers.set(1)

    @contextmanager
    def following(self) -> Iterator[None]:
        """Reload in the background while the block runs."""
        done = threading.Event()
        threading.Thread(target=self._follow, args=(done,), name="borrow-reload", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def update(self, changes: dict[str, Any], deadline: float) -> Update:
        """Change the model that the file holds now, save it for every worker, and serve it here at once."""

        def waiting() -> None:
            if time.monotonic() > deadline:
                raise BorrowError("a fit or another update is writing the model file")

        with ExitStack() as turn:
            with _as_not_saved():
                turn.enter_context(locked(self._service.path, waiting))
            turn.enter_context(self._loading)
            self._reload()
            if self.stale:
                raise NotSavedError(
                    "the model file cannot be loaded, so nothing was changed; restore it first"
                )
            updated = self.model.requests.update(**changes)
            assert updated.last_update is not None
            if updated.last_update.changed:
                with _as_not_saved():
                    updated.save(self._service.path)
                self._reload()
        return updated.last_update

    def _follow(self, done: threading.Event) -> None:
        earlier = self._tried
        while not done.wait(_POLL_SECONDS):
            now = Stamp.of(self._service.path)
            if now == earlier != self._tried:  # a file that is still growing is being copied into place
                self._reload()
            earlier = now

    def _reload(self) -> None:
        with self._loading:
            if (now := Stamp.of(self._service.path)) == self._tried:
                return
            self._tried = now
            try:
                self._load(self.model)
            except BaseException as error:  # even after a panic in Polars, the old model still works
                self.stale = True
                self._metrics.failed_reloads.inc()
                self._service.say(f"Keeping the model in service: {str(error) or repr(error)}")
            else:
                self.stale = False
                self._metrics.reloads.inc()
                self._service.say(f"Reloaded {self._service.path}.")
                for problem in self.changes["problems"] if self.changes else ():
                    self._service.say(f"Warning: against the model before, {problem}.")
            self._metrics.stale.set(self.stale)

    def _load(self, before: Recommender | None = None) -> None:
        model = self._service.load(self._service.path)
        model.requests.warm()
        if before is not None:
            from borrow.evaluation.changes import compare  # not on the way to the first answer

            self.changes = compare(before, model, sample=_COMPARED_USERS, threads=1).result
        self.model, self.saved = model, datetime.fromtimestamp(self._tried.written / 1e9, UTC)
        self._metrics.saved.set(self.saved.timestamp())
        self._metrics.refit_due.set(bool(model.refit_due))
