"""The data options, `inspect`, and how results are written."""

import json
import subprocess
import sys

import polars as pl
import pytest

from borrow.cli import main
from borrow.cli.output import check_output, plain, write_frames
from borrow.data.parsing.requests import read_ids
from borrow.errors import BorrowError

FILES = {
    "log.csv": "Kunde,item,event\nann,tea,buy\nann,jam,view\nbo,jam,buy\nbo,POST,buy\n,tea,buy\n",
    "likes.csv": "Kunde,item,rating\nann,tea,1\n",
    "books.csv": "user,isbn\nbo,0140\n",
    "items.dat": "tea::Green, loose::a|b\n",
    "users.csv": "user,age\nann,30\n",
    "alike.csv": "item,neighbour\ntea,jam\n",
    "friends.csv": "user,friend\nann,bo\n",
}
LOG = ["log.csv", "--target", "buy", "--column", "user=Kunde"]
EVERYTHING = [
    *LOG,
    *("--signal", "source=likes.csv", "--domain", "books=books.csv"),
    *("--items", "items.dat", "--column", "items.item=1", "--users", "users.csv"),
    *("--item-links", "alike.csv", "--user-links", "friends.csv", "--where", "item != 'POST'"),
]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(list(arguments))
        return stopped.value.code, *capsys.readouterr()

    return run


def test_inspect_takes_every_kind_of_table(run):
    code, out, _ = run("inspect", *EVERYTHING, "--json")
    summary = json.loads(out)
    assert code == 0
    assert [summary["target"][key] for key in ("rows", "users", "items", "guest_rows")] == [2, 2, 2, 1]
    assert {name: facts["kind"] for name, facts in summary["signals"].items()} == {
        "books": "events",
        "source": "ratings",
        "view": "events",
        "items": "attributes",
        "users": "attributes",
        "item-links": "links",
        "user-links": "links",
    }
    assert summary["signals"]["books"]["domain"] == "books"


def test_inspect_says_what_it_read_and_left_out(run):
    lines = run("inspect", *EVERYTHING)[1].splitlines()
    assert "Read log.csv: user=Kunde, item, behaviour=event" in lines
    assert "buy (target): 2 events, 2 users, 2 items" in lines
    assert "Note: log.csv: left out 1 row by --where" in lines


def test_inspect_shows_a_model_and_its_data(run):
    assert run("fit", *LOG, "--model", "popular", "-o", "shop.borrow")[0] == 0
    summary = json.loads(run("inspect", "shop.borrow", "--json")[1])
    assert summary.pop("model")["name"] == "popular"
    assert summary == json.loads(run("inspect", *LOG, "--json")[1])
    assert "takes no data options" in run("inspect", "shop.borrow", "--target", "buy")[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv"], "there is no file absent.csv"),
        (["log.csv"], "--column user=NAME"),
        ([*LOG, "--signal", "likes.csv"], "--signal NAME=FILE"),
        ([*LOG, "--signal", "a=likes.csv", "--domain", "a=books.csv"], "two tables are called 'a'"),
        ([*LOG, "--items", "items.dat"], "--column items.item=POSITION"),
        ([*LOG, "--column", "items.item=1"], "not given"),
        ([*LOG, "--dates", "dmy"], "'day-first'"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failure(run, arguments, cause):
    code, out, err = run("inspect", *arguments)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert cause in err


BATCHES = [
    pl.DataFrame({"item": ["a", "b"], "score": [0.5, 1.0]}),
    pl.DataFrame({"item": ["c"], "score": [2.0]}),
]


@pytest.mark.parametrize(
    ("name", "read"), [("o.csv", pl.read_csv), ("o.parquet", pl.read_parquet), ("o.jsonl", pl.read_ndjson)]
)
def test_batches_become_one_file_or_leave_the_old_one(tmp_path, name, read):
    def interrupted():
        yield BATCHES[0]
        raise KeyboardInterrupt

    batches = [BATCHES[0].clear(), *BATCHES * 6]
    write_frames(iter(batches), tmp_path / name)
    with pytest.raises(KeyboardInterrupt):
        write_frames(interrupted(), tmp_path / name)
    assert read(tmp_path / name).equals(pl.concat(batches))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_an_empty_result_keeps_its_columns(tmp_path):
    write_frames([BATCHES[0].clear()], tmp_path / "o.parquet")
    assert pl.read_parquet(tmp_path / "o.parquet").schema == BATCHES[0].schema


@pytest.mark.parametrize(("name", "cause"), [("o.xlsx", "end its name in .csv"), ("no/o.csv", "no folder")])
def test_a_hopeless_destination(tmp_path, name, cause):
    with pytest.raises(BorrowError, match=cause):
        check_output(tmp_path / name)


def test_formulas_stay_text_and_read_back(tmp_path):
    ids = ["=1+1", "+44", "-5", "@home", "'=already", "'plain", '="007"', "a=b", "NA", " padded "]
    write_frames([pl.DataFrame({"item": ids, "score": -1.5})], tmp_path / "o.csv")
    written = pl.read_csv(tmp_path / "o.csv")
    assert not written["item"].str.contains(r"^\s*[=+@-]").any()
    assert written["score"].eq(-1.5).all()
    assert read_ids(tmp_path / "o.csv", "item").to_list() == ids


def test_a_terminal_gets_a_table_of_plain_text(monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    write_frames([pl.DataFrame({"title": ["[bold]a[/] :smile:", "\x1b]0;b\x07"] * 150})], None)
    shown = " ".join(capsys.readouterr().out.split())
    assert "[bold]a[/] :smile:" in shown
    assert r"\x1b]0;b\x07" in shown
    assert "The first 200 rows" in shown
    assert plain("a\nb\u202ec é") == r"a\nb\u202ec é"


def test_a_closed_pipe_is_no_error():
    script = (
        "import itertools, polars as pl; from borrow.cli.output import write_frames;"
        "write_frames(itertools.repeat(pl.DataFrame({'n': range(999)})), None)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as writer:
        assert writer.stdout.readline() == b"n\n"
        writer.stdout.close()
        assert (writer.stderr.read(), writer.wait()) == (b"", 0)
