"""A few users' histories beside their lists. They are sampled at random and not named."""

from typing import Any

import numpy as np
import polars as pl

from borrow.arrays import NONE, Indices
from borrow.data.ids import spelling
from borrow.data.signals import Signals
from borrow.evaluation.window import Window
from borrow.recommender.lists.catalogue import item_titles

_SHOWN = 10


def draw_users(window: Window, count: int, seed: int) -> list[int]:
    """From each size of history in turn, the longest first."""
    users = window.judged("rank").select("user", "history").unique(maintain_order=True)
    shuffled = users[np.random.default_rng([seed, *b"examples"]).permutation(len(users))]
    turn = pl.int_range(pl.len()).over("history")
    return shuffled.sort(turn, -pl.col("history")).head(count)["user"].to_list()


def describe_examples(window: Window, lists: dict[int, Indices], users: list[int]) -> list[dict[str, Any]]:
    seen, titles = window.seen(), item_titles(window.data.signals)
    return [_example(window, seen, titles, user, lists[user]) for user in users]


def _example(
    window: Window, seen: Signals, titles: pl.Series | None, user: int, listed: Indices
) -> dict[str, Any]:
    own = {name: rows.of_users(np.array([user], np.int32)).pairs for name, rows in seen.interactions.items()}
    touched = {name: own[name] for name in seen.in_catalogue}
    touches = pl.concat(
        pl.DataFrame({"item": pairs.item}).with_columns(
            in_target=name == seen.target_name,
            time=np.zeros(len(pairs), np.int64) if pairs.time is None else pairs.time,
        )
        for name, pairs in touched.items()
    )
    latest_first = touches.sort("in_target", "time", descending=True, maintain_order=True)
    history = latest_first["item"].unique(maintain_order=True).to_numpy()
    taken = window.judged("rank").filter(user=user)["item"].to_numpy()

    def described(items: Indices) -> list[dict[str, Any]]:
        items = items[items != NONE][:_SHOWN]
        ids = spelling(window.data.ids.items[items])
        names = ids if titles is None else titles.gather(items).fill_null(ids)
        return [
            {
                "title": title,
                "signals": [name for name, pairs in touched.items() if item in pairs.item],
                "taken": bool(item in taken),
            }
            for item, title in zip(items, names, strict=True)
        ]

    return {
        "counts": {name: len(pairs) for name, pairs in own.items() if len(pairs)},
        "history": described(history),
        "list": described(listed),
        "missed": described(np.setdiff1d(taken, listed[:_SHOWN])),
        "taken": len(taken),
    }
