"""Candidates that the model does not know, which keep a place at the end of a list."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from borrow.arrays import NONE
from borrow.data.ids import IdMap, are_plain, comparable, spelling
from borrow.models.queries import Lists
from borrow.recommender.lists.catalogue import Catalogue
from borrow.recommender.lists.listing import Listed
from borrow.recommender.lists.rules import Rules


class Unknown(NamedTuple):
    """The candidates that the model lacks. In a list, their indices follow those of the catalogue."""

    ids: pl.Series
    places: pl.DataFrame
    """`index`, `user` (null for everyone) and `denied`, in the order of listing."""

    @classmethod
    def of(cls, rules: Rules, catalogue: Catalogue) -> Self | None:
        """`None` also if another rule asks something of an item that an unknown one cannot show."""
        others = (rule for rule, _ in rules.applied if rule.name != "candidates")
        if rules.candidates is None or not all(rule.admits_unknown for rule in others):
            return None
        if are_plain(rules.candidates) and NONE not in catalogue.indices(rules.candidates):
            return None
        given = catalogue.table(rules.candidates)
        given = given.filter(catalogue.data.ids.items.index(given["item"]) == NONE)
        if given.is_empty():
            return None
        if "score" in given:
            given = given.sort("score", descending=True, nulls_last=True, maintain_order=True)
        ids = IdMap.of(given["item"])
        tables = [given] if rules.deny is None else [given, catalogue.table(rules.deny)]
        places = (
            pl.DataFrame({"index": ids.index(table["item"])}).with_columns(
                user=comparable(table["user"]) if "user" in table else pl.lit(None, pl.String),
                denied=table is not given,
            )
            for table in tables
        )
        return cls(ids.ids, pl.concat(places))

    def appended(self, listed: Listed, users: pl.Series, k: int, n_items: int) -> Listed:
        """Lists of at most `k`, each ending in its user's unknown items, which repeat its lowest score."""
        people = comparable(users).to_frame("user").with_row_index("row")
        places = self.places.with_row_index("order")
        shared = people.select("row").join(places.filter(pl.col("user").is_null()), how="cross")
        found = pl.concat([shared, people.join(places, on="user")], how="diagonal")
        found = found.filter(~pl.col("denied").any().over("row", "index")).sort("row", "order")
        found = found.unique(["row", "index"], keep="first", maintain_order=True)
        row, index, after = found.select("row", "index", pl.int_range(pl.len()).over("row")).to_numpy().T
        lists = listed.lists
        filled = lists.items != NONE
        place = filled.sum(axis=1)[row] + after
        row, index, place = row[place < k], index[place < k], place[place < k]
        longer = Lists.empty(len(people), max(lists.items.shape[1], place.max(initial=0) + 1))
        longer.items[:, : filled.shape[1]], longer.scores[:, : filled.shape[1]] = lists
        lowest = np.where(filled.any(axis=1), np.where(filled, lists.scores, np.inf).min(axis=1), 0)
        longer.items[row, place], longer.scores[row, place] = n_items + index, lowest[row]
        more = [(0, 0), (0, longer.items.shape[1] - filled.shape[1])]
        repeats = None if listed.repeats is None else np.pad(listed.repeats, more)
        return Listed(longer, listed.personal, repeats, np.pad(listed.scores, more, constant_values=-np.inf))

    def after(self, known: pl.Series) -> pl.Series:
        """As text, unless one type holds them all."""
        converted = spelling(self.ids).cast(known.dtype, strict=False)
        if spelling(converted).equals(spelling(self.ids), check_names=False):
            return pl.concat([known, converted])
        return pl.concat([spelling(known), spelling(self.ids)])


def ids_and_titles(catalogue: Catalogue, unknown: Unknown | None) -> tuple[pl.Series, pl.Series | None]:
    """Of every index that a list may hold."""
    ids, titles = catalogue.data.ids.items.ids, catalogue.titles
    if unknown is None:
        return ids, titles
    return unknown.after(ids), None if titles is None else pl.concat([titles, titles.clear(len(unknown.ids))])
