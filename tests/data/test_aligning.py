"""Parts of a log, read apart, come to what one read of everything gives."""

import pickle

import numpy as np
import polars as pl
import pytest
from data.contents import contents, random_log, rows_of

from borrow._utils.shards import Held
from borrow.data.aligning import aligned, joined, read_part
from borrow.data.build.assembly import assemble
from borrow.data.dataset import Dataset
from borrow.data.tables import Feedback, ItemAttributes, ItemLinks, UserAttributes, UserLinks
from borrow.errors import DataError
from borrow.io.sources import files_of

TABLES = {
    "items": ItemAttributes(pl.DataFrame({"item": ["1", "2", "new", None], "price": [1, 2, 3, 4]})),
    "users": UserAttributes(pl.DataFrame({"user": [3, 99, 1, 2], "age": [30, 99, 10, 20]})),
    "alike": ItemLinks(pl.DataFrame({"item": ["1", "lid"], "neighbour": ["lid", "3"]})),
}


class Apart(Held):
    """Shards between which everything travels pickled."""

    def map(self, step, *arguments, **named):
        return pickle.loads(pickle.dumps(super().map(step, *arguments, **named)))

    def derive(self, step, *arguments, **named):
        return Apart(super().map(step, *pickle.loads(pickle.dumps(arguments)), **named))


def read_apart(sources, target, tables=TABLES):
    return aligned(Apart([read_part(Feedback(source), tables) for source in sources]), target).values


def columns_of(rows):
    return [name for name in ("time", "order", "weight", "rating") if getattr(rows, name) is not None]


def ages(data):
    table = data.signals.attributes["users"]
    return dict(zip(data.ids.users[table.index], table.table["age"], strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_parts_agree_with_each_other_and_with_one_read(seed):
    log = random_log(seed).with_columns(
        weight=pl.col("weight").replace({3: -1, 2: None}),
        time=pl.when(pl.col("user") != 7).then("time"),
        rating=pl.when(pl.col("time") % 5 > 0).then("rating"),
    )
    # All guests go together, one user goes alone, and one part is empty.
    number = pl.when(user=7).then(3).otherwise(pl.col("user") % 2).fill_null(2)
    parts = read_apart([log.filter(number == n) for n in (4, 0, 1, 2, 3)], "shop/buy")
    whole, together = Dataset.from_log(log, "shop/buy", **TABLES), joined(parts)
    for data in (*parts, together):
        data.signals.check()
        assert contents([data.ids.items, data.ids.domains]) == contents([whole.ids.items, whole.ids.domains])
        assert contents(data.signals.links) == contents(whole.signals.links)
        assert contents(data.signals.attributes["items"]) == contents(whole.signals.attributes["items"])
        assert [(name, columns_of(rows)) for name, rows in data.signals.interactions.items()] == [
            (name, columns_of(rows)) for name, rows in whole.signals.interactions.items()
        ]
    for name, rows in whole.signals.interactions.items():
        columns = [column for column in columns_of(rows) if column != "order"]
        assert rows_of(together, *columns, signal=name) == rows_of(whole, *columns, signal=name)
        assert (np.diff(together.signals.interactions[name].pair_key) >= 0).all()
    assert ages(together) == ages(whole)
    assert 99 in ages(parts[0])
    assert together.signals.n_guests == whole.signals.n_guests
    assert set(together.reading.notes) == set(whole.reading.notes)


def test_a_part_is_a_list_of_files(tmp_path):
    for user, behaviour in enumerate(("view", "buy")):
        (folder := tmp_path / f"event={behaviour}").mkdir()
        pl.DataFrame({"user": [user], "item": [behaviour]}).write_parquet(folder / "0.parquet")
    data = joined(read_apart([[], *([file] for file in files_of(tmp_path))], "buy", {}))
    assert (rows_of(data), rows_of(data, signal="view")) == ([(1, "buy")], [(0, "view")])
    assert data.reading.roles["behaviour"] == "event"


def test_what_cannot_be_read_in_parts():
    log = pl.DataFrame({"user": [1], "item": [2], "event": ["view"]})
    with pytest.raises(DataError, match="no row has the target 'buy'"):
        read_apart([log], "buy")
    with pytest.raises(DataError, match="the user 1 is in several parts"):
        joined(read_apart([log, log], "view", {}))
    with pytest.raises(DataError, match="links users"):
        read_apart([log], "view", {"friends": UserLinks(log)})


def test_more_rows_are_named_as_the_fit_named_them():
    log = random_log(0).rename({"user": "Kunde"})
    fitted = Dataset.from_log(log, "shop/buy", {"user": "Kunde", "weight": None})
    views = log.filter(event="view")
    signals, _, _ = assemble(Feedback(views), {}, is_log=True, like=fitted)
    assert {name: len(rows) for name, rows in signals.interactions.items()} == {
        "shop/buy": 0,
        "shop/view": len(views),
    }
    assert signals.interactions["shop/view"].weight is None
    signals, ids, _ = assemble(Feedback(pl.DataFrame()), {"users": TABLES["users"]}, is_log=True, like=fitted)
    assert (len(signals.target), len(ids.users)) == (0, 4)
