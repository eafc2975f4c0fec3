"""The reader of RecBole's atomic files."""

import pytest

import borrow
from borrow.datasets import read_recbole

INTER = "user_id:token|item_id:token|rating:float|timestamp:float\n007|1|5|978300760\n7|2|3.5|978302109.0\n"
ITEM = (
    "item_id:token|movie_title:token_seq|class:token_seq|price:float|vector:float_seq\n"
    '1|"Café" Nights, Part 2|Children\'s Comedy|nan|0.5 -1\n'
    "2|Fog||3|1 2\n"
)


def files(folder, ending="\n", **texts):
    for name, text in texts.items():
        (folder / f"shop.{name.replace('_', '.')}").write_bytes(
            text.replace("|", "\t").replace("\n", ending).encode()
        )
    return folder


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_fields_get_their_types_and_ids_stay_text(tmp_path, ending):
    read = read_recbole(files(tmp_path, ending, inter=INTER, item=ITEM))
    assert read.interactions.rows() == [("007", "1", 5, 978300760), ("7", "2", 3.5, 978302109)]
    assert read.items.rows() == [
        ("1", '"Café" Nights, Part 2', ["Children's", "Comedy"], None, [0.5, -1]),
        ("2", "Fog", None, 3, [1, 2]),
    ]
    assert read.users is read.links is None


def test_every_file_becomes_a_signal(tmp_path):
    more = {"user": "age:token|user_id:token\n30|7\n", "net": "source_id:token|target_id:token\n7|007\n"}
    signals = read_recbole(files(tmp_path, inter=INTER, item=ITEM, **more)).dataset().signals
    assert signals.kinds == {"items": "attributes", "users": "attributes", "links": "links"}
    assert sorted(signals.target.time) == [978300760, 978302109]
    assert signals.attributes["items"].table.columns == ["movie_title", "class", "price"]


def test_a_label_of_zero_is_a_dislike_and_not_an_event(tmp_path):
    folder = files(tmp_path, inter="session:token|label:float|song:token\na|1|x\na|0|y\n")
    assert read_recbole(folder, "session", "song").dataset().signals.target.two_levels == (0, 1)


def test_parts_keep_their_split(tmp_path):
    header, first, second, _ = INTER.split("\n")
    read = read_recbole(
        files(tmp_path, train_inter=f"{header}\n{first}", test_inter=f"{header}\n{second}", item=ITEM)
    )
    assert read.interactions.select("user", "split").rows() == [("7", "test"), ("007", "train")]
    assert read.dataset().signals.target.held_out.sum() == 1
    assert len(read.items) == 2
    assert "split" not in read_recbole(files(tmp_path, inter=INTER)).interactions.columns


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({}, "holds no .inter file"),
        ({"inter": ""}, "its header is not"),
        ({"inter": INTER.replace("|", ",")}, "its header is not"),
        ({"inter": INTER.replace("rating", "item_id")}, "its header is not"),
        ({"inter": INTER.replace("user_id", "visit")}, "has no field 'user_id' for the user"),
        ({"inter": INTER.replace("3.5", "3,5")}, "shop.inter is not as it was published"),
        ({"inter": INTER + "8"}, "a row has no item"),
        ({"a_inter": INTER, "b_inter": INTER.replace("rating", "stars")}, "different columns"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, texts, message):
    with pytest.raises(borrow.DataError, match=message):
        read_recbole(files(tmp_path, **texts))


def test_two_data_sets_in_a_folder_are_refused(tmp_path):
    (files(tmp_path, inter=INTER) / "shops.inter").write_text(INTER)
    with pytest.raises(borrow.DataError, match="several data sets"):
        read_recbole(tmp_path)
