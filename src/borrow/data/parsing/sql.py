"""SQL conditions on typed columns, for a log's rows and for the catalogue's items.

Polars evaluates them, but it drops a trailing word and compares a date with a number. So a comparison of a
column with values is made here, by the column's type, and what is left is checked before it runs.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import polars as pl

from borrow.data.parsing import timestamps as times
from borrow.data.parsing import values
from borrow.data.parsing.attributes import VECTOR, datetimes, typed
from borrow.data.parsing.columns import Columns
from borrow.errors import DataError, choices
from borrow.io.roles import plain_name

_DAY = r"\d{4}-\d\d-\d\d"
_TOKEN = re.compile(
    rf"""(?P<comment>--[^\n]*|/\*.*?\*/)
    |(?P<value>(?:(?:date|timestamp)\s*)?'(?:[^']|'')*'|{_DAY}|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)
    |(?P<column>"(?:[^"]|"")*"|[\w.]+)
    |[<>=!~:|]+|\S""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_OPERATORS = {"=": "eq", "==": "eq", "!=": "ne", "<>": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_SYMBOLS = {
    **dict.fromkeys(_OPERATORS, "="),
    **dict.fromkeys(("or", "when", "then"), "|"),
    **dict.fromkeys(("like", "ilike"), "l"),
    **dict.fromkeys(("true", "false", "null"), "?"),
    "and": "&",
    "not": "!",
    "in": "i",
    "between": "b",
    "(": "(",
    ")": ")",
    ",": ",",
}
_COMPARISON = re.compile(r"(?<=[(&|!])(?:c=v|v=c|c!?(?:i\(v(?:,v)*\)|bv&v|lv))(?=[)&|])")
"""Matches the tokens' symbols, in which `c` is a column and `v` a value."""
_FAILURES = (ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException)


class ConditionError(DataError):
    """Holds only the cause. The caller knows which option the condition came from."""


class Operand(NamedTuple):
    column: pl.Series
    is_name: bool = False
    """Whether it holds behaviours or domains, whose letter case and spacing do not matter."""


Operands = Callable[[str, bool], Operand]
"""Gives a column by its name, and by whether it is compared with a date."""


def rows_meeting(condition: str, operands: Operands) -> pl.Series:
    """False where the condition is unknown, as in a comparison with a gap."""
    found = [token for token in _TOKEN.finditer(f"({condition.rstrip('; ')}\n)") if not token["comment"]]
    tokens, symbols = [token[0] for token in found], "".join(map(_symbol, found))
    if 0 in accumulate((symbol == "(") - (symbol == ")") for symbol in symbols[:-1]):
        raise ConditionError("it closes a bracket that is not open")
    columns: dict[str, pl.Series] = {}
    try:
        for match in reversed(list(_COMPARISON.finditer(symbols))):
            span, name = slice(*match.span()), f"#{len(columns)}"
            columns[name] = _compared(tokens[span], match[0], operands)
            tokens[span] = [f'"{name}"']
        expression = pl.sql_expr(" ".join(map(_for_polars, tokens)))
        has_dates = any(map(_is_date, tokens))
        for name in sorted({*expression.meta.root_names()} - {*columns}):
            columns[name] = operands(name, has_dates).column
        frame = pl.DataFrame(columns)
        if has_dates or any(dtype.is_temporal() for dtype in frame.dtypes):
            _check_dates(expression, frame.clear())
        met = frame.select(expression).to_series()
    except DataError:
        raise
    except _FAILURES as error:
        cause = str(error).strip().partition("\n")[0]
        if cause.startswith("unable to parse"):  # Polars would quote the rewritten text
            stray = re.search("(?<=[v)])[cv][)&|]", symbols)
            cause = f"{found[stray.start()][0]!r} is out of place" if stray else "it is not SQL"
        raise ConditionError(cause[:200]) from error
    if not columns or met.dtype != pl.Boolean or len(met) != len(frame):
        raise ConditionError("it is not true or false of each row")
    return met.fill_null(False)


def _symbol(token: re.Match[str]) -> str:
    return _SYMBOLS.get(token[0].lower(), token.lastgroup[0] if token.lastgroup else "?")


def _unquoted(token: str) -> str:
    quote = token[-1]
    return token[token.index(quote) + 1 : -1].replace(2 * quote, quote) if quote in "'\"" else token


def _is_date(token: str) -> bool:
    return bool(re.fullmatch(rf"(?i)(date|timestamp)?\s*'{_DAY}([ T]\d.*)?'|{_DAY}", token))


def _for_polars(token: str) -> str:
    """Polars takes `user` for a function, and a date for text or a subtraction."""
    if _is_date(token):
        return f"TIMESTAMP '{_instants([token])[0]}'"
    return f'"{token}"' if token.lower() == "user" else token


def _compared(tokens: list[str], symbols: str, operands: Operands) -> pl.Series:
    """A column against values. A list meets a comparison if any of its entries does."""
    name = _unquoted(tokens[symbols.index("c")])
    given = [token for token, symbol in zip(tokens, symbols, strict=True) if symbol == "v"]
    word = tokens[1 + ("!" in symbols)].lower()
    how = _OPERATORS.get(word, word)
    how = _MIRRORED.get(how, how) if symbols[0] == "v" else how
    column, is_name = operands(name, "l" not in symbols and any(_may_be_date(each) for each in given))
    if column.dtype == VECTOR:
        raise ConditionError(f"{name!r} holds vectors")
    if "l" in symbols:
        pattern = given[0].lower() if is_name else given[0]
        test = pl.sql_expr(f"x {how} {pattern}")
    else:
        x, known = pl.col("x"), _literals(given, name, column.dtype, how in ("eq", "ne", "in"))
        known = values.clean_names(known) if is_name else known
        if how in ("eq", "ne", "in"):
            test = (x if column.dtype == pl.List else x.cast(known.dtype)).is_in(known.implode())
        elif how == "between":
            test = (x >= pl.lit(known[:1]).first()) & (x <= pl.lit(known[1:]).first())
        else:
            test = getattr(operator, how)(x, pl.lit(known).first())
    rows = column.to_frame("x")
    if column.dtype == pl.List:
        entries = rows.with_row_index().explode("x").group_by("index", maintain_order=True)
        met = entries.agg(test.any(ignore_nulls=False))["x"]
    else:
        met = rows.select(test).to_series()
    return ~met if how == "ne" or "!" in symbols else met


def _may_be_date(token: str) -> bool:
    return _is_date(token) or (token.endswith("'") and not re.fullmatch(r"[\d.]+", _unquoted(token)))


def _literals(given: list[str], name: str, dtype: pl.DataType, is_equality: bool) -> pl.Series:
    """The values in the type of the column that they are compared with."""
    text = pl.Series(list(map(_unquoted, given)))
    if dtype == pl.Datetime:
        return _instants(given, f"{name!r} holds dates, and ")
    if dtype == pl.Boolean:
        parsed, held = values.booleans(text.replace({"1": "true", "0": "false"})), "true or false"
    elif dtype.is_numeric():
        parsed, held = text.cast(dtype, strict=False), "numbers"
        parsed = text.cast(pl.Float64, strict=False) if parsed.has_nulls() else parsed
    else:
        # Text has an order, but it is not that of numbers or dates.
        fits = [is_equality or (each.endswith("'") and not _is_date(each)) for each in given]
        parsed, held = text.set(~pl.Series(fits), None), "text"
    if parsed.has_nulls():
        raise ConditionError(
            f"{name!r} holds {held}, and cannot be compared with {given[parsed.is_null().arg_true()[0]]}"
        )
    return parsed


def _instants(given: list[str], context: str = "") -> pl.Series:
    text = pl.Series(list(map(_unquoted, given)))
    try:
        return datetimes(times.written_dates(text, None))
    except DataError:
        shown = " or ".join(given)[:60]
        raise ConditionError(f"{context}{shown} is not a date such as '1997-12-31'") from None


def _check_dates(expression: pl.Expr, empty: pl.DataFrame) -> None:
    inputs = expression.meta.pop()
    if len(inputs) > 1 and empty.select(expression).dtypes[0] == pl.Boolean:
        types = [empty.select(each).dtypes[0] for each in inputs]
        if any(each.is_temporal() for each in types) and any(each.is_numeric() for each in types):
            raise ConditionError("it compares a date with a number; write a date as '1997-12-31'")
    for each in inputs:
        _check_dates(each, empty)


def filtered(table: Columns, where: str) -> Columns:
    """The rows that meet a condition, in which a column goes by its name or its role."""
    try:
        # Notes on a column are made when the rows that are kept are read.
        met = rows_meeting(where, partial(_operand, replace(table, notes=[])))
    except ConditionError as cause:
        fix = "write an SQL condition such as \"item != 'POST' AND weight < 100\""
        raise DataError(f"--where {where!r} cannot be applied ({cause}); {fix}") from cause
    table.note("where", len(met) - int(met.sum()), "left out {rows} by --where")
    return replace(table, sheet=replace(table.sheet, kept=met))


def _operand(table: Columns, asked: str, beside_dates: bool) -> Operand:
    names = table.column_names
    known = table.roles | {plain_name(name): name for name in names}
    if (name := known.get(plain_name(asked))) is None:
        raise DataError(f"--where names no column of the table in {asked!r}; {choices(asked, names)}")
    role = next((role for role, column in table.roles.items() if column == name), None)
    if role in ("user", "item", "order", "session"):
        return Operand(table.ids(role).decoded())
    if role in ("behaviour", "domain"):
        return Operand(table.names(role).decoded(), is_name=True)
    if role == "timestamp" and beside_dates:
        return Operand(datetimes(table.times()))
    return Operand(typed(table.column(name), table))
