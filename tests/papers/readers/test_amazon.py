"""Invented rows in each layout of the Amazon review files."""

import gzip
import json
from datetime import datetime

import polars as pl
import pytest

import borrow
from borrow.papers.readers import amazon
from borrow.papers.readers.amazon import read_amazon, stream_amazon

ROWS = [
    ("A1INVENTED0001", "0000000017", 5, datetime(2014, 1, 20), 'Déjà "lu",\nand {fine}'),
    ("A2INVENTED02", "B00INVENT1", 1, datetime(1997, 3, 4), None),
    ("A1INVENTED0001", "B00INVENT1", 3, datetime(2009, 9, 13), "So-so"),
]


def seconds(time):
    return int((time - datetime(1970, 1, 1)).total_seconds())


def record(**fields):
    return json.dumps({name: value for name, value in fields.items() if value is not None})


def of_2014(user, item, stars, time, text, **more):
    return record(
        reviewerID=user,
        asin=item,
        reviewText=text,
        overall=float(stars),
        unixReviewTime=seconds(time),
        **more,
    )


def of_2023(user, item, stars, time, text, clock="timestamp"):
    when = {clock: 1_000 * seconds(time)}
    return record(
        rating=stars, text=text, images=[], asin="B0VARIANT1", parent_asin=item, user_id=user, **when
    )


REVIEWS = {
    "2014": [of_2014(*row, helpful=[2, 3], summary="Title") for row in ROWS],
    "2018": [of_2014(*row, verified=True, vote="1,024", style={"Format:": " Hardcover"}) for row in ROWS],
    "2023": [of_2023(*row) for row in ROWS],
    "2023, as its page shows it": [of_2023(*row, clock="sort_timestamp") for row in ROWS],
}
RATINGS = {
    "2014": [f"{user},{item},{stars}.0,{seconds(time)}" for user, item, stars, time, _ in ROWS],
    "2018": [f"{item},{user},{stars}.0,{seconds(time)}" for user, item, stars, time, _ in ROWS],
    "2023": ["user_id,parent_asin,rating,timestamp"]
    + [f"{user},{item},{stars}.0,{seconds(time)}000" for user, item, stars, time, _ in ROWS],
    "2023, with history": ["user_id,parent_asin,rating,timestamp,history"]
    + [f"{user},{item},{stars}.0,{seconds(time)}000,B01 B02" for user, item, stars, time, _ in ROWS],
}
SAVED = {
    "plain": lambda text: text.encode(),
    "gzip": lambda text: gzip.compress(f"{text}\n".encode()),
    "Windows": lambda text: f"{text}\n\n".replace("\n", "\r\n").encode("utf-8-sig"),
}


@pytest.fixture
def saved(tmp_path):
    def save(lines, how="plain", name="category"):
        (tmp_path / name).write_bytes(SAVED[how]("\n".join(lines)))
        return tmp_path / name

    return save


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("at_once", [1, 1 << 20])
def test_every_layout_gives_the_same_rows(saved, how, at_once, monkeypatch):
    monkeypatch.setattr(amazon, "_BYTES_AT_ONCE", at_once)
    for lines in REVIEWS.values():
        assert read_amazon(saved(lines, how)).rows() == ROWS
        assert read_amazon(saved(lines, how), text=False).rows() == [row[:4] for row in ROWS]
    for lines in RATINGS.values():
        assert read_amazon(saved(lines, how)).rows() == [row[:4] for row in ROWS]


def test_a_stream_gives_its_first_rows_before_it_reads_the_last(saved, monkeypatch):
    monkeypatch.setattr(amazon, "_BYTES_AT_ONCE", 1)
    batches = stream_amazon(saved([*REVIEWS["2014"], "{broken"], "gzip"))
    assert next(batches).rows() == ROWS[:1]
    with pytest.raises(borrow.DataError, match="not as it was published"):
        list(batches)


def test_named_files_become_the_domains_of_a_data_set(saved):
    files = {"books": saved(REVIEWS["2014"], name="books"), "movies": saved(RATINGS["2018"], name="movies")}
    data = borrow.Dataset.from_log(read_amazon(files, where=pl.col("rating") > 1), target="books")
    assert data.signals.kinds == {"movies": "domains"}
    assert sorted(data.ids.items.ids) == ["0000000017", "B00INVENT1"]
    assert set(data.signals.target.text) == {ROWS[0][4], "So-so"}
    assert set(data.signals.target.time) == {seconds(ROWS[0][3]), seconds(ROWS[2][3])}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "first line"),
        (b"{'asin': '0000000017', 'title': 'A product'}", "metadata is not read"),
        ("\r".join(RATINGS["2023"]).encode(), "first line"),
        (RATINGS["2018"][0].replace(",", ", ").encode(), "first line"),
        (f"{RATINGS['2014'][0]}\nA2INVENTED02,B00INVENT1,NaN,1".encode(), "a row has no rating"),
        (b"17,A1INVENTED0001,5.0,1390176000", "first line"),
        (gzip.compress(REVIEWS["2014"][0].encode())[:-9], "cut short"),
        ("\n".join(REVIEWS["2018"])[:-20].encode(), "not as it was published"),
        (f"{REVIEWS['2014'][0]}\n{REVIEWS['2023'][0]}".encode(), "a row has no user"),
        (f"{RATINGS['2014'][0]}\nA2INVENTED02,B00INVENT1".encode(), "a row has no rating"),
        (f"{RATINGS['2014'][0]}\nA2INVENTED02,B00INVENT1,five,1".encode(), "five"),
    ],
)
def test_a_damaged_file_is_named_in_one_line(tmp_path, content, cause):
    (tmp_path / "Books").write_bytes(content)
    with pytest.raises(borrow.DataError, match=f"Books.*{cause}") as error:
        read_amazon(tmp_path / "Books")
    assert "\n" not in str(error.value)


def test_a_missing_file_is_refused_at_once(saved, tmp_path):
    with pytest.raises(borrow.DataError, match="there is no file"):
        stream_amazon(tmp_path)
    with pytest.raises(borrow.DataError, match=r"there is no file .*typo"):
        read_amazon({"books": saved(["broken"]), "movies": tmp_path / "typo"})
