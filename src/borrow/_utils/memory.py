"""How much more memory this process can have, so that work which cannot fit is refused before it starts."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from borrow.errors import SettingError, TooLargeError

OVERRIDE = "BORROW_MEMORY_GIB"

_GIB = 1 << 30
_NOT_WORTH_ASKING = 16 << 20
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
"""For cgroups v2 and v1, by controller: the limit, the use, and the prefix of names in `memory.stat`."""


def require_memory(needed: float, work: str, way_out: str) -> None:
    """Refuse `work` if it needs more bytes, on top of those in use, than the process can have."""
    if needed <= _NOT_WORTH_ASKING:
        return
    free, limit = available_memory()
    if needed > free:
        raise TooLargeError(
            f"{work} needs about {in_words(needed)} more memory, and {limit} leaves {in_words(free)}; "
            f"{way_out} (or set {OVERRIDE}=inf to try anyway)"
        )


def available_memory(root: Path = Path("/")) -> tuple[float, str]:
    """The bytes left under the tightest limit, and that limit's name."""
    if stated := os.environ.get(OVERRIDE):
        if not re.fullmatch(r"[0-9]*\.?[0-9]+|inf", stated):
            raise SettingError(f"{OVERRIDE} is {stated!r}; give a number of GiB, such as 16")
        return float(stated) * _GIB, OVERRIDE
    machine = _figures(root / "proc/meminfo")
    swap = machine.get("SwapFree", 0)
    rooms = [
        (machine.get("MemAvailable", _installed()) + swap, "this machine"),
        *((room, "the container's limit") for room in _cgroup_room(root, swap)),
        *_ulimit_room(root),
    ]
    free, limit = min(rooms)
    return max(free, 0), limit


def in_words(size: float) -> str:
    return f"{size / _GIB:,.1f} GiB" if size >= _GIB else f"{size / 2**20:,.0f} MiB"


def _installed() -> float:
    return math.inf if sys.platform == "win32" else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _cgroup_room(root: Path, swap: int) -> Iterator[float]:
    """What the process's group, and each group above it, has left. Cached files give way when asked."""
    for controller, group in re.findall(r"(?m)^\d+:(memory|):/(.*)$", _text(root / "proc/self/cgroup")):
        limit_file, use_file, prefix = _CGROUP_FILES[controller]
        for ancestor in (Path(group), *Path(group).parents):
            folder = root / "sys/fs/cgroup" / controller / ancestor
            if (limit := _number(folder / limit_file)) is not None:
                held = _figures(folder / "memory.stat")
                cached = held.get(f"{prefix}inactive_file", 0) + held.get(f"{prefix}active_file", 0)
                may_swap = _number(folder / "memory.swap.max")
                in_use = (_number(folder / use_file) or 0) - cached
                yield limit - in_use + (swap if may_swap is None else min(swap, may_swap))


def _ulimit_room(root: Path) -> Iterator[tuple[float, str]]:
    if sys.platform == "win32":
        return
    import resource

    held = _figures(root / "proc/self/status")
    for kind, counted, option in (
        (resource.RLIMIT_AS, "VmSize", "-v"),
        (resource.RLIMIT_DATA, "VmData", "-d"),
    ):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit - held.get(counted, 0), f"`ulimit {option}`"


def _figures(path: Path) -> dict[str, int]:
    """The bytes in a kernel file of `name value` lines."""
    lines = re.findall(r"(?m)^(\w+):?\s+(\d+)( kB)?$", _text(path))
    return {name: int(value) * (1024 if in_kib else 1) for name, value, in_kib in lines}


def _number(path: Path) -> int | None:
    return int(text) if (text := _text(path).strip()).isdecimal() else None


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
