"""Writing a file: whole or not at all, one writer at a time, and no more readable than its inputs."""

import os
import shutil
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from borrow.errors import BorrowError

PathLike = str | os.PathLike[str]

_PREFIX, _SUFFIX = ".borrow-", ".part"
_LOCK = ".lock"
_SECONDS_BETWEEN_TRIES = 0.02

_in_use: set[Path] = set()
_lock_holders: dict[Path, int] = {}
"""The thread that holds each of this process's lock files."""
_changing = threading.RLock()


@dataclass(frozen=True)
class Access:
    """Who may read a file besides its owner: everyone, one group, or nobody."""

    everyone: bool = True
    group: int | None = None

    @classmethod
    def of(cls, path: PathLike) -> Self:
        status = Path(path).stat()
        if status.st_mode & 0o044 == 0o044:
            return cls()
        return cls(everyone=False, group=status.st_gid if status.st_mode & 0o040 else None)

    def __and__(self, other: "Access") -> "Access":
        """Those who may read both."""
        if self.everyone or other.everyone:
            return other if self.everyone else self
        return self if self == other else PRIVATE


PUBLIC, PRIVATE = Access(), Access(everyone=False)


def check_writable(path: PathLike) -> None:
    """Refuse a hopeless destination before the long work that would fill it."""
    path = Path(path)
    with _failure_reported(path):
        if path.is_dir():
            raise BorrowError(f"cannot write {path}: it is a folder; name a file")
        if path.exists() and not path.is_file():
            raise BorrowError(f"cannot write {path}: it is a device or a pipe; name a file")
        if not path.parent.is_dir():
            raise BorrowError(f"cannot write {path}: there is no folder {path.parent}; create it first")
        if not os.access(Path(os.path.realpath(path)).parent, os.W_OK | os.X_OK):
            raise BorrowError(f"cannot write {path}: its folder is closed to you; name another")


@contextmanager
def replacing(path: PathLike, access: Access = PUBLIC) -> Iterator[Path]:
    """Yield a path, in a scratch folder, that takes the place of `path` only if the block finishes.

    The file keeps its permissions, or if new follows the umask, but is readable only within `access`.
    """
    check_writable(path)
    final = Path(os.path.realpath(path))
    with _failure_reported(path), scratch_folder(final.parent) as folder:
        draft = folder / f"draft{final.suffix}"
        draft.touch()
        as_new = draft.stat()  # the umask and the folder have had their say
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        _give_access(draft, final.stat() if final.exists() else as_new, access)
        with _changing:
            draft.replace(final)
    _flush_folder(final.parent)


@contextmanager
def scratch_folder(parent: PathLike | None = None) -> Iterator[Path]:
    """A private folder, by default among the system's temporary files, that goes when the block ends.

    It goes on Ctrl-C too. After a kill, it goes when the next one is made beside it.
    """
    parent = Path(parent or tempfile.gettempdir())
    _sweep(parent)
    with _changing:
        folder = Path(tempfile.mkdtemp(_SUFFIX, _PREFIX, parent))
        _in_use.add(folder)
    try:
        with (folder / _LOCK).open("wb", buffering=0) as lock:
            if _take(lock):
                lock.write(b"taken")
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _in_use.discard(folder)


@contextmanager
def locked(path: PathLike, waiting: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Wait for, and keep out, the other writers of a file. A thread may nest it. Readers need no lock.

    `waiting` is called now and then while another writer has the lock, and may raise to give up.
    """
    check_writable(path)
    final = Path(os.path.realpath(path))
    # A file of its own, as the file itself may not exist yet, and Windows cannot replace one that is open.
    lock = final.with_name(f"{_PREFIX}{zlib.crc32(os.fsencode(final.name)):08x}{_LOCK}")
    if _lock_holders.get(lock) == threading.get_ident():
        yield
        return
    with _failure_reported(path):
        while (file := _acquired(lock)) is None:
            waiting()
            time.sleep(_SECONDS_BETWEEN_TRIES)
    _lock_holders[lock] = threading.get_ident()
    try:
        yield
    finally:
        del _lock_holders[lock]
        if sys.platform == "win32":  # it removes a file only when nobody has it open
            file.close()
        with file, suppress(OSError):
            lock.unlink()


def _acquired(lock: Path) -> IO[bytes] | None:
    with suppress(OSError):
        lock.touch(exist_ok=False)
        lock.chmod(0o666)  # the next writer may be another user
    file = lock.open("ab")
    if _holds(file, lock) is not False:
        return file
    file.close()
    return None


def _holds(file: IO[bytes], lock: Path) -> bool | None:
    """As `_take`, but false if the last holder has removed the lock file since it was opened."""
    try:
        return _take(file) and os.path.samestat(os.fstat(file.fileno()), lock.stat())
    except FileNotFoundError:
        return False


def abandon_writes() -> None:
    """For a process about to end: remove its scratch folders, and let no other thread finish a file."""
    _changing.acquire()
    for folder in list(_in_use):
        shutil.rmtree(folder, ignore_errors=True)
    for lock in list(_lock_holders):
        with suppress(OSError):
            lock.unlink()


def _sweep(parent: Path) -> None:
    """Remove what dead processes left: free lock files, and folders whose locks were taken and are free."""
    for path in set(parent.glob(f"{_PREFIX}*{_LOCK}")) - set(_lock_holders):
        with suppress(OSError), path.open("rb+") as lock:
            if _holds(lock, path):
                path.unlink()
    for folder in parent.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError), (folder / _LOCK).open("rb+") as lock:
            if os.fstat(lock.fileno()).st_size and _take(lock):
                shutil.rmtree(folder)


def _take(lock: IO[bytes]) -> bool | None:
    """Whether the lock was free, or `None` on a file system without locks. It lasts until the file closes."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError:
        return None
    return True


def _give_access(draft: Path, like: os.stat_result, access: Access) -> None:
    mode = like.st_mode & 0o777
    if sys.platform != "win32":
        for owner, group in ((-1, like.st_gid), (like.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
        if (group := draft.stat().st_gid) != like.st_gid:  # another group gets no more than everyone had
            mode &= ~0o070 | mode << 3
        if not access.everyone:
            mode &= 0o770 if group == access.group else 0o700
    if draft.stat().st_mode & 0o777 != mode:
        draft.chmod(mode)


def _flush_folder(folder: Path) -> None:
    """Make a rename outlast a power cut, where the system can."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


@contextmanager
def _failure_reported(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BorrowError(f"cannot write {path}: {error.strerror or error}") from error
