"""Nothing of a forgotten user stays in the file, whatever the model."""

import io

import numpy as np
import polars as pl
import pytest
from formats.make import FOLDER
from planted import starred, tastes
from polars.testing import assert_frame_equal

import borrow
from borrow.storage import open_model_file


def text_in(path):
    """The file's bytes, and those of each compressed table in it."""
    with open_model_file(path) as file:
        blobs = [array.tobytes() for array in file.arrays.values() if array.dtype == np.uint8]
    tables = [pl.read_parquet(io.BytesIO(blob)) for blob in blobs if blob.startswith(b"PAR1")]
    return path.read_bytes() + "".join(table.write_ndjson() for table in tables).encode()


@pytest.mark.parametrize("name", ["auto", "biases", "bpr", "ccf"])
def test_no_id_row_attribute_or_review_word_is_left(name, tmp_path):
    rows = starred(tastes(6, users=60, items=24, loyalty=0.6))
    rows = rows.with_columns(
        pl.col("user").replace("u1", "leaver"),
        text=pl.when(user="u1").then(pl.lit("xylophonic fine")).otherwise(pl.format("fine {}", "item")),
    )
    people = rows.select(pl.col("user").unique().sort()).with_columns(
        town=pl.when(user="leaver").then(pl.lit("Zanzibar")).otherwise(pl.lit("Leeds"))
    )
    data = borrow.Dataset.from_log(rows, people=borrow.UserAttributes(people))
    borrow.fit(data, name, effort="quick", threads=1).save(path := tmp_path / "model")
    traces = (b"leaver", b"xylophonic", b"zanzibar")
    assert all(trace in text_in(path).lower() for trace in traces)
    borrow.load(path).update(forget="leaver", threads=1).save(path)
    assert [trace for trace in traces if trace in text_in(path).lower()] == []
    assert len(borrow.load(path).data.signals.target) == len(rows.filter(pl.col("user") != "leaver"))


def test_a_model_that_cannot_be_updated_becomes_the_fit_without_the_user():
    rows = tastes(6, users=60, items=24)
    whole, without = (
        borrow.fit(borrow.Dataset.from_log(kept), "bpr", threads=1)
        for kept in (rows, rows.filter(pl.col("user") != "u1"))
    )
    assert_frame_equal(whole.update(forget="u1", threads=1).recommend(), without.recommend())


@pytest.mark.parametrize("name", ["ease", "nccf", "rotor", "cmf"])
def test_a_released_file_can_forget(name):
    model = borrow.load(FOLDER / f"2/{name}.borrow")
    user = model.data.ids.users.ids[0]
    assert user not in model.update(forget=user, threads=1).data.ids.users.ids
