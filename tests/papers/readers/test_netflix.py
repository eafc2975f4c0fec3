"""Invented rows in each of the Netflix Prize's layouts."""

import tarfile
from datetime import date

import polars as pl
import pytest

import borrow
from borrow.datasets import read_netflix, stream_netflix

FILMS = {1: "70,3,2005-09-06\n8,5,2004-01-31\n", 2: "", 3: "70,1,2003-12-01\n", 12: "9,4,2000-02-29"}
ROWS = [
    (70, 1, 3, date(2005, 9, 6)),
    (8, 1, 5, date(2004, 1, 31)),
    (70, 3, 1, date(2003, 12, 1)),
    (9, 12, 4, date(2000, 2, 29)),
]
TITLES = '1,2003,Salt, Pepper, and "Thyme"\n2,NULL,Déjà Là\n3,1999,7\n12,1950,Twelve\n'.encode("latin-1")


def combined(folder, line_end="\n"):
    for number, films in enumerate([(1, 2, 3), (12,)], 1):
        text = "".join(f"{film}:\n{FILMS[film]}" for film in films)
        (folder / f"combined_data_{number}.txt").write_text(text, newline=line_end)
    (folder / "movie_titles.csv").write_bytes(TITLES)
    return folder


def per_film(folder):
    (folder / "training_set").mkdir()
    for film, lines in FILMS.items():
        (folder / "training_set" / f"mv_{film:07}.txt").write_text(f"{film}:\n{lines}")
    (folder / "movie_titles.txt").write_bytes(TITLES)
    return folder


def in_a_tar(folder):
    (folder / "packed").mkdir()
    with tarfile.open(folder / "packed" / "training_set.tar", "w") as archive:
        archive.add(per_film(folder) / "training_set", "training_set")
    (folder / "packed" / "movie_titles.txt").write_bytes(TITLES)
    return folder / "packed"


@pytest.mark.parametrize("layout", [combined, per_film, in_a_tar, lambda folder: combined(folder, "\r\n")])
def test_every_layout_gives_the_same_tables(layout, tmp_path):
    films = read_netflix(layout(tmp_path))
    assert films.ratings.columns == ["user", "item", "rating", "timestamp"]
    assert films.ratings.rows() == ROWS
    assert films.items.rows()[:3] == [
        (1, 'Salt, Pepper, and "Thyme"', 2003),
        (2, "Déjà Là", None),
        (3, "7", 1999),
    ]
    signals = films.dataset().signals
    assert (len(signals.target), signals.n_users, signals.n_items) == (4, 3, 4)


@pytest.mark.parametrize("size", [1, 2, 3, 15, 16, 17, 31, 33, 35])
def test_a_film_carries_over_wherever_a_batch_ends(size, tmp_path, monkeypatch):
    monkeypatch.setattr("borrow.papers.readers.netflix._BYTES_AT_ONCE", size)
    batches = list(stream_netflix(combined(tmp_path)))
    assert len(batches) > 2
    assert pl.concat(batches).rows() == ROWS


def test_rows_are_filtered_as_they_are_read(tmp_path):
    assert read_netflix(combined(tmp_path), where=pl.col("user") == 70).ratings.rows() == ROWS[::2]


def test_the_folder_of_films_itself_will_do(tmp_path):
    films = read_netflix(per_film(tmp_path) / "training_set")
    assert (films.ratings.rows(), films.items) == (ROWS, None)


@pytest.mark.parametrize(
    "text",
    ["", "70,3,2005-09-06\n", "1:\n70,3\n", "1:\n70,3,2005-0", "1:\n70,2005-09-06\n", "1:\nx:\n", "1:\n70"],
)
def test_a_damaged_file_is_named_in_one_line(text, tmp_path):
    (combined(tmp_path) / "combined_data_2.txt").write_text(text)
    with pytest.raises(borrow.DataError, match=r"^.*combined_data_2\.txt is not as it was published .*copy$"):
        read_netflix(tmp_path)


def test_a_wrong_folder_is_explained_before_the_first_batch_is_asked_for(tmp_path):
    with pytest.raises(borrow.DataError, match="holds no combined_data_1"):
        stream_netflix(tmp_path)
