"""`--where` and `--item-where` mean what was typed, or are refused with the cause."""

from datetime import date

import polars as pl
import pytest

import borrow

TABLE = pl.DataFrame(
    {
        "item": list("abcd"),
        "price": [1.5, 20, 3, None],
        "stock": [0, 5, 7, 1],
        "launched": [date(1996, 5, 1), date(1997, 6, 1), date(2025, 2, 1), None],
        "genres": ["Comedy", "Drama|Comedy", "Drama", None],
        "code": ["007", "12", "it's", "2024-01-01"],
        "sale": [True, False, None, True],
    }
)
LOG = TABLE.with_columns(
    user=pl.Series(["bot", "ann", "ann", "bo"]),
    action=pl.lit("Buy"),
    timestamp=pl.Series([0, 3600, 7200, 86_400]) + 1_709_596_800,
)


def in_log(condition):
    return "".join(borrow.Dataset.from_log(LOG, where=condition).ids.items.ids.sort())


@pytest.fixture(scope="module", params=["where", "item_where"])
def meeting(request):
    if request.param == "where":
        return in_log
    model = borrow.fit(borrow.Dataset.from_log(LOG, items=borrow.ItemAttributes(TABLE)), "popular")
    return lambda condition: "".join(model.recommend(anonymous=True, item_where=condition)["item"].sort())


MEANT = {
    "launched > 2025-01-01": "c",
    "'1997-06-01' <= launched": "bc",
    "launched BETWEEN DATE '1996-01-01' AND '31 Dec 1997' AND stock > 0": "b",
    "launched IN ('1997-06-01T02:00:00+02:00')": "b",
    "coalesce(launched, '2030-01-01') > 2025-01-01": "cd",
    "launched IS NULL": "d",
    "genres IN ('Comedy')": "ab",
    "genres = 'Comedy'": "ab",
    "genres != 'Comedy'": "c",
    "genres NOT IN ('Drama', 'War')": "a",
    "NOT genres = 'Drama'": "a",
    "genres ILIKE 'com%'": "ab",
    "'Drama' = ANY(genres)": "bc",
    "code = 12 OR code = 'it''s'": "bc",
    "code = '2024-01-01'": "d",
    "code NOT LIKE '0%'": "bcd",
    "stock IN (5, 7.0) AND price < '4'": "c",
    "stock NOT BETWEEN 0.5 AND 5": "ac",
    "stock > -1 AND price * 2 >= 6": "bc",
    "sale = 1": "ad",
    "NOT sale OR (price <= 1.5)": "ab",
}


@pytest.mark.parametrize("condition", MEANT)
def test_a_condition_means_what_was_typed(meeting, condition):
    assert meeting(condition) == MEANT[condition]


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("price < 2O", "'O' is out of place"),
        ("stock > 0 in_stock", "'in_stock' is out of place"),
        ("stock > 0 AS x", "cannot be applied"),
        ("stock > 0, price > 2", "cannot be applied"),
        ("stock > 0) OR (sale", "bracket"),
        ("launched > 1997", "'launched' holds dates, and 1997 is not a date"),
        ("launched > '01/02/1997'", "not a date"),
        ("launched > 1/2/1997", "a date with a number"),
        ("launched > stock", "a date with a number"),
        ("stock > 2025-01-01", "'stock' holds numbers"),
        ("code > 5", "'code' holds text"),
    ],
)
def test_an_unclear_condition_is_refused_with_the_cause(meeting, condition, cause):
    with pytest.raises(borrow.BorrowError, match=cause):
        meeting(condition)


@pytest.mark.parametrize(
    ("condition", "items"),
    [
        ("user != 'bot'", "bcd"),
        ("starts_with(USER, 'bo') -- it's a comment", "ad"),
        ("timestamp >= '2024-03-05T01:00:00Z'", "bcd"),
        ("timestamp < '2024-03-05 02:30:00.250+01:00'", "ab"),
        ("timestamp > '5 March 2024' AND timestamp < 1709604000", "b"),
        ("EXTRACT(year FROM launched) = 1997 OR stock::text = '7'", "bc"),
        ("action = 'Buy' AND stock = 0", "a"),
    ],
)
def test_a_logs_roles_are_understood(condition, items):
    assert in_log(condition) == items
