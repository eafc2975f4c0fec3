"""Small data sets whose right answers are known."""

import numpy as np
import polars as pl

from borrow import Dataset

GROUPS = 6


def group_of(ids):
    """Users and items are named `u7` and `i7`. People take items of their own group."""
    return ids.str.slice(1).cast(pl.Int64) % GROUPS


def share_in_own_group(lists):
    return (group_of(lists["user"]) == group_of(lists["item"])).mean()


def tastes(per_user, users=300, items=120, loyalty=1.0, seed=0, prefix="i"):
    """`per_user` rows for each user: in their own group with chance `loyalty`, and else anywhere."""
    random = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), per_user)
    group = np.where(
        random.random(len(user)) < loyalty, user % GROUPS, random.integers(GROUPS, size=len(user))
    )
    item = group + GROUPS * random.integers(items // GROUPS, size=len(user))
    rows = pl.DataFrame({"user": user, "item": item}).unique(maintain_order=True)
    return rows.select(user=pl.format("u{}", "user"), item=pl.format(prefix + "{}", "item"))


def log_of(**behaviours):
    return pl.concat(rows.with_columns(behaviour=pl.lit(name)) for name, rows in behaviours.items())


def shop_of(**behaviours):
    return Dataset.from_log(log_of(**behaviours), target="purchase")


def starred(rows, seed=0):
    """High ratings within a user's group, and low ones outside it."""
    own = (group_of(rows["user"]) == group_of(rows["item"])).to_numpy()
    noise = np.random.default_rng(seed).integers(2, size=len(rows))
    return rows.with_columns(rating=np.where(own, 4, 1) + noise)


def lists_by_user(lists):
    return {user: rows["item"].to_list() for (user,), rows in lists.group_by("user")}
