"""Fetching a zip archive into a cache folder that is either whole or not there."""

import os
import shutil
import zlib
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from ssl import SSLError
from typing import IO
from urllib.error import URLError
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

from borrow._utils.execution import Progress
from borrow._utils.files import scratch_folder
from borrow.errors import BorrowError, DataError, SettingError

_PATIENCE_SECONDS = 30
_BYTES_AT_ONCE = 1 << 18
_MOST_EXPANSION = 10
_BY_HAND = "download and unpack it yourself, then read that folder"


def download_zip(
    address: str,
    folder: Path,
    needed: Sequence[str],
    optional: Sequence[str],
    most_bytes: int,
    progress: Progress,
) -> None:
    """Make `folder` from the archive's files with these names, wherever in it they lie."""
    if not address.startswith(("https://", "http://")):
        raise SettingError(f"cannot download {address}; give an address that starts with https:// or http://")
    try:
        if folder.exists() and any(folder.iterdir()):
            raise DataError(
                f"{folder} is there but lacks some of its files; remove it, or name another cache"
            )
        folder.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder.parent) as scratch:
            draft = scratch / folder.name
            draft.mkdir()
            with (scratch / "archive.zip").open("wb+") as archive:
                _fetch(address, archive, most_bytes, progress)
                _unpack(address, archive, draft, needed, optional, _MOST_EXPANSION * most_bytes)
            _publish(draft, folder, needed)
    except OSError as error:
        raise BorrowError(f"cannot write {folder}: {error.strerror or error}; name another cache") from error


def _fetch(address: str, archive: IO[bytes], most_bytes: int, progress: Progress) -> None:
    try:
        with urlopen(address, timeout=_PATIENCE_SECONDS) as response:
            total = response.length or 0
            while max(total, archive.tell()) <= most_bytes and (block := response.read(_BYTES_AT_ONCE)):
                archive.write(block)
                progress("Downloading", archive.tell(), max(total, archive.tell()))
    except (URLError, HTTPException, ConnectionError, TimeoutError, SSLError) as error:
        cause = getattr(error, "reason", None) or error
        raise DataError(
            f"cannot download {address} ({cause}); check the connection, or {_BY_HAND}"
        ) from error
    if max(total, archive.tell()) > most_bytes:
        raise DataError(f"{address} is over {most_bytes >> 20} MiB, far more than expected; {_BY_HAND}")
    if archive.tell() < total:
        raise DataError(f"the download of {address} was cut short; try again")


def _unpack(
    address: str,
    archive: IO[bytes],
    draft: Path,
    needed: Sequence[str],
    optional: Sequence[str],
    most_bytes: int,
) -> None:
    """Files are written under our own names, so no path in the archive decides where anything goes."""
    try:
        with ZipFile(archive) as packed:
            members = {PurePosixPath(one.filename).name: one for one in packed.infolist() if not one.is_dir()}
            if missing := [name for name in needed if name not in members]:
                raise DataError(f"{address} holds no {missing[0]}; check the address")
            names = [name for name in (*needed, *optional) if name in members]
            # ZipFile never gives more bytes than a member declares.
            if sum(members[name].file_size for name in names) > most_bytes:
                raise DataError(f"{address} unpacks to over {most_bytes >> 20} MiB; check the address")
            for name in names:
                with packed.open(members[name]) as source, (draft / name).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
                    copy.flush()
                    os.fsync(copy.fileno())
    except (BadZipFile, EOFError, RuntimeError, zlib.error) as error:
        raise DataError(
            f"{address} is not a whole zip archive ({error}); try again, or {_BY_HAND}"
        ) from error


def _publish(draft: Path, folder: Path, needed: Sequence[str]) -> None:
    try:
        draft.replace(folder)
    except OSError:
        # Another process may have finished the same download first.
        if not all((folder / name).is_file() for name in needed):
            raise
