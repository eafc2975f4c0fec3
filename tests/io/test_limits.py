"""Each limit refuses its file quickly, in a process that could not hold what the file stands for."""

import gzip
import json
import os
import subprocess
import sys
import zipfile

import polars as pl
import pytest
import xlsxwriter
from data.contents import rows_of

from borrow.data.dataset import Dataset
from borrow.errors import DataError
from borrow.io import limits

MEMORY_CAP = 1 << 30
CAPPED = f"""
import json, resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_CAP}, {MEMORY_CAP}))
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
from borrow.data.dataset import Dataset
from borrow.errors import DataError
for name in sys.argv[1:]:
    start = time.process_time()
    try:
        Dataset.from_log(name)
    except DataError as error:
        print(json.dumps([name, str(error), time.process_time() - start]), flush=True)
"""


def declaring_2_gib(path, member):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(member, "user,item\n")
        archive.getinfo(member).file_size = 2 << 30


def write_oversized_files(folder):
    """Each file's name, and the cause for which it is refused."""
    with (folder / "line.csv").open("wb") as file:
        file.write(b"user,item\na,b\n")
        file.truncate(2 << 30)
    # Joined end to end, compressed files are one file.
    (folder / "line.csv.gz").write_bytes(gzip.compress(b"x" * 2**20) * 2048)
    (folder / "rows.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 2**18) * 20_000)
    declaring_2_gib(folder / "rows.zip", "log.csv")
    declaring_2_gib(folder / "rows.xlsx", "xl/sharedStrings.xml")
    with xlsxwriter.Workbook(folder / "stray.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["user", "item"])
        sheet.write(1_000_000, 9_000, "stray")
    (folder / "wide.csv").write_text('user,item,"a"' + ",x" * 50_000 + "\n")
    (folder / "hollow.csv").write_text("user,item" + ",x" * 9_000 + "\n" + "a,b\n" * 100_000)
    (folder / "keys.jsonl").write_text("".join(f'{{"user": 1, "{n}": 2}}\n' for n in range(50_000)))
    pl.DataFrame(schema={str(n): pl.Int8 for n in range(10_001)}).write_parquet(folder / "wide.parquet")
    return {
        **dict.fromkeys(("line.csv", "line.csv.gz"), "a line is over 16 MiB"),
        **dict.fromkeys(("rows.csv.gz", "rows.zip", "rows.xlsx"), "expands to over 200 times"),
        **dict.fromkeys(("stray.xlsx", "hollow.csv"), "nearly all empty"),
        **dict.fromkeys(("wide.csv", "keys.jsonl", "wide.parquet"), "over 10,000 columns"),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_every_refusal_under_a_cap_on_memory_and_time(tmp_path):
    causes = write_oversized_files(tmp_path)
    one_thread = os.environ | {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *causes], cwd=tmp_path, env=one_thread, capture_output=True, text=True
    )
    refusals = [json.loads(line) for line in done.stdout.splitlines()]
    assert [name for name, _, _ in refusals] == list(causes), done.stderr
    for name, message, seconds in refusals:
        assert causes[name] in message
        assert seconds < 5, name


def test_a_line_may_be_as_long_as_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 2 << 20)
    (path := tmp_path / "log.csv").write_text("user,item,note\na,b," + "x" * ((2 << 20) - 4) + "\n")
    assert rows_of(Dataset.from_log(path)) == [("a", "b")]
    path.write_text(path.read_text().replace("a,b", "a,bc"))
    with pytest.raises(DataError, match="a line is over 2 MiB"):
        Dataset.from_log(path)
