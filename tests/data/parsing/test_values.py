"""Numbers, times and attributes in the spellings that people use."""

from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest
from data.contents import contents, notes_of
from hypothesis import given, settings
from hypothesis import strategies as st

from borrow.data.dataset import Dataset
from borrow.data.parsing.timestamps import seconds
from borrow.data.parsing.values import numbers
from borrow.data.reading import Conventions
from borrow.data.tables import Events, ItemAttributes
from borrow.errors import DataError, SettingError

MOMENT = datetime(2023, 4, 17, 14, 5, tzinfo=UTC)
EPOCH = int(MOMENT.timestamp())
MIDNIGHT = EPOCH - EPOCH % 86_400


@pytest.mark.parametrize(
    "value",
    [
        *(EPOCH * 10**power for power in (0, 3, 6, 9)),
        EPOCH + 0.25,
        f"{EPOCH}000",
        f"{EPOCH}.0",
        20230417140500,
        MOMENT,
        MOMENT.replace(tzinfo=None),
        MOMENT.astimezone(timezone(timedelta(hours=-7))),
        "2023-04-17T14:05:00Z",
        "2023-04-17 14:05:00.250",
        "2023-04-17 14:05",
        "2023-04-17T16:05:00+02:00",
        "2023-04-17 08:35:00-0530",
        "2023-04-17 16:05:00+02",
        "2023-04-17 14:05:00 UTC",
        "2023/04/17 14:05",
        "17.04.2023 14:05",
        "17/4/23 14:05",
        "4/17/2023 2:05 PM",
        "Mon, 17 Apr 2023 14:05:00 GMT",
        "Mon Apr 17 14:05:00 2023",
        "April 17th, 2023 at 2:05pm",
        "45033.58680556",
    ],
)
def test_one_instant_in_many_spellings(value):
    assert seconds(pl.Series("t", [value, None]), None, textual=True).to_list() == [EPOCH, None]


@pytest.mark.parametrize(
    "value", [date(2023, 4, 17), "2023-04-17", 20230417, "17-Apr-23", "4/17/23 12:00 AM"]
)
def test_a_date_is_its_midnight(value):
    assert seconds(pl.Series("t", [value]), None).to_list() == [MIDNIGHT]


def test_spellings_may_be_mixed():
    mixed = ["2023-04-17 14:05:00", "2023-04-17T16:05:00+02:00", str(EPOCH), f"{EPOCH}000", "NULL"]
    assert seconds(pl.Series("t", mixed), None).to_list() == [EPOCH] * 4 + [None]
    assert seconds(pl.Series("t", ["2023-04-17", "17-04-23"]), None).to_list() == [MIDNIGHT] * 2


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 4 * 10**9), min_size=1, max_size=5))
def test_written_times_read_back(instants):
    for layout, dates in (("%d/%m/%Y %H:%M:%S", "day-first"), ("%m/%d/%Y %I:%M:%S %p", "month-first")):
        written = [datetime.fromtimestamp(instant, UTC).strftime(layout) for instant in instants]
        assert seconds(pl.Series("t", written), dates).to_list() == instants


def test_one_bad_compact_date_does_not_turn_the_others_into_seconds():
    with pytest.raises(DataError, match="'20231301' in column 't' is not a date"):
        seconds(pl.Series("t", [20230101, 20230102, 20231301]), None)


def test_day_and_month_follow_the_whole_column():
    def months(values, dates=None):
        return pl.from_epoch(seconds(pl.Series("when", values), dates)).dt.month().to_list()

    assert months(["02/06/2022", "13/06/2022"]) == [6, 6]
    assert months(["02/06/2022", "02/13/2022"]) == [2, 2]
    assert months(["02.06.2022"]) == [6]
    assert months(["02/06/2022"], "month-first") == [2]
    with pytest.raises(DataError, match=r"'when', as in '02/06/2022'.*--dates day-first"):
        months(["01/01/2022", "02/06/2022"])
    with pytest.raises(DataError, match="is not a date"):
        months(["13/06/2022", "06/13/2022"])


@pytest.mark.parametrize(
    "value",
    ["soon", "2023-02-30", "14:05", float("inf")]
    + [f"2023-04-17 {clock}" for clock in ("14:05 CET", "14:05+99:99", "\u0661\u0662:30")],
)
def test_what_is_no_time_is_refused(value):
    with pytest.raises(DataError, match="in column 't' is not a"):
        seconds(pl.Series("t", [value]), None)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["4,5", "3", "", "n/a", "-"], [4.5, 3, None, None, None]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1 234,5", "1'234", "1\N{NO-BREAK SPACE}234"], [1234.5, 1234, 1234]),
        (["$12.50", "3 €", "1e3", "1.234"], [12.5, 3, 1000, 1.234]),
        (["(2)", "2-", "\N{MINUS SIGN}2"], [-2, -2, -2]),
    ],
)
def test_numbers(cells, expected):
    assert numbers(pl.Series("n", cells), None, point_is_likely=True).to_list() == expected


@pytest.mark.parametrize("cell", ["lots", "1 2", "1,2,3", "inf", "1e99"])
def test_what_is_no_number_is_refused(cell):
    with pytest.raises(DataError, match="in column 'n' is not a"):
        numbers(pl.Series("n", ["1", cell]), None, point_is_likely=True)


@pytest.mark.parametrize(("cell", "point_is_likely"), [("1,234", True), ("1.234", False)])
def test_thousands_or_a_fraction_is_asked(cell, point_is_likely):
    column = pl.Series("n", [cell, "7"])
    with pytest.raises(DataError, match="--decimal point or --decimal comma"):
        numbers(column, None, point_is_likely)
    assert {numbers(column, mark, point_is_likely)[0] for mark in ("point", "comma")} == {1.234, 1234}


def test_an_unknown_convention():
    with pytest.raises(SettingError, match="did you mean 'day-first'"):
        Conventions(dates="dayfirst")
    with pytest.raises(SettingError, match="no encoding"):
        Conventions(encoding="runes")


def described(source):
    return Dataset(Events(pl.DataFrame({"user": ["ann"], "item": ["a"]})), items=ItemAttributes(source))


def attributes(data):
    found = data.signals.attributes["items"]
    return found.table.with_columns(id=data.ids.items[found.index]).sort("id").drop("id")


def test_csv_and_parquet_give_the_same_attributes(tmp_path):
    table = pl.DataFrame(
        {
            "sku": ["a", "b", "c"],
            "Title": ["1984", "Tea | green", None],
            "price": pl.Series([0.1, None, 3], dtype=pl.Float32),
            "year": [1999.0, float("nan"), 2001.0],
            "size": pl.Series([1, 2, None], dtype=pl.Int8),
            "organic": [True, False, None],
            "added": [date(2020, 1, 2), None, date(2021, 3, 4)],
            "postcode": ["01234", "56789", None],
            "tags": [["x", "y"], ["y"], []],
            "blank": [None, None, None],
        }
    )
    table.write_parquet(tmp_path / "items.parquet")
    table.with_columns(pl.col("tags").list.join("|")).write_csv(tmp_path / "items.csv")
    from_csv = described(tmp_path / "items.csv")
    assert contents(from_csv) == contents(described(tmp_path / "items.parquet"))
    assert attributes(from_csv).to_dict(as_series=False) == {
        "title": ["1984", "Tea | green", None],
        "price": [0.1, None, 3],
        "year": [1999, None, 2001],
        "size": [1, 2, None],
        "organic": [True, False, None],
        "added": [datetime(2020, 1, 2), None, datetime(2021, 3, 4)],
        "postcode": ["01234", "56789", None],
        "tags": [["x", "y"], ["y"], None],
    }


def test_an_id_with_several_rows_of_attributes():
    table = pl.DataFrame(
        {
            "item": list("aaabb"),
            "tag": list("yxyzw"),
            "brand": ["P", "Q", "Q", "R", None],
            "price": [2, 1, None, 3, 3],
        }
    )
    for rows in (table, table.reverse()):
        assert attributes(described(rows)).rows() == [(["x", "y"], "Q", 1), (["w", "z"], "R", 3)]
    assert notes_of(described(table)) == {"repeated-ids": 2}


def test_what_is_not_an_attribute_is_reported(tmp_path):
    lines = [",id,price,mass", "0,a,1,#DIV/0!", "1,b,2,1", "2,c,3,2", "3,d,ask,3", "4,,5,4", ",Total,11,10"]
    (tmp_path / "items.csv").write_text("\n".join(lines))
    data = described(tmp_path / "items.csv")
    assert attributes(data).rows() == [("1", None), ("2", 1), ("3", 2), ("ask", 3)]
    assert notes_of(data) == {"no-id": 1, "total": 1, "row-numbers": 1, "not-numbers": 1}


def test_a_stock_column_is_the_item_only_if_no_other_is():
    for name in ("sku", "id"):
        assert attributes(described(pl.DataFrame({"stock": [3], name: ["a"]}))).to_dicts() == [{"stock": 3}]
    assert described(pl.DataFrame({"stock": ["a"], "size": [1]})).reading.tables["items"].roles == {
        "item": "stock"
    }


def test_a_category_is_one_however_it_was_typed(tmp_path):
    lines = ["item,kind", "a,th\xe9 vert", "b,the\u0301 vert", "c,th\xe9\xa0vert", "```"]
    (tmp_path / "items.csv").write_text("\n".join(lines), "utf-8")
    assert attributes(described(tmp_path / "items.csv"))["kind"].to_list() == ["th\xe9 vert"] * 3


def test_the_decimal_convention_only_breaks_a_tie():
    assert numbers(pl.Series("n", ["12.5", "1.234"]), "comma", point_is_likely=True).to_list() == [
        12.5,
        1.234,
    ]


def test_a_bare_list_of_items_extends_the_catalogue():
    assert sorted(described(pl.DataFrame({"item": ["b", "b", "c"]})).ids.items.ids) == ["a", "b", "c"]


def test_a_column_name_is_never_a_pattern():
    table = pl.DataFrame({"item": ["a"], "*": ["1"], "^x$": ["z"]})
    assert attributes(described(table)).to_dicts() == [{"(*)": 1, "(^x$)": "z"}]
