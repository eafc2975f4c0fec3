"""A shop log of any size, as Parquet files that each hold whole users.

    python benchmarks/generated_events.py FOLDER EVENTS USERS ITEMS [FILES]

Items lie on shelves of about a hundred, and both shelves and places on them are taken by a power law.
A user has three favourite shelves and a log-normal level of activity. A visit stays mostly on one shelf; some
of its views go on to the cart, and some of those are bought, at once or days later. FOLDER/log holds 180
days, and FOLDER/future.parquet the purchases of the next 14.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

START, DAY, DAYS, FUTURE_DAYS = 1_700_000_000, 86_400, 180, 14
SHELF, VIEWS_A_VISIT, CARTED, BOUGHT = 100, 5, 0.15, 0.55
BEHAVIOURS = pl.Series("behaviour", ["view", "cart", "purchase"], pl.Categorical)


def power_law(random, count, size, offset):
    """Ranks whose chance is in proportion to 1 / (rank + offset)."""
    ranks = offset * ((count + offset) / offset) ** random.random(size) - offset
    return np.minimum(ranks.astype(np.int64), count - 1)


def some_users(first, n_users, events_each, n_items):
    random, n_shelves = np.random.default_rng(first), max(n_items // SHELF, 1)
    visits_each = events_each * (1 + FUTURE_DAYS / DAYS) / VIEWS_A_VISIT / (1 + CARTED * (1 + BOUGHT))
    activity = random.lognormal(-0.5, 1, n_users) * max(visits_each - 1, 0)
    visitor = np.repeat(np.arange(n_users), 1 + random.poisson(activity))
    favourites = power_law(random, n_shelves, (n_users, 3), 1 + n_shelves / 100)
    shelf = favourites[visitor, random.integers(3, size=len(visitor))]
    begins = START + random.integers((DAYS + FUTURE_DAYS) * DAY, size=len(visitor))

    visit = np.repeat(np.arange(len(visitor)), random.geometric(1 / VIEWS_A_VISIT, len(visitor)))
    step = np.arange(len(visit)) - np.searchsorted(visit, visit)
    strays = random.random(len(visit)) < 0.2
    shelf = np.where(strays, power_law(random, n_shelves, len(visit), 1 + n_shelves / 100), shelf[visit])
    item = shelf * SHELF + power_law(random, min(SHELF, n_items), len(visit), 2)
    time = begins[visit] + 40 * step + random.integers(20, size=len(visit))

    carted = np.flatnonzero(random.random(len(visit)) < CARTED)
    bought = carted[random.random(len(carted)) < BOUGHT]
    delay = np.where(random.random(len(bought)) < 0.7, 300, random.exponential(10 * DAY, len(bought)))
    rows = np.concatenate([np.arange(len(visit)), carted, bought])
    return pl.DataFrame(
        {
            "user": first + visitor[visit[rows]],
            "item": item[rows],
            "behaviour": BEHAVIOURS.gather(np.repeat([0, 1, 2], [len(visit), len(carted), len(bought)])),
            "timestamp": np.concatenate([time, time[carted] + 10, time[bought] + delay.astype(np.int64)]),
        }
    ).sort("timestamp")


def generate(folder, n_events, n_users, n_items, n_files=20):
    """Write the files, unless they are there, and return the folder."""
    folder, end = Path(folder), START + DAYS * DAY
    if not (folder / "future.parquet").exists():
        (folder / "log").mkdir(parents=True, exist_ok=True)
        bounds, futures = np.linspace(0, n_users, n_files + 1).astype(int), []
        for number, (first, count) in enumerate(zip(bounds, np.diff(bounds), strict=False)):
            rows = some_users(int(first), int(count), n_events / n_users, n_items)
            past = rows.filter(pl.col("timestamp") < end)
            past.write_parquet(folder / "log" / f"part-{number:03}.parquet", compression="lz4")
            coming = pl.col("timestamp").is_between(end, end + FUTURE_DAYS * DAY)
            later = rows.filter(coming, behaviour="purchase").join(past, on="user", how="semi")
            futures.append(later.select("user", "item").unique())
        pl.concat(futures).write_parquet(folder / "future.parquet")
    return folder


if __name__ == "__main__":
    generate(sys.argv[1], *(int(float(number)) for number in sys.argv[2:]))
