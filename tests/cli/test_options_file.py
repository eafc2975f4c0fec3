import json
import shlex
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from planted import log_of, tastes

import borrow
from borrow.cli import config, main
from borrow.cli.app import command_group

SHOP = """
log = "events.csv"
target = "purchase"
where = "item <> 'post'"
model = "ease"
seed = 3
k = 5
output = "shop.borrow"

[signal]
carts = "carts.csv"

[column]
user = "Kunde"
carts.item = 2

[set]
penalty = 300
signal_weight = 0.25

[evaluate]
model = ["popular", "ease"]
cut = 2024-05-01
json = "figures.json"

[reproduce]
quick = true
set.neighbours = [20, 40]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job").mkdir()
    Path("job/shop.toml").write_text(SHOP)


@pytest.fixture(scope="module")
def commands():
    return command_group(config.COMMANDS).commands


@pytest.fixture
def parsed(commands):
    def parse(line, text=None):
        if text is not None:
            Path("job/shop.toml").write_text(text)
        name, *words = shlex.split(line)
        values = (
            commands[name].make_context(name, [], default_map=config.values_for(name, words, commands)).params
        )
        return {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}

    return parse


def holds(values, **expected):
    assert {key: values[key] or None for key in expected} == expected


def test_a_nightly_job_is_one_word(capsys):
    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capsys.readouterr()
        assert stop.value.code == 0, printed.err
        return printed.out

    log_of(purchase=tastes(5), view=tastes(4, seed=1)).rename({"user": "Kunde"}).write_csv("job/events.csv")
    tastes(2, seed=2).write_csv("job/carts.csv")
    Path("today.csv").write_text("Kunde,item,behaviour\nnewcomer,i1,purchase\n")
    assert set(json.loads(run("inspect job/shop.toml --json"))["signals"]) == {"view", "carts"}
    run("fit job/shop.toml")
    model = borrow.load("job/shop.borrow")
    assert (model.fitting.seed, model.model.settings.penalty) == (3, 300)
    run("update job/shop.toml today.csv")
    assert len(borrow.load("job/shop.borrow").data.ids.users) == len(model.data.ids.users) + 1


def test_paths_are_relative_to_the_file_and_typed_ones_are_not(parsed):
    holds(
        parsed("fit job/shop.toml --items items.csv"),
        log="job/events.csv",
        signal=["carts=job/carts.csv"],
        output=Path("job/shop.borrow"),
        items="items.csv",
        column=["user=Kunde", "carts.item=2"],
        where="item <> 'post'",
    )


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("-", "-"),
        ("/data/*.parquet", "/data/*.parquet"),
        ("~/log.csv", str(Path.home() / "log.csv")),
        ("shop.db#SELECT 1 // 2, './a'", "job/shop.db#SELECT 1 // 2, './a'"),
        (
            "postgresql://ann:${SECRET}@localhost/shop#orders",
            "postgresql://ann:p%40%2F%23%25@localhost/shop#orders",
        ),
        ("${ADDRESS}#orders", "postgresql://localhost/shop#orders"),
        ("$${SECRET}.csv", "job/${SECRET}.csv"),
    ],
)
def test_sources(parsed, monkeypatch, written, read):
    monkeypatch.setenv("SECRET", "p@/#%")
    monkeypatch.setenv("ADDRESS", "postgresql://localhost/shop")
    assert parsed("inspect job/shop.toml", f'log = "{written}"')["log"] == read


def test_the_command_line_overrides_a_value_or_one_name_of_a_section(parsed):
    values = parsed("fit --seed 7 job/shop.toml --signal carts=new.csv --set penalty=1 -o other")
    holds(values, seed=7, signal=["carts=new.csv"], output=Path("other"))
    holds(values, settings=["signal_weight=0.25", "penalty=1"])


def test_settings_stay_with_their_model(parsed):
    holds(parsed("fit job/shop.toml --model popular"), settings=None)
    holds(parsed("tune job/shop.toml --model ease"), settings=["penalty=300", "signal_weight=0.25"], k=5)
    holds(parsed("evaluate job/shop.toml"), settings=["ease.penalty=300", "ease.signal_weight=0.25"])
    holds(parsed("evaluate job/shop.toml --model auto"), model=["auto"], settings=None)
    holds(parsed("reproduce nccf job/shop.toml"), name="nccf", settings=["neighbours=20,40"], quick=True)


def test_a_command_reads_its_own_section(parsed):
    holds(
        parsed("evaluate job/shop.toml"),
        model=["popular", "ease"],
        cut="2024-05-01",
        json=Path("job/figures.json"),
    )
    holds(parsed("tune job/shop.toml"), model="ease", cut=None)


def test_an_update_replaces_the_model_that_it_read_and_rereads_no_old_rows(parsed):
    model = Path("job/shop.borrow")
    holds(parsed("update job/shop.toml"), model=model, log="job/events.csv", signal=["carts=job/carts.csv"])
    holds(
        parsed("update job/shop.toml new.csv"), model=model, log="new.csv", signal=None, column=["user=Kunde"]
    )
    holds(
        parsed("update job/shop.toml --signal carts=new.csv"), log=None, where=None, column=["carts.item=2"]
    )
    values = parsed("update other job/shop.toml", SHOP + '[update]\nlog = "today.csv"')
    holds(values, model=Path("other"), output=None, log="job/today.csv", signal=None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('traget = "x"', "no key 'traget' at the top; did you mean 'target'"),
        ("[tune]\nbugdet = 1", "no key 'bugdet' at [tune]; did you mean 'budget'"),
        ("[signals]", "did you mean 'signal'"),
        ("[inspect]\nseed = 1", "no key 'seed' at [inspect]"),
        ('log = "a"\neffort = "most"', "effort cannot be 'most'"),
        ('log = "a"\nseed = 1.5', "seed cannot be 1.5"),
        ('log = "a"\nmodel = ["auto", "ease"]', "fit takes one model"),
        ('signal = "a.csv"', "a section [signal]"),
        ('log = "${BORROW_UNSET}"', "environment variable BORROW_UNSET"),
        ("log = postgresql://ann:hunter2@localhost/shop", "line 1"),
        ("", "names no log"),
    ],
)
def test_a_mistake_names_the_file_and_the_fix(parsed, text, words):
    with pytest.raises(borrow.SettingError) as refusal:
        parsed("fit job/shop.toml", text)
    assert "job/shop.toml" in str(refusal.value)
    assert words in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


KEYS = st.sampled_from(
    ["log", "model", "set", "signal", "column", "output", "seed", "json", "quick", "forget"]
)
VALUES = st.recursive(
    st.sampled_from(['"a"', '"-x"', '""', '"${"', "1", "true", "nan", "2024-05-01", "07:00:00", '"\\u0000"']),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda values: f"[{', '.join(values)}]")
        | st.builds("{{{} = {}}}".format, KEYS, inner)
    ),
    max_leaves=3,
)


@settings(
    derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
@given(
    st.sampled_from(config.COMMANDS),
    st.dictionaries(KEYS, VALUES, max_size=2),
    st.dictionaries(KEYS, VALUES, max_size=2),
)
def test_any_file_is_understood_or_refused(commands, name, top, section):
    lines = [*map(" = ".join, ({"log": '"a"'} | top).items()), f"[{name}]", *map(" = ".join, section.items())]
    Path("any.toml").write_text("\n".join(lines))
    words = ["first", "any.toml"] if name in ("update", "reproduce") else ["any.toml"]
    try:
        assert "any.toml" not in config.values_for(name, words, commands).values()
    except borrow.SettingError as error:
        refusal = str(error)
        assert refusal.startswith("any.toml")
