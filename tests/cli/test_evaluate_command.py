import json
import shlex

import pytest

from borrow.cli import main
from borrow.datasets.shop import generate_shop


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    generate_shop(users=400, items=100).write(folder)
    return folder


@pytest.fixture
def borrow(folder, tmp_path, monkeypatch, capsys):
    """Run a command on the shop's log in an empty folder: its exit code, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(command, options):
        with pytest.raises(SystemExit) as ending:
            main([command, str(folder / "events.csv"), "--target", "purchase", *shlex.split(options)])
        return ending.value.code, *capsys.readouterr()

    return run


def test_evaluate_prints_a_table_and_writes_a_report_and_json(borrow, tmp_path):
    for name, item in [("lists", "P1001"), ("older", "P1002")]:
        (tmp_path / f"{name}.csv").write_text(
            "user,item\n" + "".join(f"C{1000 + n},{item}\n" for n in range(400))
        )
    borrow("fit", "--model repeat -o shop.borrow")
    options = (
        "--model ease --model ease --set penalty=7 --model trending --set trending.days=3 "
        "--lists lists.csv --lists older.csv"
    )
    code, out, _ = borrow(
        "evaluate",
        f"{options} --model shop.borrow --cut 2025-06-01 -k 5 --report r.html --json r.json",
    )
    written = json.loads((tmp_path / "r.json").read_text())
    assert code == 0
    assert [model["name"] for model in written["models"]][:6] == [
        "ease (penalty=7)",
        "ease",
        "trending (days=3)",
        "shop.borrow (refitted)",
        "lists.csv",
        "older.csv",
    ]
    assert "NDCG@5" in out
    for text in (out, (tmp_path / "r.html").read_text()):
        assert f"{written['models'][0]['metrics']['ndcg']:.4f}" in text
        assert all(signal["verdict"] in text for signal in written["signals"])


def test_tune_prints_options_that_evaluate_takes_and_resumes(borrow):
    borrow("tune", "--model ease --trials 3")
    code, out, messages = borrow("tune", "--model ease --trials 6")
    assert code == 0
    assert "Trials: 6, of which 3 were already in borrow.study" in messages
    assert out.startswith("--model ease --set ")
    assert borrow("evaluate", f"{out} --audit none --windows 1")[0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model ease --set touched.days=3", "add --model touched"),
        ("--model ease --cut yesterday", "not a date"),
        ("--model ease --split random --folds 3", "takes no folds"),
        ("--model ease --lists missing.csv", "missing.csv"),
        ("--model ease --report nowhere/r.html", "no folder"),
        ("--model ease --report log.csv", "would be replaced"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(borrow, tmp_path, options, message):
    (tmp_path / "log.csv").write_text("kept")
    code, out, messages = borrow("evaluate", f"{options} --json r.json")
    assert (code, out, messages.count("\n")) == (1, "", 1)
    assert message in messages
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"log.csv": "kept"}
