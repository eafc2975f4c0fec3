import io
import shlex

import polars as pl
import pytest
from live_shop import events, shop
from planted import starred, tastes

import borrow
from borrow.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shop().save("shop.borrow")
    events("new", ["i2", "i8", "novelty"]).write_csv("new.csv")

    def command(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return pl.read_csv(io.StringIO(printed.out)) if printed.out else None, printed.err

    return command


def test_a_history_in_several_tables_gives_the_lists_that_python_gives(run):
    people = pl.DataFrame({"user": ["joiner"], "club": "c4"})
    people.write_csv("people.csv")
    options = "--users people.csv --max-per shelf=3 --item-where 'stock > 0' --explain"
    lists, said = run(f"recommend shop.borrow --history new.csv {options}")
    history = shop().read_history({None: "new.csv", "users": people})
    expected = shop().recommend(history=history, max_per={"shelf": 3}, item_where="stock > 0", explain=True)
    assert lists.select("user", "item", "reason").equals(expected.select("user", "item", "reason"))
    assert "left out 1 row of the history whose item the model does not know" in said


def test_anonymous_wide_and_candidates(run):
    lists, said = run("recommend shop.borrow --anonymous --wide -k 2")
    assert lists.columns == ["source", "item_1", "title_1", "item_2", "title_2"]
    assert "best sellers of" in said
    pl.DataFrame({"Ware": [f"i{number}" for number in range(115, 130)], "x": 1}).write_csv("some.csv")
    lists, said = run("recommend shop.borrow --user u1 --candidates some.csv --column item=Ware")
    assert len(lists) == 15
    assert lists["item"].to_list()[11:] == ["i126", "i127", "i128", "i129"]
    assert "lacks 4 of 15 items of --candidates" in said


def test_update_replaces_the_model_once_and_says_what_it_did(run):
    _, said = run("update shop.borrow new.csv --target purchase --forget u1")
    assert "Added 3 rows of purchase, 1 user, 1 item." in said
    assert "Forgot 1 user." in said
    assert run("recommend shop.borrow --user new --user u1 -k 1")[0]["source"].to_list() == [
        "personal",
        "fallback",
    ]
    assert "Already had 3 rows.\nNothing changed" in run("update shop.borrow new.csv")[1]


def test_similar_for_a_cart_and_for_the_catalogue(run):
    lists, said = run("similar shop.borrow --item i1 --item i7 --item gone --kind alike -k 4")
    assert lists["item"].equals(shop().similar(["i1", "i7"], 4, kind="alike")["item"])
    assert "left out 1 item" in said
    assert run("similar shop.borrow --all -k 1")[0]["similar_to"].n_unique() == 126


def test_predict_takes_a_history(run):
    ratings = starred(tastes(5, loyalty=0.5))
    borrow.fit(borrow.Dataset.from_log(ratings), "biases").save("films.borrow")
    ratings.head(3).with_columns(user=pl.lit("new")).write_csv("rated.csv")
    assert set(run("predict films.borrow rated.csv")[0]["source"]) == {"fallback"}
    assert set(run("predict films.borrow rated.csv --history rated.csv")[0]["source"]) == {"personal"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("update shop.borrow --forget uu1", "no user 'uu1' to forget"),
        ("update shop.borrow new.csv --forget u1 --key ''", "an idempotency key is"),
        ("update shop.borrow", "nothing to update with"),
        ("update shop.borrow new.csv -o new.csv", "not a model"),
        ("similar shop.borrow", "--item ID, or --all"),
        ("recommend shop.borrow --max-per shelf", "like --max-per category=2"),
        ("recommend shop.borrow --where 'stock > 0'", "use --item-where"),
    ],
)
def test_a_mistake_gives_one_line(run, line, message):
    (said,) = run(line, status=1)[1].splitlines()
    assert message in said
