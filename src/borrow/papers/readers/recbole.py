"""RecBole's atomic files: tables with tabs between their cells, whose header spells a column `name:type`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from borrow._utils.files import PathLike
from borrow.errors import DataError, choices
from borrow.papers.readers.originals import complete, existing_folder, reading, table, text_of

if TYPE_CHECKING:
    from borrow.data.dataset import Dataset

_FIELD = re.compile(r"([^:]+):(token|token_seq|float|float_seq)")
_PROSE = re.compile(r"title|name$|description|summary|review|text|comment", re.IGNORECASE)
"""Sequences of tokens that are sentences, not sets of labels."""


@dataclass(frozen=True, eq=False)
class AtomicFiles:
    """Columns keep their names, without the types, except for the ids."""

    interactions: pl.DataFrame
    """user, item, and the other columns of `.inter`; `split` too, if that comes in parts."""
    items: pl.DataFrame | None = None
    users: pl.DataFrame | None = None
    links: pl.DataFrame | None = None
    """user, neighbour, and the other columns of `.net`."""

    def dataset(
        self, target: str | None = None, columns: Mapping[str, str | None] | None = None
    ) -> "Dataset":
        """The interactions as a log, with the signals `items`, `users` and `links`.

        The arguments are those of `Dataset.from_log`. Without a rating, a `label` is one.
        """
        from borrow.data.dataset import Dataset
        from borrow.data.tables import ItemAttributes, UserAttributes, UserLinks

        found = self.interactions.columns
        roles: dict[str, str | None] = {role: role for role in ("user", "item", "split") if role in found}
        if "label" in found and "rating" not in found:
            roles["rating"] = "label"
        # A vector would be read as a list of labels.
        flat = pl.exclude(pl.List(pl.Float64))
        tables: dict[str, Any] = {}
        if self.items is not None:
            tables["items"] = ItemAttributes(self.items.select(flat), columns={"item": "item"})
        if self.users is not None:
            tables["users"] = UserAttributes(self.users.select(flat), columns={"user": "user"})
        if self.links is not None:
            tables["links"] = UserLinks(self.links)
        return Dataset.from_log(self.interactions, target, {**roles, **(columns or {})}, **tables)


def read_recbole(folder: PathLike, user: str = "user_id", item: str = "item_id") -> AtomicFiles:
    """Read one data set's `.inter` file, and its `.item`, `.user` and `.net` if they are there.

    Args:
        folder: Holds `NAME.inter`, or parts of it such as `NAME.train.inter` and `NAME.test.inter`.
        user: The field of the users' ids, as RecBole's `USER_ID_FIELD`.
        item: The field of the items' ids, as its `ITEM_ID_FIELD`.
    """
    path = existing_folder(folder)
    stem, parts = _interaction_files(path)
    logs = [_read(file, user=user, item=item) for file in parts.values()]
    if "" not in parts:
        if any(rows.schema != logs[0].schema for rows in logs):
            raise DataError(f"the parts of {stem} in {folder} have different columns; get a whole copy")
        logs = [rows.with_columns(split=pl.lit(part)) for part, rows in zip(parts, logs, strict=True)]

    def beside(suffix: str, **ids: str) -> pl.DataFrame | None:
        file = path / f"{stem}{suffix}"
        return _read(file, **ids) if file.exists() else None

    return AtomicFiles(
        pl.concat(logs),
        beside(".item", item=item),
        beside(".user", user=user),
        beside(".net", user="source_id", neighbour="target_id"),
    )


def _interaction_files(folder: Path) -> tuple[str, dict[str, Path]]:
    """The data set's name, and its file under the key "", or else its parts by name."""
    files = {file.stem: file for file in sorted(folder.glob("[!.]*.inter"))}
    if not files:
        raise DataError(f"{folder} holds no .inter file; name the folder of one RecBole data set")
    stem = min(files, key=len)
    if all(f"{other}.".startswith(f"{stem}.") for other in files):
        return stem, {"": files[stem]}
    stem = stem.rpartition(".")[0]
    if not all(other.startswith(f"{stem}.") for other in files):
        raise DataError(f"{folder} holds several data sets ({', '.join(files)}); give each its own folder")
    return stem, {other.removeprefix(f"{stem}."): file for other, file in files.items()}


def _read(path: Path, **ids: str) -> pl.DataFrame:
    """The fields in `ids` come first, under their keys, and stay text whatever their type."""
    with reading(path):
        header, _, text = text_of(path).partition(b"\n")
        fields = [_FIELD.fullmatch(cell.strip()) for cell in header.decode().rstrip().split("\t")]
        types = {field[1]: field[2] for field in fields if field}
        if len(types) < len(fields):
            raise DataError(
                "its header is not different fields such as user_id:token, with tabs between them"
            )
    for role, name in ids.items():
        if name not in types:
            raise DataError(f"{path} has no field {name!r} for the {role}; {choices(name, types)}")
    with reading(path):
        rows = table(text, dict.fromkeys(types, pl.String), "\t").select(
            pl.all().str.strip_chars().replace("", None)
        )
        others = (_typed(name, kind) for name, kind in types.items() if name not in ids.values())
        return complete(
            rows.select(*(pl.col(name).alias(role) for role, name in ids.items()), *others), list(ids)
        )


def _typed(name: str, kind: str) -> pl.Expr:
    if kind == "float":
        return pl.col(name).cast(pl.Float64).fill_nan(None)
    if kind == "token" or (kind == "token_seq" and _PROSE.search(name)):
        return pl.col(name)
    entries = pl.col(name).str.extract_all(r"\S+")
    return entries.cast(pl.List(pl.Float64)) if kind == "float_seq" else entries
