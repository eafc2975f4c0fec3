"""Forgetting a user takes their words out of the model file."""

import io

import polars as pl
from planted_ratings import World

import borrow
from borrow.storage import open_model_file


def stored_text(path):
    with open_model_file(path) as file:
        parcels = [array.tobytes() for array in file.arrays.values()]
        tables = [pl.read_parquet(io.BytesIO(parcel)) for parcel in parcels if parcel.startswith(b"PAR1")]
        return str([file.outlines, *(table.rows() for table in tables)])


def test_words_that_only_forgotten_users_wrote_leave_the_file(tmp_path):
    world, theirs = World(users=60, items=30), pl.col("user") < 2
    stars = world.stars(600)
    stars = stars.with_columns(kind=world.item_kind[stars["item"]]).select(
        "user",
        "item",
        "rating",
        text=pl.format("kind{} {}", "kind", pl.when(theirs).then(pl.lit("zanzibar"))),
    )
    stars = stars.with_columns(pl.col("text").fill_null(pl.format("common{}", pl.col("item") % 3)))
    people = world.table("user").with_columns(town=pl.when(theirs).then(pl.lit("Quimper")).otherwise("group"))
    data = borrow.Dataset(borrow.Ratings(stars), people=borrow.UserAttributes(people))
    model, pairs = borrow.fit(data, effort="quick", threads=1), stars.filter(~theirs).select("user", "item")

    model.update(forget=[0]).save(tmp_path / "one")
    assert all(word in stored_text(tmp_path / "one") for word in ("zanzibar", "Quimper"))
    borrow.load(tmp_path / "one").update(forget=[1]).save(tmp_path / "both")
    assert not any(word in stored_text(tmp_path / "both") for word in ("zanzibar", "Quimper"))
    after = borrow.load(tmp_path / "both")
    assert (after.predict(pairs)["prediction"] - model.predict(pairs)["prediction"]).abs().mean() < 0.1
    assert len(after.recommend([5], k=3)) == 3
