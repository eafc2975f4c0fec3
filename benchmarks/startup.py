"""One user's list from a cold command, against the bare import of the libraries. Needs BORROW_DATA."""

from pathlib import Path
from tempfile import TemporaryDirectory

from harness import print_table, read_data, run_python

import borrow

REPEATS = 9
BARE = "import numpy, scipy, polars, numba"


def main() -> None:
    log = read_data("taobao", "interactions").filter(split="train").drop("split")
    with TemporaryDirectory() as folder:
        model = Path(folder, "taobao.borrow")
        borrow.fit(borrow.Dataset.from_log(log, target="purchase")).save(model)
        command = ["-m", "borrow"]
        contenders = {
            f'`python -c "{BARE}"`': ["-c", BARE],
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
        turns = [[run_python(*words)[:2] for words in contenders.values()] for _ in range(REPEATS + 1)][1:]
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
