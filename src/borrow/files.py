"""Writing a file so that it is either whole or not there, and leaving no scratch files behind."""

import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from borrow.errors import BorrowError

PathLike = str | os.PathLike[str]

_PREFIX, _SUFFIX = ".borrow-", ".part"
_LOCK = ".lock"

_in_use: set[Path] = set()
_changing = threading.RLock()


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
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a path, in a scratch folder, that takes the place of `path` only if the block finishes."""
    check_writable(path)
    final = Path(os.path.realpath(path))
    with _failure_reported(path), scratch_folder(final.parent) as folder:
        draft = folder / f"draft{final.suffix}"
        draft.touch()
        as_new = draft.stat()  # the umask and the folder have had their say
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        _give_access(draft, final.stat() if final.exists() else as_new)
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
def locked(path: PathLike) -> Iterator[None]:
    """Wait for, and keep out, others who load, change and replace this file. Readers need no lock."""
    path = Path(path)
    while path.is_file() and os.access(path, os.R_OK):
        with path.open("rb+" if os.access(path, os.W_OK) else "rb") as file:
            _take(file, wait=True)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # or it was replaced meanwhile
                yield
                return
    yield


def abandon_writes() -> None:
    """For a process about to end: remove its scratch folders, and let no other thread finish a file."""
    _changing.acquire()
    for folder in list(_in_use):
        shutil.rmtree(folder, ignore_errors=True)


def _sweep(parent: Path) -> None:
    """Remove the folders of dead processes: their locks were taken once, and are free now."""
    for folder in parent.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError), (folder / _LOCK).open("rb+") as lock:
            if os.fstat(lock.fileno()).st_size and _take(lock):
                shutil.rmtree(folder)


def _take(lock: IO[bytes], wait: bool = False) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        return False
    return True


def _give_access(draft: Path, like: os.stat_result) -> None:
    mode = like.st_mode & 0o777
    if sys.platform != "win32":
        for owner, group in ((-1, like.st_gid), (like.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
        if draft.stat().st_gid != like.st_gid:  # another group gets no more than everyone had
            mode &= ~0o070 | mode << 3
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
