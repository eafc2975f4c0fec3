"""Matrices and baskets, reshaped to a row for each user and item.

They are read a line at a time, since a sparse matrix is far larger as a grid than as rows.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain, compress, islice, pairwise
from typing import Any
from zlib import crc32

import polars as pl

from borrow.data.parsing.values import GAPS, NO, TOTAL, YES
from borrow.data.reading import Conventions
from borrow.errors import DataError, choices
from borrow.io.headers import HEADER_WITHIN_ROWS
from borrow.io.roles import Lines, Wanted

_NUMBER = re.compile(r"[+-]?\d+([.,]\d*)?")
_NUMBERED_ITEM = re.compile(r"(item|product)[\W_]*\d+", re.IGNORECASE)
_NO_BASKET = re.compile(r"#( |$)|sep=|```")
"""Comments, and what a spreadsheet or a web page puts round a table."""
_HEADING = re.compile(r"items?|item\(s\)|products?|baskets|transactions?", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d]{3,}\W*")
_TITLE_LINES = 4
_TICKS = (*YES, "x", "\N{CHECK MARK}")
_FEW_ROWS = 10
_SCHEMA = {"user": pl.String, "item": pl.String}


def baskets(titles: list[str], lines: Lines, header: Sequence[str] | None) -> pl.DataFrame:
    """Each line is a guest's order. A header, if there is one, numbers its columns: Item 1, Item 2.

    `titles` gathers the lines at the top that are left out.
    """
    lines = ((n, row) for n, row in lines if any(map(_text, row)) and not _NO_BASKET.match(_text(row[0])))
    top = [] if header else list(islice(lines, _TITLE_LINES + 1))
    at = next((n for n, (_, row) in enumerate(top) if _counts_up(row)), None)
    if at is not None:
        titles += (_text(row[0]) for _, row in top[:at])
        header, top = top[at][1], top[at + 1 :]
    rows = (row for _, row in chain(top, lines))
    if header and _counts_up(header):
        numbered = [_NUMBERED_ITEM.fullmatch(_text(cell)) for cell in header]
        rows = (list(compress(row, numbered)) for row in rows)
    cells = (chain.from_iterable(own if isinstance(own, list) else [own] for own in row) for row in rows)
    orders = [sorted(filter(None, map(_text, row))) for row in cells]
    n_titles = 0 if header else _title_length(orders, [line for line, _ in top])
    titles += map(" ".join, orders[:n_titles])
    orders = sorted(orders[n_titles:])
    # The ids depend on the contents alone, so that another file's orders are others.
    digest = crc32(repr(orders).encode())
    frame = pl.DataFrame({"item": orders}, schema={"item": pl.List(pl.String)}).filter(
        pl.col("item").list.len() > 0
    )
    order = pl.format(f"{digest:x}-{{}}", pl.int_range(pl.len()))
    return frame.with_columns(user=pl.lit(None, pl.String), order=order).explode("item")


def _title_length(orders: list[list[str]], lines: list[int]) -> int:
    """How many of the first orders, which are on `lines`, are a title. A title is unlike what is below it."""
    steps = [below - above for above, below in pairwise(lines)]
    # An empty line ends a title, unless all lines have one between them.
    end = next((n + 1 for n, step in enumerate(steps) if step > 1), 0) if 1 in steps else 0
    for length in filter(None, (end, 1)):
        title, items = list(chain(*orders[:length])), set(chain.from_iterable(orders[length:]))
        if not items:
            continue
        if all(map(str.isdecimal, items)):
            if all(any(_WORD.fullmatch(word) for word in " ".join(row).split()) for row in orders[:length]):
                return length
        elif items.isdisjoint(title):
            words = max(len(cell.split()) for cell in title)
            if length == end and words > 1 and len(title) <= length + 1:
                return length
            usual = max(len(item.split()) for item in items) + (len(orders) < _FEW_ROWS)
            if len(title) == 1 and (words > usual or _HEADING.fullmatch(title[0])):
                return length
    return 0


def _counts_up(header: Sequence[Any]) -> bool:
    """Whether a line is Item 1, Item 2 and so on, and not a basket of items with such names."""
    numbers = [int(re.sub(r"\D", "", cell)) for cell in map(_text, header) if _NUMBERED_ITEM.fullmatch(cell)]
    return len(numbers) > 1 and numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[-1] + 1))


def matrix(
    wanted: Wanted, conventions: Conventions, lines: Lines, header: Sequence[str] | None
) -> pl.DataFrame:
    """A row for each user and a column for each item. Cells other than 1 give the column `value`."""
    if header is None:
        header, lines = _header(lines, wanted)
    at = _user_column(header, wanted)
    is_item = [n != at and bool(name) and not _is_margin(name) for n, name in enumerate(header)]
    absent: set[str] = set()
    value_of = _cell_reader(conventions, absent)
    users: dict[str, int] = {}
    items, cells, counts = list[str](), list[str](), list[int]()
    for number, (line, row) in enumerate(lines, start=1):
        user = str(number) if at is None else _text(row[at]) if at < len(row) else ""
        if any(map(_text, row[len(header) :])):
            raise DataError(f"line {line:,}: a row has more cells than the header; give each item a column")
        if not any(map(_text, row)) or _is_margin(user) or list(row) == header:
            continue
        if user and users.setdefault(user, line) != line:
            fix = "name the users' column with --column user=NAME, or number the rows with --column user="
            raise DataError(f"line {line:,}: the user {user!r} is on line {users[user]:,} too; {fix}")
        users.setdefault(user or f"\0{line}", line)
        try:
            values = list(map(value_of, compress(row, is_item)))
        except DataError as error:
            raise DataError(f"line {line:,}: {error}") from None
        items += compress(compress(header, is_item), values)
        cells += filter(None, values)
        counts.append(len(cells))
    if absent == {"gap", "zero"} and conventions.zero is None and conventions.unrated is None:
        raise DataError(
            "it has both empty cells and zeros; say what 0 means with --zero unrated or --zero rating"
        )
    ends = pl.Series(counts, dtype=pl.Int64)
    owner = ends.search_sorted(pl.int_range(len(cells), eager=True), "right")
    ids = pl.Series([None if user.startswith("\0") else user for user in users], dtype=pl.String)
    frame = pl.DataFrame({"user": ids.gather(owner), "item": items}, schema=_SCHEMA)
    if set(cells) <= {"1"}:
        return frame
    frame = frame.with_columns(value=pl.Series(cells))
    # Some sets start each row with its number of ratings.
    is_first, n_others = pl.col("item") == header[0], (pl.len().over("user") - 1).cast(pl.String)
    tallies = frame.filter(is_first & (pl.col("value") == n_others))
    return frame.filter(~is_first) if at is None and len(tallies) == len(ids) > _FEW_ROWS else frame


def _header(lines: Lines, wanted: Wanted) -> tuple[list[str], Lines]:
    """The first of the fullest rows, and the lines below it. Without one, columns go by their position."""
    top = list(islice(lines, HEADER_WITHIN_ROWS))
    filled = [sum(map(bool, map(_text, row))) for _, row in top]
    at = next((n for n, count in enumerate(filled) if count >= max(max(filled) - 1, 2)), 0)
    header = list(map(_text, top[at][1])) if top else []
    names = list(filter(None, header[1:]))
    if len(set(names)) == len(names) or not all(map(_NUMBER.fullmatch, names)):
        # R leaves out the corner above its row names.
        is_short = bool(top[at + 1 :]) and all(
            len(row) == len(header) + 1 and row[-1] for _, row in top[at + 1 :]
        )
        return [""] * is_short + header, chain(top[at + 1 :], lines)
    if "user" not in wanted.named:
        fix = "name the users' column with --column user=1, or number the rows with --column user="
        raise DataError(f"no row names the items, so they would go by their position; {fix}")
    return [str(n + 1) for n in range(max(len(row) for _, row in top))], chain(top, lines)


def _user_column(header: Sequence[str], wanted: Wanted) -> int | None:
    if (name := wanted.named.get("user")) == "":
        return None
    if name is not None and name.isdecimal() and 0 < int(name) <= len(header):
        return int(name) - 1
    found = wanted.columns_for("user", header)
    if name and not found:
        raise DataError(f"there is no column {name!r} for the user; {choices(name, header)}")
    return header.index(found[0]) if found else 0


def _cell_reader(conventions: Conventions, absent: set[str]) -> Callable[[Any], str]:
    """Gives a cell's value, or "" if it says that there is none. `absent` gathers how cells say so."""
    marks = conventions.marks
    keeps_zeros = 0 not in marks and (conventions.zero == "rating" or bool(marks))

    @cache
    def value_of(cell: Any) -> str:
        text = _text(cell)
        if text in GAPS or text == "-":
            absent.add("gap")
            return ""
        text = "1" if text.lower() in _TICKS else "0" if text.lower() in NO else text
        if not re.search(r"\d", text):
            raise DataError(
                f"{text[:60]!r} is not a number; give a matrix no column but its users' and items'"
            )
        number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
        if number == 0 and not keeps_zeros:
            absent.add("zero")
            return ""
        return "" if number in marks else "1" if number == 1 else text.removesuffix(".0")

    return value_of


def _is_margin(name: str) -> bool:
    """A pivot table's totals, or a frame's row numbers."""
    return bool(TOTAL.fullmatch(name)) or name.startswith("Unnamed: ")


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()
