"""`borrow fit` and `borrow recommend` for everyone, with default settings, on generated logs.

    python benchmarks/scale_events.py [EVENTS]...

A log has a user for every 20 events and an item for every 200. The hit rate is of the next two weeks'
purchases.
"""

import sys

import polars as pl
from harness import hit_rate, in_own_process, print_table, run_command
from shapes import generated

from borrow._utils.files import scratch_folder


def judged(lists, folder):
    return hit_rate(pl.scan_parquet(lists), pl.read_parquet(folder / "future.parquet"))


def measure(n_events):
    folder = in_own_process(generated, n_events)[0]
    with scratch_folder(folder) as out:
        model, lists = out / "model.borrow", out / "lists.parquet"
        fit = run_command("fit", folder / "log", "--target", "purchase", "-o", model)
        listing = run_command("recommend", model, "-o", lists)
        return (
            *(f"{count:,}" for count in (n_events, n_events // 20, n_events // 200)),
            *(figure for run in (fit, listing) for figure in (f"{run.seconds:.0f}", f"{run.result:.2f}")),
            f"{model.stat().st_size / 2**30:.2f}",
            f"{in_own_process(judged, lists, folder)[0]:.3f}",
        )


if __name__ == "__main__":
    print_table(
        ["Events", "Users", "Items", "Fit, s", "Peak GiB", "Lists, s", "Peak GiB", "File GiB", "HR@10"],
        (measure(int(float(size))) for size in sys.argv[1:] or ["1e7", "1e8"]),
    )
