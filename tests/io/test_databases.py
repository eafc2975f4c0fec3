"""Tables and queries of SQLite, DuckDB and a PostgreSQL server that these tests start."""

import sqlite3
import sys
import traceback
from contextlib import closing
from datetime import datetime
from pathlib import Path

import duckdb
import pytest
from data.contents import notes_of, rows_of
from postgres_server import postgres_server

import borrow
from borrow.cli import main
from borrow.data.parsing.requests import read_ids, read_pairs
from borrow.errors import DataError

SHOP = """
CREATE TABLE "order" (
    customer BIGINT, sku TEXT, rating DECIMAL(4, 3), created_at TIMESTAMPTZ, invoice DECIMAL(30, 0)
);
INSERT INTO "order" VALUES
    (9007199254740993, '007', 4.125, '2024-02-03 10:30:00+01:00', 1),
    (2, 'NA', 1, '2024-02-03 09:30:00+00:00', 2),
    (2, 'salt, "coarse"', NULL, '2024-02-03 04:00:00-05:30', 3),
    (NULL, '7', 2, '2024-02-03 09:30:00+00:00', NULL),
    (3, NULL, 2, NULL, NULL);
CREATE TABLE products (sku TEXT, price DECIMAL(8, 3), title TEXT);
INSERT INTO products VALUES ('007', 1.125, 'Thé'), ('7', NULL, '');
"""
MOMENT = 1706952600


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as (address, server):
        server.execute(SHOP + "CREATE SEQUENCE counter")
        yield address


@pytest.fixture(params=["postgres", "sqlite", "duckdb"])
def database(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    path = tmp_path / "my shop.db"
    if request.param == "sqlite":
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(SHOP)
    else:
        with duckdb.connect(path, config={"autoinstall_known_extensions": False}) as connection:
            connection.execute(SHOP)
    return str(path)


def test_ids_decimals_zones_and_nulls(database):
    data = borrow.Dataset.from_log(
        f"{database}#order",
        conventions=borrow.Conventions(decimal="comma"),
        items=borrow.ItemAttributes(f"{database}#products"),
    )
    assert rows_of(data, "rating", "time") == [
        (2, "NA", 1, MOMENT),
        (9007199254740993, "007", 4.125, MOMENT),
        (None, "7", 2, MOMENT),
    ]
    assert rows_of(data, "time", signal="unrated") == [(2, 'salt, "coarse"', MOMENT)]
    assert notes_of(data).keys() == {"no-item", "unrated", "guests", "no-overlap"}
    assert set(data.signals.attributes["items"].table.rows()) == {(1.125, "Thé"), (None, None)}


def test_a_mistyped_column_in_quotes_is_refused(database):
    with pytest.raises(DataError, match="usr_id"):
        read_pairs(f'{database}#SELECT "usr_id" AS "user", sku FROM "order"')
    query = f"""{database}#SELECT "sku" FROM "order" WHERE sku = 'salt, "coarse"' -- it's "so"."""
    assert read_ids(query, "item").to_list() == ['salt, "coarse"']


def test_sqlites_julian_days_are_times(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript(SHOP)
    query = 'SELECT customer, sku, julianday(created_at) AS ts FROM "order"'
    assert read_pairs(f"{tmp_path}/shop.db#{query}")["time"].to_list() == [*4 * [MOMENT], None]


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_S", "TIMESTAMP_NS"])
def test_duckdbs_infinity_is_a_gap_and_its_own_types_do_not_stop_a_read(tmp_path, kind):
    duckdb.connect(tmp_path / "shop.duckdb").close()
    others = (
        "INTERVAL 2 HOUR AS wait, [INTERVAL 1 DAY] AS waits, union_value(n := 2) AS either, "
        "'10:00:00+01'::TIMETZ AS clock, {'a': union_value(n := 2)} AS nested, "
        "'101'::BIT AS bits, uuid() AS tag, 1::HUGEINT AS big"
    )
    rows = "VALUES ('infinity'), ('-infinity'), ('1970-01-02')"
    source = (
        f"{tmp_path}/shop.duckdb#SELECT 1 AS user, x AS item, x::{kind} AS ts, {others} FROM ({rows}) t(x)"
    )
    assert read_pairs(source)["time"].to_list() == [None, None, 86_400]
    data = borrow.Dataset.from_log(source, items=borrow.ItemAttributes(source))
    assert data.signals.attributes["items"].table["wait"].to_list() == [7200] * 3


def test_an_array_of_floats_is_a_vector(postgres):
    items = borrow.ItemAttributes(f"{postgres}#SELECT '7' AS sku, ARRAY[0.5, 2]::real[] AS embedding")
    data = borrow.Dataset.from_log(f"{postgres}#order", items=items)
    assert data.signals.attributes["items"].table["embedding"].to_list() == [[0.5, 2]]


def test_a_query_is_any_input(database):
    query = f"{database}#SELECT sku, sku FROM products WHERE sku LIKE '0%' AND 4/2 = 2 -- a #comment"
    assert read_ids(query, "item", named={"item": 2}).to_list() == ["007"]
    assert read_ids(f"{database}#select sku from products where 1 = 0;", "item").is_empty()
    assert read_ids(f'{database}#SELECT invoice FROM "order"', "user").cast(int).to_list() == [1, 2, 3]
    pairs = read_pairs(f"{database}#WITH o AS (SELECT * FROM \"order\") SELECT * FROM o WHERE sku = '7'")
    assert pairs.rows() == [(None, "7", MOMENT)]


@pytest.mark.parametrize(
    ("what", "cause"),
    [
        ("", "add #TABLE or #SELECT"),
        ("#absent", "absent"),
        ("#DELETE FROM products", "cannot be read"),
        ("#SELECT 1; DELETE FROM products", "cannot be read"),
        ("#SELECT 1) AS a; COMMIT; DELETE FROM products; SELECT * FROM (SELECT 1", "cannot be read"),
        ("#WITH gone AS (DELETE FROM products RETURNING *) SELECT * FROM gone", "cannot be read"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(database, what, cause):
    with pytest.raises(DataError, match=cause) as caught:
        read_ids(database + what, "item")
    assert "\n" not in str(caught.value)
    assert len(read_ids(f"{database}#products", "item")) == 2


def test_a_missing_database_is_not_created(tmp_path):
    with pytest.raises(DataError, match="there is no file"):
        read_ids(f"{tmp_path}/absent.sqlite#items", "item")
    assert not list(tmp_path.iterdir())


def test_sqlite_cells_of_mixed_types(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as connection:
        connection.executescript(
            "CREATE TABLE t (user, item, rating);"
            "INSERT INTO t VALUES (9007199254740993, 7, 1), (17850.0, '007', 2.5), (17850, x'ff', 3)"
        )
    assert rows_of(borrow.Dataset.from_log(f"{tmp_path}/shop.sqlite#t"), "rating") == [
        ("17850", "007", 2.5),
        ("17850", "ff", 3),
        ("9007199254740993", "7", 1),
    ]


def test_postgresql_types_and_its_read_only_transaction(postgres):
    items = """SELECT 123456789012345678901234567890::numeric AS item, ARRAY['a b', 'c,d'] AS tags,
        true AS new, DATE '2024-02-03' AS added, 0.1::real AS mass, 'x'::char(3) AS code,
        12.5::money AS price, INTERVAL '1 hour' AS length, 'NaN'::numeric AS gap"""
    data = borrow.Dataset.from_log(f"{postgres}#order", items=borrow.ItemAttributes(f"{postgres}#{items}"))
    found = data.signals.attributes["items"]
    assert data.ids.items[found.index].to_list() == ["123456789012345678901234567890"]
    assert found.table.rows() == [(["a b", "c,d"], True, datetime(2024, 2, 3), 0.1, "x", 12.5, 3600)]
    with pytest.raises(DataError, match="read-only"):
        read_ids(f"{postgres}#SELECT nextval('counter')", "item")


def test_the_password_reaches_no_output(postgres, tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, arguments)))
        return stopped.value.code

    log, model = (
        f"{postgres}#SELECT 'u' || n / 9 AS user, n % 23 AS item FROM generate_series(1, 400) n",
        tmp_path / "m",
    )
    assert run("fit", log, "--items", f"{postgres}#products", "--model", "popular", "-o", model) == 0
    assert run("inspect", model, "--json") == 0
    assert run("recommend", model, "--for", log, "--deny", f"{postgres}#products") == 0
    assert run("evaluate", log, "--model", "popular", "--lists", log, "--report", tmp_path / "r.html") == 0
    for mistake in (["--signal", f"{postgres}#order"], [f"{postgres}#order"], ["--items", postgres]):
        assert run("inspect", log, *mistake) == 1
    written = "".join(capsys.readouterr()).encode() + b"".join(map(Path.read_bytes, tmp_path.iterdir()))
    assert b"PostgreSQL#products" in written
    assert b"xyzzy" not in written


def test_the_password_reaches_no_traceback(postgres):
    socket = postgres.partition("?")[2]
    passwords = ["xyzzy", "xyzzy@plugh", "xyzzy/plugh", "xyzzy#plugh", "xyzzy?plugh", "xyzzy%plugh"]
    sources = [f"postgresql://ann:{password}@/postgres?{socket}#order" for password in passwords]
    sources += [
        f"postgresql:///postgres?{socket}&user=ann&password=xyzzy&plugh#order",
        f"postgresql://ann:xyzzy@/postgres?{socket}/absent#order",
        f"{postgres}#absent",
        Path(f"{postgres}#order"),
        f"other://ann:xyzzy@/shop?{socket}",
        f"{socket} password=xyzzy",
    ]
    for source in sources:
        with pytest.raises(DataError) as caught:
            borrow.Dataset.from_log(source)
        told = "".join(traceback.format_exception(caught.value)) + repr(borrow.Events(source))
        assert "xyzzy" not in told
        assert "plugh" not in told


def test_without_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(DataError, match=r'pip install "\.\[db\]"'):
        read_ids(f"postgresql:///shop?host={tmp_path}#items", "item")
