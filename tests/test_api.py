import gzip
import io

import pandas as pd
import polars as pl
import pytest
from planted import log_of, tastes

import borrow

LOG = log_of(purchase=tastes(4, users=30), view=tastes(4, users=30, seed=1))
ITEMS = pl.DataFrame({"item": ["i1", "new"], "shelf": ["a", "b"]})
USERS = pl.DataFrame({"user": ["u1", "u2"], "town": ["a", "b"]})
BOOKS = borrow.Events(tastes(2, users=30), domain="books")


def test_a_frame_is_read_as_a_data_set_is():
    tables = {"items": borrow.ItemAttributes(ITEMS), "users": borrow.UserAttributes(USERS), "books": BOOKS}
    expected = borrow.fit(borrow.Dataset.from_log(LOG, "purchase", **tables), "ease", penalty=3)
    frames = {"items": pd.DataFrame(ITEMS.to_dict(as_series=False)), "users": USERS, "books": BOOKS}
    model = borrow.fit(LOG, "ease", target="purchase", penalty=3, **frames)
    assert set(model.data.signals.kinds) == {"view", "items", "users", "books"}
    assert model.recommend().equals(expected.recommend())


@pytest.mark.parametrize("wrap", [lambda path: path, borrow.Events])
def test_a_file_or_a_table_takes_the_options_of_reading(tmp_path, wrap):
    LOG.rename({"user": "wer"}).write_csv(tmp_path / "log.csv")
    reading = {"columns": {"user": "wer"}, "where": "wer = 'u1'", "target": "view"}
    model = borrow.fit(wrap(tmp_path / "log.csv"), "popular", **reading)
    assert (model.data.signals.target_name, list(model.data.ids.users.ids)) == ("view", ["u1"])


@pytest.mark.parametrize("option", [{"target": "view"}, {"items": ITEMS}, {"where": "1"}, {"books": BOOKS}])
def test_a_data_set_takes_no_options_of_reading(option):
    with pytest.raises(borrow.DataError, match=f"already read, so fit cannot take {next(iter(option))}="):
        borrow.fit(borrow.Dataset.from_log(LOG, "purchase"), "popular", **option)


def test_a_plain_frame_under_another_name_is_refused():
    with pytest.raises(borrow.SettingError, match="popular has no setting 'views'"):
        borrow.fit(LOG, "popular", target="purchase", views=LOG)


def test_a_model_passes_through_a_file_object(tmp_path):
    model, buffer = borrow.fit(LOG, "ease", target="purchase"), io.BytesIO()
    model.save(buffer)
    model.save(tmp_path / "model.borrow")
    assert buffer.getvalue() == (tmp_path / "model.borrow").read_bytes()
    with pytest.raises(borrow.ModelFileError, match=r"rewind it with seek\(0\)"):
        borrow.load(buffer)
    with gzip.open(tmp_path / "model.gz", "wb") as stream:  # it cannot seek backwards
        model.save(stream)
    with gzip.open(tmp_path / "model.gz") as stream:
        assert borrow.load(stream).recommend().equals(model.recommend())
    with pytest.raises(borrow.ModelFileError, match=r"^the file object is damaged \(its last 5 bytes"):
        borrow.load(io.BytesIO(buffer.getvalue()[:-5]))


@pytest.mark.parametrize("stream", [io.StringIO(), b"bytes", None])
def test_only_a_binary_file_object_holds_a_model(stream):
    for call in (borrow.load, borrow.fit(LOG, "popular", target="purchase").save):
        with pytest.raises(borrow.ModelFileError, match="give a path, or a file opened with"):
            call(stream)
