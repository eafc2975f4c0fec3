"""A filter on the items' attributes, written in SQL."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from borrow.arrays import Mask
from borrow.data.parsing.sql import ConditionError, Operand, rows_meeting
from borrow.errors import SettingError

_LONGEST = 2_000
_QUOTED = re.compile(r"""(?<![\w&])(?:'(?:[^'\\]|'')*'|"[^"\\]*")""")
_BARE = re.compile(r"[\w\s=<>!(),.+*/%?-]*")
_REFUSED = re.compile(r"--|/\*|\b(?:select|from|table|values|with|case)\b", re.IGNORECASE)
_CALLED = re.compile(r"([\w?]+)\s*\(")
_CALLABLE = {"and", "or", "not", "in", "any", "between", "lower", "upper", "coalesce", "array_contains"}
_LITERAL = r"\s*(?:(?:date |timestamp )?\?|[+-]?[0-9.]+|true|false|null)\s*"
_LIST = re.compile(rf"\bin\s*\({_LITERAL}(?:,{_LITERAL})*\)")
_MOST = {r"\bin\b": 0, r"\bbetween\b": 5, r"[+*/%-]": 40, r"\(": 40}
"""Outside lists of values. Polars copies the left side of IN and BETWEEN, so a chain of them explodes."""


def meeting(condition: str, column: Callable[[str], pl.Series], n_items: int) -> Mask:
    """An item for which the condition is unknown, as when it lacks the attribute, does not meet it."""
    _check_plain(condition)
    try:
        met = rows_meeting(condition, lambda name, _: Operand(column(name)))
    except ConditionError as cause:
        raise _unusable(condition, str(cause)) from cause
    return np.array(met, np.bool_).reshape(n_items)


def _check_plain(condition: str) -> None:
    """A condition may come over the network, and Polars's SQL can also read files and build huge strings."""
    if len(condition) > _LONGEST:
        raise SettingError(f"a condition must be text of at most {_LONGEST:,} characters; or use a list")
    bare = _QUOTED.sub(lambda quoted: "?" if quoted[0].startswith("'") else " column ", condition).lower()
    if not _BARE.fullmatch(bare) or _REFUSED.search(bare) or {*_CALLED.findall(bare)} - _CALLABLE:
        raise _unusable(condition, "it holds more than columns, values, arithmetic and comparisons")
    rest = _LIST.sub(" ", bare)
    if any(len(re.findall(pattern, rest)) > most for pattern, most in _MOST.items()):
        raise _unusable(condition, "it has too many steps, or an IN that is not followed by a list of values")


def _unusable(condition: str, cause: str) -> SettingError:
    fix = "write an SQL condition such as \"stock > 0 AND category IN ('tea', 'jam')\""
    return SettingError(f"the item filter {condition[:200]!r} cannot be applied ({cause}); {fix}")
