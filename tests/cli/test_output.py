import os
import re
import resource
import subprocess
import sys
import warnings
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import log_of, starred, tastes

import borrow
from borrow.cli import main
from borrow.cli.console import progress_bars
from borrow.cli.output import write_frames
from borrow.data.parsing.requests import read_ids

MARKUP = "[/b][red]"
NASTY = f"{MARKUP}\x1b]0;x\x07\x9b\u202e\u2066"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Every name that a user can choose is one that would take over a terminal."""
    folder = tmp_path_factory.mktemp("shop")
    rows = starred(tastes(10, users=60, items=36, loyalty=0.6))
    log = log_of(stars=rows, **{NASTY: starred(tastes(4, users=60, items=36, seed=1))})
    log = log.with_columns(pl.col("user", "item") + NASTY, pl.lit(1).alias(NASTY))
    log.write_parquet(folder / f"{NASTY[-9:]}.parquet")
    log.select("user", "item").head(3).write_parquet(folder / "pairs.parquet")
    log.tail(3).with_columns(item=pl.lit(NASTY)).write_parquet(folder / "new.parquet")
    items = log.select(pl.col("item").unique()).with_columns(pl.lit(1).alias(NASTY), title=pl.lit(NASTY))
    data = borrow.Dataset.from_log(log, "stars", items=borrow.ItemAttributes(items))
    borrow.fit(data, effort="quick").save(folder / "model")
    return folder


@pytest.fixture
def terminal(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "400")
    monkeypatch.setenv("TERM", "xterm")

    def pretend():
        for stream in (sys.stdout, sys.stderr):
            monkeypatch.setattr(stream, "isatty", lambda: True)

    return pretend


def assert_harmless(shown):
    assert not re.search("\x1b]|[\x07\x9b\u202e\u2066]", shown)
    assert MARKUP in shown


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("inspect LOG --target stars", 0),
        ("inspect model", 0),
        ("inspect model --json", 0),
        ("inspect LOG", 1),
        ("inspect LOG --target stars --where NASTY", 1),
        ("fit LOG --target stars --model popular -o other", 0),
        ("fit LOG --effort NASTY", 1),
        ("recommend model --for pairs.parquet -k 2 --explain", 0),
        ("recommend model --user NASTY -k 2 --wide", 0),
        ("recommend NASTY", 1),
        ("predict model pairs.parquet", 0),
        ("similar model --all -k 1", 0),
        ("update model new.parquet -o other", 0),
        ("evaluate LOG --target stars --model touched --task rank --min-users 5", 0),
    ],
)
def test_no_name_takes_over_the_terminal(shop, terminal, monkeypatch, capsys, line, status):
    monkeypatch.chdir(shop)
    terminal()
    with pytest.raises(SystemExit) as stop:
        main([{"LOG": f"{NASTY[-9:]}.parquet", "NASTY": NASTY}.get(word, word) for word in line.split()])
    shown = "".join(capsys.readouterr())
    assert stop.value.code == status, shown
    assert_harmless(shown)


def test_nor_does_a_step_of_a_progress_bar(terminal, capsys):
    terminal()
    with progress_bars() as progress:
        progress(f"Fitting without {NASTY}", 1, 2)
    assert_harmless(capsys.readouterr().err)


@pytest.mark.filterwarnings("always")
def test_a_warning_is_one_plain_line(monkeypatch, capsys):
    monkeypatch.setattr(
        "borrow.cli.commands.describing.models", lambda: warnings.warn("no \x07 reviews", stacklevel=1)
    )
    with pytest.raises(SystemExit):
        main(["models"])
    assert capsys.readouterr().err == "Warning: no \\x07 reviews\n"


def test_a_password_in_a_mistyped_command_is_not_repeated(capsys):
    with pytest.raises(SystemExit):
        main(["inspect", "log.csv", "postgresql://ann:hunter2@localhost/shop"])
    assert "postgresql://ann:***@localhost/shop" in capsys.readouterr().err


TEXT = st.text("=+-@'\"\t\r\n ,;aN1", min_size=1, max_size=5)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.lists(TEXT, min_size=1, max_size=12, unique=True))
def test_no_cell_is_a_formula_and_every_id_comes_back(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "lists.csv"
    write_frames([pl.DataFrame({"item": ids, "=head": [ids] * len(ids), "score": -1.5})], path)
    cells = pl.read_csv(path, has_header=False, infer_schema=False)
    assert not any(cells[:, place].str.contains(r"^[=+@\s-]").any() for place in (0, 1))
    assert read_ids(path, "item").to_list() == ids


def test_negative_integer_ids_stay_numbers_and_find_their_users(tmp_path):
    log = pl.DataFrame({"user": [-1, -1, -2, 3], "item": [-7, 8, -7, -9]})
    model = borrow.fit(borrow.Dataset.from_log(log), "ease")
    write_frames([lists := model.recommend()], tmp_path / "lists.csv")
    assert "'" not in (tmp_path / "lists.csv").read_text()
    assert model.recommend(tmp_path / "lists.csv").equals(lists)


@pytest.mark.parametrize("name", ["lists.csv", "lists.jsonl", "lists.parquet"])
@pytest.mark.parametrize("most", [100, 10_000], ids=["in a batch", "when batches are joined"])
def test_a_failed_write_is_one_line_and_keeps_the_old_file(tmp_path, name, most):
    (tmp_path / name).write_text("old")
    batches = (pl.select(pl.int_range(start, start + 500).hash()) for start in range(0, 10_000, 500))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, limits[1]))
    try:
        with pytest.raises(borrow.BorrowError, match=r"^cannot write .*File too large.*$"):
            write_frames(batches, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


def in_own_process(words, output):
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run([sys.executable, *words], stdout=output, stderr=subprocess.PIPE, env=buffered)
    return done.returncode, done.stderr.decode()


PRINTS = """
import borrow.cli.commands.describing, rich
borrow.cli.commands.describing.models = lambda: rich.print("a table")
borrow.cli.main()
"""


@pytest.mark.parametrize(
    "words", [["-m", "borrow", "--help"], ["-m", "borrow", "--version"], ["-c", PRINTS, "models"]]
)
def test_a_closed_pipe_ends_quietly_whoever_writes_to_it(words):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        assert in_own_process(words, pipe) == (0, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_behind_standard_output_is_one_line():
    with Path("/dev/full").open("w") as full:
        assert in_own_process(["-m", "borrow", "--version"], full) == (1, "error: No space left on device\n")
