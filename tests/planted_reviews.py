"""Reviews in several domains whose words give away what their writers like, and what their items are."""

import numpy as np
import polars as pl

import borrow

KINDS = 3
SMALL = {"length": 24, "word_size": 8, "size": 8, "aspects": 3, "learning_rate": 0.02, "epochs": 8}


def reviews(domains=("books", "films"), users=150, items=30, each=4, seed=0):
    """People add two stars for items of their own kind. A review has words of both kinds, and filler."""
    random, frames = np.random.default_rng(seed), []
    for domain in domains:
        user = np.repeat(np.arange(users), each)
        item = np.argsort(random.random((users, items)), axis=1)[:, :each].ravel()
        rating = 2 + 2 * (user % KINDS == item % KINDS) + random.integers(2, size=len(user))
        texts = [
            f"taste{writer % KINDS} genre{subject % KINDS} filler{first} filler{second}"
            for writer, subject, (first, second) in zip(
                user, item, random.integers(12, size=(len(user), 2)), strict=True
            )
        ]
        frames.append(
            pl.DataFrame({"domain": domain, "user": user, "item": item, "rating": rating, "text": texts})
        )
    return pl.concat(frames)


def dataset(rows, target="films"):
    return borrow.Dataset.from_log(rows, target=target)
