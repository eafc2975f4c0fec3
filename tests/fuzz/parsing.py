"""Fuzz the parsing that borrow does itself. Any input must give a result or a one-line `BorrowError`.

    pip install atheris
    python tests/fuzz/parsing.py -max_total_time=180

The first byte of an input chooses the parser. Failures are printed, once for each place, and the run goes on.
"""

import io
import sys
import tempfile
import traceback
from pathlib import Path
from unittest.mock import patch

LOG = "user,item,event,weight,time,title\nann,007,buy,2,2024-02-03,Tea\nbo,7,buy,,2024-02-04,\n"


def read(content, **options):
    from borrow.data.dataset import Dataset

    with patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(content))):
        data = Dataset.from_log("-", **options)
    data.signals.check()
    data.summary()


def where(content):
    read(LOG.encode(), where=content.decode(errors="replace"))


def duration(content):
    from borrow._utils.durations import seconds_in

    assert 0 < seconds_in(content.decode(errors="replace")) < 2**62


def cells(content):
    import polars as pl

    return pl.Series("cells", content.decode(errors="replace").split("\n"))


def times(content):
    from borrow.data.parsing.timestamps import seconds

    assert seconds(cells(content), None, textual=True).abs().lt(2**48).all()


def numbers(content):
    from borrow.data.parsing.values import numbers

    assert numbers(cells(content), None, point_is_likely=True).is_finite().all()


def double_colons(content):
    from borrow.io.delimited import read_delimited
    from borrow.io.roles import Wanted

    read_delimited(content, ".dat", Wanted(("user", "item"), named={"user": "1", "item": "2"}), None)


def attributes(content):
    from borrow.data.dataset import Dataset
    from borrow.data.tables import Events, ItemAttributes

    log = cells(b"a").to_frame("user").with_columns(item=1)
    with patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(content))):
        Dataset(Events(log), items=ItemAttributes("-")).summary()


def column_option(content):
    role, _, column = content.decode(errors="replace").partition("=")
    read(LOG.encode(), columns={role: column})


SEEDS = {
    where: ["item NOT IN ('POST', '7') AND time >= '2024-01-01'", "weight / 2 > 0 OR title LIKE 'T%'"],
    duration: ["30d", "1.5 h"],
    times: ["2023-04-17T16:05:00+02:00\n1681740300000", "4/17/23 2:05 PM\n17 Apr 2023", "45033,5\n20230417"],
    numbers: ["1.234,5\n(2)\n3 €", "1e3\n1,234.5\n2-"],
    read: [LOG, 'Title\n\n"User ID";sku;stars\r\n"a;b";"7";4,5\r\n;;\r\n'],
    double_colons: ['1::2::3\n4::a "b"::6\n'],
    attributes: ["id,tags,added,price\n1,a|b,03.04.2020,1.5\n1,c,,#DIV/0!\nTotal,,,2\n"],
    column_option: ["user=1", "rating=weight"],
}
WORDS = [
    *("user", "item", "rating", "time", "weight", "order", "domain", "event", "NULL", "::"),
    *("1e99", "9223372036854775807", "-1", "24:00", "0000", "Z"),
    *(" AND ", " IS NULL", " BETWEEN ", " LIKE ", " ~ ", "CAST(", " AS INT)", "*", "(SELECT ", "COUNT(", "'"),
    *(r"\x00", r"\x0d", r"\x22", r"\x5c", r"\xff\xfe", r"\xd9\xa3"),
]


def parse(data):
    """Raises only if the parser is at fault."""
    from borrow.errors import BorrowError

    try:
        list(SEEDS)[data[0] % len(SEEDS)](data[1:])
    except BorrowError as error:
        if "\n" in str(error):
            raise AssertionError("the message has several lines") from error


def seeds():
    return [bytes([n]) + text.encode() for n, texts in enumerate(SEEDS.values()) for text in texts]


def main():
    import atheris

    with atheris.instrument_imports(include=["borrow"]):
        pass

    seen = set()

    def one_input(data):
        try:
            if data:
                parse(data)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if "borrow" in Path(frame.filename).parts] or frames
            if (place := (type(error), own[-1].name, own[-1].lineno)) not in seen:
                seen.add(place)
                print(f"FAILED in {place[1]}:{place[2]}: {error!r:.200} on {data!r}", flush=True)

    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        Path(corpus, "words").write_text("".join(f'"{word}"\n' for word in WORDS))
        atheris.Setup(
            [*sys.argv, "-max_len=300", "-len_control=0", f"-dict={corpus}/words", corpus], one_input
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
