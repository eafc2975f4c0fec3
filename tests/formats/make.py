"""Save a small model of each kind in the current format, with its answers. Existing files are kept.

PYTHONPATH=tests python tests/formats/make.py [MODEL]...
"""

import sys
from pathlib import Path

import planted_reviews
import polars as pl

import borrow
from borrow.datasets.shop import generate_shop
from borrow.models.registry import model_names
from borrow.storage import FORMAT

FOLDER = Path(__file__).parent
OF_RATED_DOMAINS = {name: {} for name in ("dml", "dml-a", "cmf", "emcdr")}
OF_RATED_DOMAINS |= dict.fromkeys(("anr", "catn", "acn"), planted_reviews.SMALL) | {"rdfm": {"word_size": 8}}


def answers(model):
    """Some lists and some predictions, as far as the model gives them."""
    users, items = model.data.ids.users.ids[:6], model.data.ids.items.ids[:6]
    found = []
    if "rank" in model.fitting.tasks:
        found += [model.recommend(users, k=3, exclude=rule) for rule in ("target", "all", "none")]
    if "rate" in model.fitting.tasks:
        found.append(model.predict(pl.DataFrame({"user": users, "item": items})))
    return pl.concat(found, how="diagonal").select("user", "item", pl.selectors.float())


def every_kind_of_signal():
    shop = generate_shop(users=60, items=24, days=60)
    stars = shop.events.filter(behaviour="cart").drop_nulls("user").select("user", "item", "timestamp")
    friends = stars.select(pl.col("user").unique().sort()).with_columns(neighbour=pl.col("user").reverse())
    return borrow.Dataset(
        borrow.Ratings(
            stars.with_columns(rating=pl.int_range(pl.len()) % 2 + stars["item"].rank("dense") % 4 + 1)
        ),
        views=borrow.Events(shop.events.filter(behaviour="view").drop("behaviour")[::4]),
        thumbs=borrow.Ratings(shop.reviews.with_columns(rating=(pl.col("rating") > 3).cast(pl.Int8))),
        books=borrow.Events(shop.books.head(40), domain="books"),
        items=borrow.ItemAttributes(
            shop.items.select("item", "title", "price", tags=pl.format("{}|{}", "department", "style"))
        ),
        friends=borrow.UserLinks(friends),
    )


if __name__ == "__main__":
    (FOLDER / str(FORMAT)).mkdir(exist_ok=True)
    for name in sys.argv[1:] or model_names():
        if not (path := FOLDER / str(FORMAT) / f"{name}.borrow").exists():
            reviews = planted_reviews.dataset(planted_reviews.reviews(users=20, items=9))
            data = reviews if name in OF_RATED_DOMAINS else every_kind_of_signal()
            model = borrow.fit(data, name, **OF_RATED_DOMAINS.get(name, {}))
            model.save(path)
            answers(model).write_csv(path.with_suffix(".csv"))
