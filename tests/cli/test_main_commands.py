import json
import shlex
import subprocess
import sys

import polars as pl
import pytest
from planted import log_of, starred, tastes

import borrow
from borrow.cli import main
from borrow.models.registry import model_names


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    log_of(purchase=tastes(5), view=tastes(8, seed=1)).write_csv("log.csv")

    def command(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return command


def test_two_commands_give_everyone_the_lists_that_python_gives(run):
    said = run("fit log.csv --target purchase -o shop.borrow")
    assert said.out == ""
    for words in (
        "Read log.csv",
        "Repeats: 0%",
        "view 1.00",
        "auto 0.",
        "trending 0.",
        "touched 0.",
        "Fitted auto in",
    ):
        assert words in said.err
    expected = borrow.fit(borrow.Dataset.from_log("log.csv", target="purchase")).recommend()
    run("recommend shop.borrow -o lists.parquet")
    assert pl.read_parquet("lists.parquet").equals(expected)
    piped = pl.read_csv(run("recommend shop.borrow --user u3 --user nobody -k 2").out.encode())
    assert piped["item"][:2].equals(expected.filter(user="u3")["item"][:2])
    assert piped["source"].to_list() == ["personal"] * 2 + ["fallback"] * 2
    assert json.loads(run("inspect shop.borrow --json").out)["model"]["name"] == "auto"


def test_another_model_is_validated_and_names_what_it_left_out(run):
    said = run("fit log.csv --target purchase --model repeat --set days=3 -o shop.borrow").err
    assert "repeat cannot take them: view" in said
    assert "Validation recall@10" in said
    assert borrow.load("shop.borrow").model.settings.days == 3


def test_predict_keeps_the_pairs_in_order(run):
    starred(tastes(12, loyalty=0.5)).write_csv("stars.csv")
    pairs = tastes(1, seed=9).reverse()
    pairs.write_csv("pairs.csv")
    run("fit stars.csv --task rate -o stars.borrow")
    got = pl.read_csv(run("predict stars.borrow pairs.csv").out.encode())
    assert got.columns == ["user", "item", "prediction", "low", "high", "source"]
    assert got.select("user", "item").equals(pairs)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit absent.csv -o out", ["absent.csv"]),
        ("fit empty.csv -o out", ["empty.csv", "no rows"]),
        ("fit odd.csv -o out", ["user", "--column"]),
        ("fit log.csv -o out", ["--target", "purchase"]),
        ("fit log.csv --target purchse -o out", ["purchse", "'purchase'"]),
        ("fit log.csv --target purchase --model eese -o out", ["did you mean 'ease'"]),
        ("fit log.csv --target purchase --set neighbors=3 -o out", ["did you mean 'neighbours'"]),
        ("fit log.csv --target purchase --set neighbours=0 -o out", ["neighbours='0'", "greater than"]),
        ("fit log.csv --target purchase --set neighbours -o out", ["neighbours=VALUE"]),
        ("fit log.csv --target purchase -o nowhere/out", ["no folder nowhere"]),
        ("fit log.csv --target purchase -o log.csv", ["is not a model"]),
        ("fit log.csv --target purchase --effort most -o out", ["--effort", "'best'"]),
        ("fit log.csv --target purchase", ["--output"]),
        ("recommend absent -o out.csv", ["no model file absent", "borrow fit"]),
        ("recommend log.csv -o out.csv", ["not a borrow model"]),
        ("recommend log.csv --user a --for log.csv", ["one of them"]),
        ("demo --out .", ["holds other files"]),
        ("demo --out fresh --seed -1", ["--seed"]),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(run, tmp_path, line, words):
    (tmp_path / "empty.csv").write_text("user,item\n")
    (tmp_path / "odd.csv").write_text("Kunde,Artikel\nann,tea\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (message,) = run(line, status=1).err.splitlines()
    assert all(word in message for word in words), message
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_models_lists_each_with_its_settings(run):
    listing = run("models").out
    assert all(f"{name}: " in listing for name in model_names())
    assert "--set penalty=100" in listing


@pytest.mark.slow
def test_the_demo_leaves_files_on_which_its_own_commands_run(run, tmp_path):
    said = run("demo --out shop").err
    assert "generated" in said.splitlines()[0]
    assert {"events.csv", "shop.borrow", "lists.csv", "report.html"} <= {
        path.name for path in tmp_path.glob("shop/*")
    }
    lists = (tmp_path / "shop/lists.csv").read_bytes()
    for line in [line for line in said.splitlines() if line.startswith("$ borrow ")][:2]:
        run(line.removeprefix("$ borrow "))
    assert (tmp_path / "shop/lists.csv").read_bytes() == lists


def in_fresh_process(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_help_imports_no_heavy_library():
    code = "import atexit, sys, borrow.cli; atexit.register(lambda: print(*sys.modules)); borrow.cli.main([])"
    assert not {"numpy", "polars", "numba", "scipy", "pydantic"} & set(in_fresh_process(code).stdout.split())


def test_a_second_run_compiles_nothing(run):
    line = "fit log.csv --target purchase -o shop.borrow"
    run(line)
    assert "Compiling" not in in_fresh_process(f"import borrow.cli; borrow.cli.main({line.split()})").stderr
