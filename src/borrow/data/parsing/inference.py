"""The roles that a column's values decide, where its name is not enough."""

import re
from collections.abc import Callable, Collection

import polars as pl

from borrow.data.parsing import timestamps, values
from borrow.data.parsing.columns import Columns
from borrow.errors import DataError
from borrow.io.roles import Wanted, names_session, plain_name
from borrow.io.spellings import NEGATIVE_BEHAVIOURS

_SAMPLE_ROWS = 1000
_FEW_WORDS = 20
_RATES = r"\brat(e|ed|ing)|review|star"
_BEHAVIOUR = re.compile(
    r"(product|item|page|detail)?(view|click|purchase?|buy|bought|order|like?|star|read|watch|play|share?"
    r"|favou?rite?|fav|pv|cart|basket|wishlist|checkout|impression|download|bookmark|upvote?|thumbsup"
    r"|add(ed)?to(cart|basket|wishlist))(s|ed|item|product|completed)?"
)
_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -]\pL{3,9}[ -]\d\d(\d\d)?|\pL{3,9} \d\d?, \d{4})([ T,]|$)"
)
_EPOCH = r"^([89]\d{8}|[12]\d{9})(\d{3}){0,3}(\.\d*)?$|^(19|20)\d\d[01]\d[0-3]\d$"
_SPREADSHEET_DAY = r"|^[3-5]\d{4}(\.\d+)?$"
_TIME_NAME = re.compile(r"(?i:time|dat|when|epoch|created|(\b|_)(at|ts|dt|on)\b)|At$")
_NO_EVENT_TIME = re.compile(
    r"releas|birth|born|\bdob\b|publi|launch|sign.?up|regist|join|since|expir", re.IGNORECASE
)


def infer_roles(table: Columns, wanted: Wanted, open_roles: Collection[str]) -> None:
    """Correct the roles of a table of feedback, and fill those of `open_roles` that unused columns fit.

    Roles that the caller or the fit named stand.
    """
    given = wanted.hints | wanted.named
    guessed = {
        role: name
        for role, name in table.roles.items()
        if role not in wanted.named and given.get(role) != name
    }
    if "item" in guessed:
        _check_not_matrix(table, wanted)
    if "position" in guessed:
        _check_position(table, may_be_order="order" in wanted.optional and "order" not in wanted.named)
    if plain_name(guessed.get("rating", "")) == "eventvalue" and "rating" in wanted.optional:
        _check_event_value(table)
    if "user" in guessed and names_session(guessed["user"]):
        table.note("sessions", 1, "it has no user column, so each session is a user")
    tests: dict[str, Callable[[Columns, str], bool]] = {"timestamp": _holds_times}
    if "rating" not in table:
        tests["behaviour"] = _holds_behaviours
    for role, fits in tests.items():
        if role not in open_roles or role in table or role in wanted.named:
            continue
        found = [name for name in table.others if name not in wanted.ignored and fits(table, name)]
        option = f"--column {wanted.prefix}{role}="
        if len(found) > 1:
            fix = f"choose with {option}NAME, or none with {option}"
            raise DataError(f"both {found[0]!r} and {found[1]!r} could be the {role}; {fix}")
        for name in found:
            table.roles[role] = name
            table.note("inferred", 1, f"took {name!r} for the {role} by its values; {option} says otherwise")


def _check_position(table: Columns, may_be_order: bool) -> None:
    """A `step` may hold words, and an `order_number` may be an order's id."""
    is_order_number = plain_name(table.roles["position"]) == "ordernumber"
    try:
        positions = values.whole_numbers(table["position"])
    except DataError:
        pass
    else:
        if not is_order_number or _shared_between_users(positions, table):
            return
    column = table.roles.pop("position")
    if is_order_number and may_be_order:
        table.roles.setdefault("order", column)


def _shared_between_users(numbers: pl.Series, table: Columns) -> bool:
    """Whether most users' numbers start where another user's do. A lone user's must start at 0 or 1."""
    rows = pl.DataFrame({"user": table.ids("user").codes, "number": numbers}).filter(pl.col("user") >= 0)
    first = rows.drop_nulls().group_by("user").min()["number"]
    return bool(first[0] <= 1) if len(first) == 1 else 2 * first.is_duplicated().sum() > len(first)


def _check_event_value(table: Columns) -> None:
    """Amazon Personalize's EVENT_VALUE may as well be a price, or the share of a film that was watched."""
    if "behaviour" not in table or not table.names("behaviour").values.str.contains(_RATES).any():
        del table.roles["rating"]


def _check_not_matrix(table: Columns, wanted: Wanted) -> None:
    """A matrix may have an item called `book`."""
    samples = (_sample(table, name) for name in (table.roles["item"], *table.others))
    if len(table.others) > 1 and all(_is_binary(own) for own in samples):
        fix = f"give --layout matrix, or confirm it with --column {wanted.prefix}item={table.roles['item']}"
        raise DataError(f"column {table.roles['item']!r} holds only 0 and 1, as the others do; {fix}")


def _is_binary(sample: pl.Series) -> bool:
    return (sample.dtype == pl.String or sample.dtype.is_integer()) and sample.cast(pl.String).is_in(
        ["0", "1"]
    ).all()


def _sample(table: Columns, name: str) -> pl.Series:
    """The values at the top of a column."""
    return table.sheet.frame.select(name).head(_SAMPLE_ROWS).collect().to_series().drop_nulls()


def _holds_times(table: Columns, name: str) -> bool:
    """Dates, or epoch times under a name that says so, which are not a fact about the item or the user."""
    if _NO_EVENT_TIME.search(name) or (sample := _sample(table, name)).dtype.is_nested():
        return False
    if sample.dtype not in (pl.Date, pl.Datetime):
        if not (sample.dtype == pl.String or sample.dtype.is_numeric()):
            return False
        text = values.filled(sample.head(100)).drop_nulls()
        dates = text.filter(text.str.contains(_DATE))
        counts = _EPOCH + (_SPREADSHEET_DAY if table.sheet.textual and "dat" in name.lower() else "")
        are_counts = len(text) and _TIME_NAME.search(name) and text.str.contains(counts).all()
        if not (are_counts or 2 * len(dates) > len(text)):
            return False
        try:
            timestamps.seconds(text if are_counts else dates, table.conventions.dates, table.sheet.textual)
        except values.UnreadableError:
            return False
    rows = pl.DataFrame({"item": table["item"], "time": table.column(name)}).drop_nulls()
    n_items = rows["item"].n_unique()
    return len(rows) > 0 and (len(rows) < 2 * n_items or rows.n_unique() > n_items)


def _holds_behaviours(table: Columns, name: str) -> bool:
    """A few words, most of which are behaviours."""
    if (sample := _sample(table, name)).dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    if sample.n_unique() > _FEW_WORDS or len(words := table.column(name).unique().drop_nulls()) > _FEW_WORDS:
        return False
    plain = {plain_name(word) for word in words} - {""}
    signs = {word for word in plain - NEGATIVE_BEHAVIOURS if _BEHAVIOUR.fullmatch(word)}
    known = len(signs | (plain & NEGATIVE_BEHAVIOURS))
    return bool(signs) and known > 1 and 2 * known >= len(plain)
