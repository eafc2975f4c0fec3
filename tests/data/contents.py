"""A data set's contents as plain values, to compare two of them or to read one by its own ids."""

import dataclasses

import numpy as np
import polars as pl


def contents(value):
    """Every index, id and type in a data set, or in a part of one."""
    if hasattr(value, "signals"):
        return contents(value.signals), contents(value.ids)
    if dataclasses.is_dataclass(value):
        return [(field.name, contents(getattr(value, field.name))) for field in dataclasses.fields(value)]
    if isinstance(value, dict):
        return [(key, contents(entry)) for key, entry in value.items()]
    if isinstance(value, tuple | list):
        return [contents(entry) for entry in value]
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.tolist()
    if isinstance(value, pl.Series):
        return str(value.dtype), value.to_list()
    if isinstance(value, pl.DataFrame):
        return [(column.name, contents(column)) for column in value]
    return value


def rows_of(data, *columns, signal=None):
    """A signal's rows as sorted tuples of user, item and `columns`. A guest's user is `None`."""
    rows = data.signals.interactions[signal or data.signals.target_name]
    users = [*data.ids.users.ids, *[None] * data.signals.n_guests]
    items = data.ids.items if rows.domain is None else data.ids.domains[rows.domain]
    others = [list(getattr(rows, column)) for column in columns]
    found = zip([users[user] for user in rows.user], items[rows.item], *others, strict=True)
    return sorted(found, key=lambda row: (str(row[0]), *row[1:]))


def random_log(seed, n=150):
    """Guests, orders with gaps, repeats, ratings and another domain. Times tell the rows apart."""
    random = np.random.default_rng(seed)

    def drawn(size, gaps=0.0):
        return pl.Series(random.integers(size, size=n)).set(pl.Series(random.random(n) < gaps), None)

    kind = pl.Series(["shop buy", "shop view", "books rate"])[random.integers(3, size=n)].str.split(" ")
    log = pl.DataFrame(
        {
            "domain": kind.list.first(),
            "event": kind.list.last(),
            "user": drawn(40, gaps=0.2),
            "item": drawn(60).cast(pl.String),
            "order": drawn(30, gaps=0.2),
            "weight": drawn(3) + 1,
            "time": random.permutation(n),
        }
    )
    return log.with_columns(rating=pl.when(event="rate").then(drawn(5) + 1))


def notes_of(data):
    return {note["kind"]: note["count"] for note in data.summary()["notes"]}
