"""One user's list from a cold command, against the bare import of the libraries. Needs BORROW_DATA."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import print_table, read_data

import borrow

REPEATS = 9
BARE = "import numpy, scipy, polars, numba"


def timed(words: list[str]) -> tuple[float, float]:
    """Wall seconds and CPU seconds."""
    started = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    _, status, use = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(words)} failed")
    return time.perf_counter() - started, use.ru_utime + use.ru_stime


def main() -> None:
    log = read_data("taobao", "interactions").filter(split="train").drop("split")
    with TemporaryDirectory() as folder:
        model = Path(folder, "taobao.borrow")
        borrow.fit(borrow.Dataset.from_log(log, target="purchase")).save(model)
        command = [sys.executable, "-m", "borrow"]
        contenders = {
            f'`python -c "{BARE}"`': [sys.executable, "-c", BARE],
            "`borrow recommend MODEL --user ID`": [
                *command,
                "recommend",
                str(model),
                "--user",
                str(log["user"][0]),
            ],
            "`borrow --help`": [*command, "--help"],
        }
        # Taken in turns, so that a busy moment falls on all alike. The first turn fills the caches.
        turns = [[timed(words) for words in contenders.values()] for _ in range(REPEATS + 1)][1:]
        print(f"The model file has {model.stat().st_size / 2**20:.0f} MiB.\n")
    best = [tuple(map(min, zip(*runs, strict=True))) for runs in zip(*turns, strict=True)]
    print_table(
        ["Command", "Seconds", "Ratio", "CPU seconds", "CPU ratio"],
        (
            [name, f"{wall:.2f}", f"{wall / best[0][0]:.2f}", f"{cpu:.2f}", f"{cpu / best[0][1]:.2f}"]
            for name, (wall, cpu) in zip(contenders, best, strict=True)
        ),
    )


if __name__ == "__main__":
    main()
