"""Vectors that follow a model's lists, and the manual's recipe for pgvector."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from planted import tastes
from postgres_server import postgres_server

import borrow
from borrow.cli.app import status_of

PAGE = Path(__file__).parents[2] / "docs" / "new-items.md"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "shop.borrow"
    borrow.fit(tastes(8, users=120, loyalty=0.8), effort="quick", exclude="none").save(path)
    return path


def best(users, items, k=10):
    return np.argsort(-users @ items.T, axis=1)[:, :k]


def test_the_agreement_is_that_of_the_dot_products(model):
    fitted = borrow.load(model)
    found, lists = fitted.vectors(), fitted.recommend()
    top = best(found.users["vector"].to_numpy(), found.items["vector"].to_numpy())
    pairs = {"user": np.repeat(found.users["user"].to_numpy(), 10), "item": found.items["item"][top.ravel()]}
    shared = len(lists.join(pl.DataFrame(pairs), on=["user", "item"])) / len(lists)
    assert found.agreement == pytest.approx(shared, abs=0.002)
    assert found.agreement > max(0.9, fitted.vectors(2).agreement)


def test_the_command_writes_each_format(model, tmp_path, capsys):
    items, users, expected = tmp_path / "i.parquet", tmp_path / "u.npz", borrow.load(model).vectors(8)
    words = ["vectors", str(model), "--dimensions", "8", "-o", str(items), "--user-output", str(users)]
    assert status_of(words) == 0
    assert f"{expected.agreement:.1%}" in capsys.readouterr().err
    assert pl.read_parquet(items).equals(expected.items)
    with np.load(users) as saved:
        assert saved["ids"].tolist() == expected.users["user"].to_list()
        assert np.array_equal(saved["vectors"], expected.users["vector"].to_numpy())
    for wrong in (["--dimensions", "0"], ["-o", "v.txt"], ["-o", str(items), "--user-output", str(items)]):
        assert status_of(["vectors", str(model), *wrong]) == 1


@pytest.mark.slow
def test_the_recipe_for_pgvector(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        status_of(["vectors", str(model), "-o", "item_vectors.csv", "--user-output", "user_vectors.csv"]) == 0
    )
    load, query = re.findall(r"```sql\n(.*?)```", PAGE.read_text(), re.DOTALL)
    with postgres_server() as (address, server):
        if not server.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'").fetchone():
            pytest.skip("pgvector is not installed")
        for line in load.splitlines():
            if copied := re.fullmatch(r"\\copy (\w+) FROM '(.*)' (.*)", line):  # psql's own command
                with server.cursor().copy(f"COPY {copied[1]} FROM STDIN {copied[3]}") as copy:
                    copy.write(Path(copied[2]).read_bytes())
            else:
                server.execute(line)
        listed = {item for (item,) in server.execute(query.replace("'1042'", "'u7'"))}
        assert len(listed & set(borrow.load(model).recommend("u7")["item"])) >= 8

        data = borrow.Dataset.from_log(tastes(8), items=f"{address}#item_vectors")
        assert set(data.signals.attributes["items"].table["vector"].list.len()) == {64}
