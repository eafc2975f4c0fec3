"""Where borrow keeps what it can make or fetch again."""

import os
from pathlib import Path

from borrow._utils.files import PathLike


def cache_folder(given: PathLike | None = None) -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "borrow")
    return Path(os.path.expanduser(given or os.environ.get("BORROW_CACHE") or usual))  # noqa: PTH111
