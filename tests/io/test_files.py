"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import io
import itertools
import random
import subprocess
import sys
import zipfile
from datetime import datetime

import pandas as pd
import polars as pl
import pytest
from data.contents import contents, notes_of, rows_of

from borrow.data.dataset import Dataset
from borrow.data.reading import Conventions
from borrow.errors import DataError
from borrow.io import limits
from borrow.io.delimited import utf8

HEADER = ["user", "item", "rating", "date"]
ROWS = [
    ["Noémie", "0042", "4.5", "2024-02-13"],
    ["Noémie", "42", "2", "2024-02-14"],
    ["Björn", "0042", "0.5", "2024-02-03"],
    ["90071992547409931234", "salt, coarse", "3", "2024-03-01"],
]
CLEAN = pl.DataFrame(ROWS, schema=HEADER, orient="row")
CSV = CLEAN.write_csv()
SEMICOLONS = CLEAN.with_columns(pl.col("rating").str.replace(".", ",", literal=True)).write_csv(separator=";")


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Dataset.from_log(tmp_path / name, **options)

    return read


def is_clean(data):
    return contents(data) == contents(Dataset.from_log(CLEAN))


def test_the_clean_file_is_read_as_written(read):
    assert rows_of(read(CSV), "rating", "time") == [
        ("90071992547409931234", "salt, coarse", 3, 1709251200),
        ("Björn", "0042", 0.5, 1706918400),
        ("Noémie", "0042", 4.5, 1707782400),
        ("Noémie", "42", 2, 1707868800),
    ]


SAVED = {
    "tabs.tsv": CLEAN.write_csv(separator="\t"),
    "pipes.txt": CLEAN.write_csv(separator="|"),
    "decimal-commas.csv": SEMICOLONS,
    "all-quoted.csv": CLEAN.write_csv(quote_style="always"),
    "marked.csv": CSV.encode("utf-8-sig"),
    "utf-16.csv": CSV.encode("utf-16"),
    "windows.csv": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "mixed-ends.csv": CSV.replace("\n", "\r\n", 2).rstrip(),
    "short-title.csv": "Ratings, all of them\n\n" + CSV,
    "padded-title.csv": "Export;;;\n;;;\n" + SEMICOLONS,
    "separator-line.csv": "sep=;\n" + SEMICOLONS,
    "empty-rows.csv": CSV.replace("\n", "\n,,,\n\n , ,,\n"),
    "loose-header.csv": CSV.replace("user,item,rating", " User ID ,ITEM_id,Stars"),
    "spaces.csv": CSV.replace(",0042,", ", 0042 ,"),
    "trailing-commas.csv": CSV.replace("\n", ",\n").replace("date,", "date"),
    "joined.csv": CLEAN[:2].write_csv() + CLEAN[2:].write_csv(),
    "nul-padded.csv": CSV.replace(",0042,", ",0042\0\0,"),
    "packed-twice.zip": zipped(**{"a.csv.gz": gzip.compress(CSV.encode())}),
    "guarded-zeros.csv": CSV.replace("0042", '"=""0042"""'),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "packed.zip": zipped(
        **{"a.csv": CLEAN[:1].write_csv(), "b.csv": CLEAN[1:].write_csv(), "README.txt": "hi"}
    ),
    "lines.jsonl": CLEAN.write_ndjson(),
    "array.json": CLEAN.write_json(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_saved_another_way_gives_the_same_data(read, name):
    assert is_clean(read(SAVED[name], name))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bare.csv", CLEAN.write_csv(include_header=False)),
        ("ratings.dat", "\n".join("::".join(row) for row in ROWS)),
        ("headed.csv", CSV),
    ],
)
def test_columns_by_position(read, name, content):
    assert is_clean(read(content, name, columns={"user": 1, "item": 2, "rating": 3, "timestamp": 4}))


def test_a_first_row_of_small_numbers_is_not_a_header(read):
    assert rows_of(read("1,2\n3,4\n", columns={"user": 1, "item": 2})) == [("1", "2"), ("3", "4")]


@pytest.mark.parametrize("name", ["Иван", "李雷", "😀", "ŐÅ§¶Ã", "é\x1b[31m"])
def test_utf8_is_never_mistaken_even_late_in_a_file(read, name):
    assert name in read("user,item\n" + "a,b\n" * 40_000 + f"{name},c\n").ids.users.ids


def test_a_short_name_in_any_script_is_utf8():
    draw = random.Random(0)
    for first in (0xC0, 0x400, 0x3040, 0x4E00, 0x8000, 0xAC00, 0x1F600) * 30:
        name = "".join(chr(first + draw.randrange(200)) for _ in range(draw.randint(1, 4)))
        text = f"user,item\nann,tea\n{name},jam{draw.choice(['', chr(0)])}\n".encode()
        assert utf8(text, None) == utf8(text, "cp1250") == (text, None)


def test_a_guessed_encoding_is_reported_and_can_be_overruled(read):
    czech = "user,item\nJiří,čaj\n".encode("cp1250")
    assert "encoding" in notes_of(read(czech))
    assert rows_of(read(czech, conventions=Conventions(encoding="cp1250"))) == [("Jiří", "čaj")]


def test_a_named_encoding_leaves_unicode_files_alone(read):
    for encoding in ("utf-8", "utf-16"):
        assert is_clean(read(CSV.encode(encoding), conventions=Conventions(encoding="cp1250")))
    wide = read("user,item\na,b".encode("utf-16-be"), conventions=Conventions(encoding="utf-16-be"))
    assert rows_of(wide) == [("a", "b")]


def test_rows_above_the_header_and_files_beside_the_tables_are_reported(read):
    assert notes_of(read(SAVED["short-title.csv"])) == {"title": 1}
    assert notes_of(read(SAVED["packed.zip"], "log.zip")) == {"skipped-files": 1}


def test_quotes_that_enclose_nothing_are_text(read):
    data = read('user\titem\nann\t12" single\nbo\t7" single\ncy\ttape\n', "log.tsv")
    assert rows_of(data) == [("ann", '12" single'), ("bo", '7" single'), ("cy", "tape")]


@pytest.mark.parametrize(
    ("last_line", "item"), [('bo,"salt, coarse"', "salt, coarse"), ('bo,12" single', '12" single')]
)
def test_the_first_quote_may_come_late(read, last_line, item):
    assert rows_of(read("user,item\n" + "ann,tea\n" * 20_000 + last_line))[-1] == ("bo", item)


def test_quotes_escaped_with_a_backslash(read):
    assert rows_of(read('user,item\nann,"the \\"best\\", tea"\n')) == [("ann", 'the "best", tea')]


def test_commas_in_cells_do_not_outvote_the_header(read):
    assert rows_of(read("user\titem\nann\ta, b, c\nbo\td, e, f\n")) == [("ann", "a, b, c"), ("bo", "d, e, f")]


def test_quoted_lines_may_straddle_the_end_of_the_sample(read):
    review = '"' + 'so, so ""good""\n' * 300 + 'the end"'
    data = read("user,item,rating,text\n" + "".join(f"u{n},i,3,{review}\n" for n in range(60)))
    assert len(data.signals.target) == 60
    assert data.signals.target.text.str.ends_with('"good"\nthe end').all()


@pytest.mark.parametrize("rows_before", [1, 500])
def test_an_unquoted_separator_is_refused_rather_than_misread(read, rows_before):
    with pytest.raises(DataError, match="more cells than the header"):
        read("user,item\n" + "ann,tea\n" * rows_before + "bo,salt, coarse\n")


def test_a_workbook(tmp_path):
    path = tmp_path / "shop.xlsx"
    cells = pd.DataFrame({"User": [17850, 3], "Item": ["007", 7], "Date": [datetime(2024, 2, 3, 9, 30)] * 2})
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        pd.DataFrame({"about": ["February"]}).to_excel(book, sheet_name="Cover")
        cells.to_excel(book, sheet_name="Sales", startrow=2, index=False)
    assert rows_of(Dataset.from_log(path), "time") == [("17850", "007", 1706952600), ("3", "7", 1706952600)]


def test_a_workbook_with_two_logs_needs_a_choice(tmp_path):
    path = tmp_path / "shop.xlsx"
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        for name in ("views", "sales"):
            pd.DataFrame({"user": ["ann"], "item": [name]}).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(DataError, match=r"FILE#SHEET.*'views', 'sales'"):
        Dataset.from_log(path)
    assert rows_of(Dataset.from_log(f"{path}#sales")) == [("ann", "sales")]


def test_folders_and_globs(tmp_path):
    folder = tmp_path / "export [1]"
    folder.mkdir()
    CLEAN[:1].write_parquet(folder / "0.parquet")
    CLEAN[1:].select(reversed(HEADER)).rename(str.upper).write_csv(folder / "1.csv")
    (folder / "_SUCCESS").touch()
    assert is_clean(Dataset.from_log(folder))
    assert is_clean(Dataset.from_log(tmp_path / "*" / "[01].*"))
    CLEAN.drop("date").write_csv(folder / "2.csv")
    with pytest.raises(DataError, match="only some of the files have the column 'date'"):
        Dataset.from_log(folder)


def test_partition_folders_are_columns(tmp_path):
    for behaviour in ("view", "purchase"):
        (folder := tmp_path / f"event={behaviour}").mkdir()
        pl.DataFrame({"user": [1], "item": [behaviour]}).write_parquet(folder / "part.parquet")
    assert rows_of(Dataset.from_log(tmp_path, "purchase"), signal="view") == [(1, "view")]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    assert is_clean(Dataset.from_log("-"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("log.csv", "", "it is empty"),
        ("log.csv", "user,item\n", "no rows"),
        ("log.csv", "user,item\nann,\n", "no usable rows"),
        ("log.csv", "Kunde;item\n1;2\n", r"no user column; name it with --column user=NAME.*'Kunde'"),
        ("log.csv", "user,item,sku\n1,2,3\n", "both 'item' and 'sku' could be the item"),
        ("log.csv", "user,item,item\n1,2,3\n", "both 'item' and 'item_' could be the item"),
        ("log.csv", "user,item\n1,9.0072E+15\n", "a spreadsheet has rounded an id"),
        ("log.csv", 'user,item\n1,"a, b"\n2,12" x\n3,c\n4,7" y\n5,d\n', "a quote is out of place"),
        ("log.csv", '"user","item"\n"1","a "b" c"\n"2","12"x"\n', "a quote is out of place"),
        ("log.csv", "user;item\n14.000;a\n14.001;a\n14;a\n", "thousands points"),
        ("log.csv", "x" * 200_000, "first line is over"),
        ("log.csv", "," * 20_000 + "\n", "over 10,000 columns"),
        ("log.csv", bytes(range(256)), "known encoding"),
        ("log.csv", CSV.encode("utf-16-le"), "known encoding"),
        ("log.parquet", CSV, "cannot be read"),
        ("log.jsonl", '{"user": 1, "item": 2, "rating": NaN}', "null for NaN"),
        ("log.jsonl", '{"user": 1, "item"', "cannot be read"),
        ("log.jsonl", '{"user": 1, "item": [1, 2]}', "ids must be numbers or text"),
        ("log.xlsx", CSV, "not a whole workbook"),
        ("log.csv.gz", gzip.compress(CSV.encode())[:-9], "cannot be unpacked"),
        ("log.zip", CSV, "cannot be unpacked"),
    ],
    ids=itertools.count(),
)
def test_a_bad_file_gets_one_line_that_names_it_and_the_cause(read, name, content, cause):
    with pytest.raises(DataError, match=f"^{name}: .*{cause}") as caught:
        read(content, name)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["absent.csv", "absent/*.parquet", "scheme://absent/log.parquet"])
def test_a_missing_file(name):
    with pytest.raises(DataError, match="there is no file"):
        Dataset.from_log(name)


def test_an_archive_may_expand_only_so_far(read, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 1000)
    with pytest.raises(DataError, match="expands to over 200 times"):
        read(gzip.compress(b"user,item\n" + b"a,b\n" * 100_000), "log.csv.gz")


def test_parquet_and_pandas_need_neither_text_readers_nor_pyarrow(tmp_path):
    CLEAN.write_parquet(tmp_path / "log.parquet")
    script = """
import sys
sys.modules.update(dict.fromkeys(["pyarrow", "duckdb", "charset_normalizer", "fastexcel"]))
import pandas as pd
from borrow.data.dataset import Dataset
when = pd.to_datetime(["2024-01-01 01:00+01:00"] * 2)
frame = pd.DataFrame({"user": ["a", None], "item": pd.Categorical(["x", "y"]), "time": when})
print(Dataset.from_log(frame).signals.target.time, len(Dataset.from_log("log.parquet").signals.target))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[1704067200 1704067200] 4\n", done.stderr
