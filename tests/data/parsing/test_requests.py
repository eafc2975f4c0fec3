import numpy as np
import pandas as pd
import polars as pl
import pytest

from borrow.data.parsing.requests import read_ids, read_pairs
from borrow.errors import DataError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("007\n7\n", ["007", "7"]),
        ("tea", ["tea"]),
        ("book\nitem\n", ["book", "item"]),
        ("green tea\n\nblack tea\ngreen tea\n", ["green tea", "black tea"]),
        ('"salt, coarse"\ntea\n', ["salt, coarse", "tea"]),
        ("#1\n#2\nx\n", ["#1", "#2", "x"]),
        ("a|b\nc\nd\n", ["a|b", "c", "d"]),
        ("Item ID\n007\n", ["007"]),
        ("Artikel\n007\n", ["007"]),
        ("id\n12.0\n", ["12"]),
        ("user,sku,rank\nann,tea,1\n", ["tea"]),
        ("Out of stock\n\nsku\n007\n", ["007"]),
        ("item\n", []),
        ("", []),
    ],
)
def test_ids_in_a_file(tmp_path, text, expected):
    (tmp_path / "ids.csv").write_text(text)
    assert read_ids(tmp_path / "ids.csv", "item", {"item": "Artikel", "user": "1"}).to_list() == expected


@pytest.mark.parametrize(
    "ids",
    [
        [3, 1],
        (3.0, 1.0),
        iter([np.int32(3), 1]),
        np.array([3, 1]),
        pd.Series([3, 1]),
        pd.Index([3, 1]),
        pl.Series([3, 1]),
        pl.DataFrame({"anything": [3, 1]}),
        pd.DataFrame({"customer": [3, 1, 3], "age": 30}),
    ],
)
def test_ids_in_memory_keep_their_order_and_type(ids):
    assert read_ids(ids, "user").equals(pl.Series("user", [3, 1]), check_dtypes=True, check_names=True)


def test_ids_of_mixed_types_are_spelled():
    assert read_ids([7, "x", 2**70], "user").to_list() == ["7", "x", str(2**70)]


def test_a_table_without_the_role():
    with pytest.raises(DataError, match="no user column"):
        read_ids(pl.DataFrame({"a": [1], "b": [2]}), "user")


def test_pairs_keep_every_row_in_order():
    pairs = pl.DataFrame({"Kunde": pl.Series([5, None, 5], dtype=pl.Int16), "item": ["b", "a", "b"]})
    asked = pairs.with_columns(date=pl.Series(["1970-01-02", None, "1970-01-01"]), domain=pl.lit("Books"))
    found = read_pairs(asked, {"user": "Kunde", "item": "Artikel", "timestamp": "Zeit", "rating": "Note"})
    assert found.rows() == [(5, "b", 86_400, "books"), (None, "a", None, "books"), (5, "b", 0, "books")]
    assert found.schema == {"user": pl.Int16, "item": pl.String, "time": pl.Int64, "domain": pl.String}


@pytest.mark.parametrize("text", ["1,2\n3,4\n", "item,user\n2,1\n4,3\n"])
def test_positions_from_the_fit_apply_only_without_a_header(tmp_path, text):
    (tmp_path / "pairs.csv").write_text(text)
    found = read_pairs(tmp_path / "pairs.csv", {"user": "1", "item": "2", "timestamp": "4"})
    assert found.rows() == [("1", "2"), ("3", "4")]
