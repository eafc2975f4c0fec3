"""Writing a file so that it is either whole or not there."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from borrow.errors import BorrowError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Refuse a hopeless destination before the long work that would fill it."""
    path = Path(path)
    if path.is_dir():
        raise BorrowError(f"cannot write {path}: it is a folder; name a file")
    if not path.parent.is_dir():
        raise BorrowError(f"cannot write {path}: there is no folder {path.parent}; create it first")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` only if the block finishes."""
    check_writable(path)
    final = Path(path).resolve()
    if final.exists() and not final.is_file():
        raise BorrowError(f"cannot write {path}: it is a device or a pipe; name a file")
    draft = final.with_name(f".{final.name}.{secrets.token_hex(4)}.part")
    try:
        # A private file stays private while and after it is replaced.
        draft.touch(0o600 if final.exists() else 0o666)
        mode = (final if final.exists() else draft).stat().st_mode & 0o777
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.chmod(mode)
        draft.replace(final)
    except OSError as error:
        raise BorrowError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)
