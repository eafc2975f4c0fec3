"""Whatever a command reads, it reads in every form that a log may have."""

import gzip
import io
import zipfile

import polars as pl
import pytest
import xlsxwriter
from data.contents import contents, notes_of
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from borrow.cli.output import write_frames
from borrow.data.dataset import Dataset
from borrow.data.parsing.requests import read_ids, read_pairs
from borrow.data.tables import Feedback, ItemAttributes, ItemLinks, UserAttributes, UserLinks
from borrow.evaluation.given_lists import GivenLists

TABLE = pl.DataFrame(
    {
        "user": ["17850", "Zoë", "90071992547409931234"],
        "item": ["007", "7", "thé, vert"],
        "neighbour": ["7", "Zoë", "007"],
        "weight": ["1.5", "2", "0.25"],
    }
)
LOG = Feedback(TABLE.select("user", "item"))
CSV = TABLE.write_csv()
BY_POSITION = {"user": 1, "item": 2, "neighbour": 3, "weight": 4}


def workbook():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        rows = [["Export"], [], TABLE.columns, [17850, "007", 7, 1.5], *TABLE[1:].rows()]
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return file.getvalue()


def archive():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("table.csv", CSV)
    return file.getvalue()


EUROPEAN = TABLE.with_columns(pl.col("weight").str.replace(".", ",", literal=True)).write_csv(separator=";")
FILES = {
    "european.csv": ("Export;;;\n;;;\n" + EUROPEAN + ";;;\n").replace("\n", "\r\n").encode("cp1252"),
    "unicode.txt": TABLE.rename(lambda name: f" {name.upper()} ").write_csv(separator="\t").encode("utf-16"),
    "old-mac.csv": TABLE.write_csv(separator="|").replace("\n", "\r").encode("utf-8-sig"),
    "from-floats.csv.gz": gzip.compress(CSV.replace("17850", "17850.0").encode()),
    "packed.zip": archive(),
    "book.xlsx": workbook(),
    "colons.dat": "\n".join(map("::".join, [TABLE.columns, *TABLE.rows()])).encode(),
}


def as_every_kind(source, positions=None):
    def named(*roles):
        return positions and {role: positions[role] for role in roles}

    data = Dataset(
        LOG,
        signal=Feedback(source, columns=named("user", "item", "weight")),
        domain=Feedback(source, columns=named("user", "item", "weight"), domain="other"),
        items=ItemAttributes(source, columns=named("item")),
        users=UserAttributes(source, columns=named("user")),
        alike=ItemLinks(source, columns=named("item", "neighbour", "weight")),
        friends=UserLinks(source, columns=named("user", "neighbour", "weight")),
    )
    return [
        contents([data.ids, data.signals.interactions, data.signals.links]),
        [(table.index.tolist(), table.table[:, -1].to_list()) for table in data.signals.attributes.values()],
        read_pairs(source, named=named("user", "item")).rows(),
        read_ids(source, "item", named=named("user", "item")).to_list(),
    ]


@pytest.fixture(scope="module")
def expected():
    return as_every_kind(TABLE)


@pytest.mark.parametrize("name", FILES)
def test_every_table_in_every_form(tmp_path, expected, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert as_every_kind(tmp_path / name) == expected
    data = Dataset(LOG)
    assert contents(GivenLists.read(tmp_path / name, data)) == contents(GivenLists.read(TABLE, data))


def test_every_table_without_a_header(tmp_path, expected):
    TABLE.write_csv(tmp_path / "bare.csv", include_header=False)
    assert as_every_kind(tmp_path / "bare.csv", BY_POSITION) == expected


def test_every_table_as_a_folder(tmp_path, expected):
    TABLE[:1].cast({"user": pl.Int32}).write_parquet(tmp_path / "0.parquet")
    TABLE[1:].write_csv(tmp_path / "1.csv")
    assert as_every_kind(tmp_path) == expected


def test_what_happens_to_links_is_reported():
    links = pl.DataFrame({"item": ["7", "7", "7"], "neighbour": ["007", "007", None], "weight": [None, 2, 1]})
    assert notes_of(Dataset(LOG, alike=ItemLinks(links))) == {"no-id": 1, "repeated-links": 1, "no-weight": 1}


AWKWARD = ["NA", "1E+15", *"=+-@'\",;|\\ \t\r\n07é"]
awkward_ids = st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=4).map("".join)


quick = settings(max_examples=30, deadline=None, derandomize=True, phases=[Phase.generate])


@quick
@given(st.lists(st.tuples(awkward_ids, awkward_ids), min_size=1, max_size=4))
def test_any_ids_that_borrow_writes_read_back(tmp_path_factory, pairs):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_frames([pl.DataFrame(pairs, schema=["user", "item"], orient="row")], path)
    assert read_pairs(path).rows() == pairs


@quick
@given(
    st.lists(st.tuples(*[st.text("ab09é", min_size=1, max_size=4)] * 2), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["always", "necessary"]),
    st.sampled_from(["", "Sales, by day\n\n"]),
)
def test_any_dialect_gives_the_same_rows(tmp_path_factory, pairs, separator, end, encoding, quoting, title):
    frame = pl.DataFrame(pairs, schema=["user", "item"], orient="row")
    text = title + frame.write_csv(separator=separator, quote_style=quoting)
    (path := tmp_path_factory.getbasetemp() / "dialect.csv").write_bytes(
        text.replace("\n", end).encode(encoding)
    )
    assert read_pairs(path).rows() == pairs
