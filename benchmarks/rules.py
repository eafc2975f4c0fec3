"""What each campaign rule costs on the gift shop, in CPU time on one thread. Needs BORROW_DATA."""

from functools import partial
from time import process_time

import polars as pl
from harness import print_table, read_data

import borrow

RULES = {
    "item_where": "stock > 0",
    "not_within": "60d",
    "collapse_variants": "auto",
    "diversity": 0.3,
    "boost": {"stock > 7": 2},
    "new_slots": 1,
    "max_per_item": 500,
}


def cpu_seconds(work) -> float:
    start = process_time()
    work()
    return process_time() - start


def main() -> None:
    items = read_data("online-retail", "items").with_columns(stock=pl.int_range(pl.len()) % 10)
    table = borrow.ItemAttributes(items, rules_only=["stock"])
    model = borrow.fit(borrow.Dataset.from_log(read_data("online-retail", "interactions"), items=table))
    cases = {"None": {}, **{f"`{name}`": {name: value} for name, value in RULES.items()}, "All": RULES}
    calls = [partial(model.recommend, k=6, threads=1, **rules) for rules in cases.values()]
    filled = [len(call()) / (6 * len(model.data.ids.users)) for call in calls]
    best = [min(cpu_seconds(call) for _ in range(2)) for call in calls]
    print_table(
        ["Rules", "CPU seconds", "Ratio", "Places filled"],
        (
            [name, f"{seconds:.2f}", f"{seconds / best[0]:.2f}", f"{share:.1%}"]
            for name, seconds, share in zip(cases, best, filled, strict=True)
        ),
    )


if __name__ == "__main__":
    main()
