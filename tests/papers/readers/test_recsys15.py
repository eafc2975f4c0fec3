"""The RecSys Challenge 2015 reader, on made-up rows in the published layout."""

from datetime import datetime

import pytest

import borrow
from borrow.datasets import read_recsys15
from borrow.papers.readers import recsys15

CLICKS = """\
1,2014-04-07T10:51:09.277Z,214000001,0
1,2014-04-07T10:54:09.868Z,214000002,S
2,2014-04-08T08:00:00.000Z,214000002,2089000001
3,2014-04-09T09:00:00.500Z,214000003,12
"""
BUYS = """\
1,2014-04-07T11:00:00.314Z,214000001,1250,2
1,2014-04-07T11:00:00.325Z,214000003,0,0
3,2014-04-09T09:10:00.000Z,214000003,0,0
3,2014-04-09T09:12:00.000Z,214000003,0,0
"""


def shop(folder, clicks=CLICKS, buys=BUYS):
    (folder / "yoochoose-clicks.dat").write_bytes(clicks.encode())
    (folder / "yoochoose-buys.dat").write_bytes(buys.encode())
    return folder


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\n\n"])
@pytest.mark.parametrize("bytes_at_once", [50, 1 << 20])
def test_reads_every_field_with_zeros_as_missing(tmp_path, monkeypatch, ending, bytes_at_once):
    monkeypatch.setattr(recsys15, "_BYTES_AT_ONCE", bytes_at_once)
    visits = read_recsys15(shop(tmp_path, CLICKS.replace("\n", ending), BUYS.replace("\n", ending).rstrip()))
    assert visits.clicks["category"].to_list() == [None, "S", "2089000001", "12"]
    assert visits.buys.rows()[:2] == [
        (1, 214000001, datetime(2014, 4, 7, 11, 0, 0, 314_000), 1250, 2),
        (1, 214000003, datetime(2014, 4, 7, 11, 0, 0, 325_000), None, None),
    ]


def test_a_purchase_without_a_quantity_still_counts(tmp_path):
    signals = read_recsys15(shop(tmp_path)).dataset().signals
    assert {name: len(rows) for name, rows in signals.interactions.items()} == {"purchase": 4, "view": 4}


@pytest.mark.parametrize(("least", "users"), [(1, [1, 1, 3]), (2, [1, 1]), (3, [])])
def test_keeps_the_visits_that_bought_enough_different_items(tmp_path, least, users):
    visits = read_recsys15(shop(tmp_path), least)
    assert visits.clicks["user"].to_list() == users
    assert set(visits.buys["user"]) == set(users)


@pytest.mark.parametrize(
    "clicks", ["", CLICKS[:-18], CLICKS.replace("T08", " 08"), BUYS, "a,b,c,d\n" + CLICKS]
)
def test_a_damaged_file_is_named(tmp_path, clicks):
    with pytest.raises(borrow.DataError, match=r"yoochoose-clicks\.dat is not as it was published"):
        read_recsys15(shop(tmp_path, clicks))


def test_a_folder_without_the_files_is_refused(tmp_path):
    with pytest.raises(borrow.DataError, match=r"holds no yoochoose-buys\.dat"):
        read_recsys15(tmp_path)
