"""What 384-wide item embeddings add to a fit, in CPU time and peak memory.

python benchmarks/embeddings.py [ITEMS]
"""

import resource
import sys
import time

import numpy as np
import polars as pl

import borrow

WIDTH, GROUPS, ROWS_A_USER = 384, 50, 20


def main(n_items):
    random = np.random.default_rng(0)
    user = np.arange(max(2 * n_items, 200_000)) // ROWS_A_USER
    item = user % GROUPS + GROUPS * (random.random(len(user)) ** 2 * (n_items // GROUPS)).astype(int)
    log = pl.DataFrame({"user": user, "item": item})
    items = pl.DataFrame({"item": np.arange(n_items)}).with_columns(
        category=pl.format("c{}", pl.col("item") % (GROUPS // 2))
    )
    borrow.fit(log.head(20_000), items=items.head(1_000), effort="quick")  # loads the kernels
    print("| Items described by | CPU seconds | Peak memory, the input included |\n|---|---|---|")
    for name in ("a category", "a category and embeddings"):
        if name != "a category":
            vectors = random.standard_normal((n_items, WIDTH), np.float32)
            vectors[np.arange(n_items), np.arange(n_items) % GROUPS] += 8
            items = items.with_columns(embedding=vectors)
        start = time.process_time()
        borrow.fit(log, items=items)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"| {name} | {time.process_time() - start:.1f} | {peak:.1f} GiB |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50_000)
