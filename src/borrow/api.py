"""The public names. `borrow` hands them out on first use, so that importing it costs nothing."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from borrow._utils.execution import Progress, no_progress
from borrow._utils.files import PathLike, locked
from borrow.arrays import check_shape
from borrow.data.dataset import Dataset
from borrow.data.reading import Conventions
from borrow.data.signals import Signals
from borrow.data.splits import Split
from borrow.data.tables import (
    Events,
    Feedback,
    ItemAttributes,
    ItemLinks,
    Orders,
    Ratings,
    Source,
    Table,
    UserAttributes,
    UserLinks,
)
from borrow.errors import BorrowError, DataError, ModelFileError, SettingError, TooLargeError
from borrow.evaluation import Evaluation, Tuning, evaluate, tune
from borrow.evaluation.changes import Comparison, compare
from borrow.features.text_vectors import encode_text
from borrow.models.base import Context, Device, Effort, Model
from borrow.models.queries import Exclude, Queries, QueryPairs
from borrow.models.registry import register
from borrow.models.settings import Search, Settings
from borrow.recommender import History, Recommender, Rules, Update, Vectors
from borrow.recommender.fitting import TaskOption

__all__ = [
    "BorrowError",
    "Comparison",
    "Context",
    "Conventions",
    "DataError",
    "Dataset",
    "Evaluation",
    "Events",
    "History",
    "ItemAttributes",
    "ItemLinks",
    "Model",
    "ModelFileError",
    "Orders",
    "Queries",
    "QueryPairs",
    "Ratings",
    "Recommender",
    "Rules",
    "Search",
    "SettingError",
    "Settings",
    "Signals",
    "Split",
    "TooLargeError",
    "Tuning",
    "Update",
    "UserAttributes",
    "UserLinks",
    "Vectors",
    "check_shape",
    "compare",
    "encode_text",
    "evaluate",
    "fit",
    "load",
    "locked",
    "register",
    "tune",
]


def fit(
    data: Dataset | Source | Feedback,
    model: str | type[Model[Any, Any]] = "auto",
    *,
    target: str | None = None,
    columns: Mapping[str, str | int | None] | None = None,
    where: str | None = None,
    conventions: Conventions | None = None,
    layout: str | None = None,
    orders: Source | Table | None = None,
    items: Source | Table | None = None,
    users: Source | Table | None = None,
    text_model: str | Path | None = None,
    task: TaskOption | None = None,
    effort: Effort = "normal",
    exclude: Exclude | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: Device = "auto",
    progress: Progress = no_progress,
    **settings: object,
) -> Recommender:
    """Fit a model. The same data and seed give the same model at any thread count and row order.

    Args:
        data: A `Dataset`; or a frame, file or table to read as `Dataset.from_log` does.
        model: A name that `borrow models` lists, or a subclass of `Model`, which this registers.
        target: With a frame or file, as in `Dataset.from_log`. So are `columns`, `where` and `conventions`.
        layout: With a frame or file, `matrix` or `baskets` if it has no row for each event.
        orders: With a frame or file of order lines, a table with a row for each order.
        items: With a frame or file, the items' attributes.
        users: Likewise the users'.
        text_model: A pretrained model to encode the items' text with, as in `encode_text`.
        task: `rank`, `rate` or `both`. By default `rank` for events and `both` for ratings.
        effort: `quick`, `normal` or `best`: how much time to trade for accuracy.
        exclude: The rule that lists follow by default. Unless given, `none` where people often take an
            item again, and `target` elsewhere.
        seed: Decides every random draw.
        threads: By default, the cores that this process may use.
        device: Where a neural model trains: `cpu`, `cuda`, or `auto` for a GPU if there is one.
        progress: Called with a step's name, the work done and the total.
        **settings: The model's own settings. A table, such as `views=Events(...)`, is another signal.
    """
    if not isinstance(model, str):
        model = register(model).name
    tables: dict[str, Any] = {name: value for name, value in settings.items() if isinstance(value, Table)}
    settings = {name: value for name, value in settings.items() if name not in tables}
    tables |= {name: table for name, table in (("items", items), ("users", users)) if table is not None}
    options: dict[str, Any] = {
        "columns": columns,
        "where": where,
        "conventions": conventions,
        "layout": layout,
    }
    if isinstance(orders, Table) and not isinstance(orders, Orders):
        tables["orders"] = orders  # a signal of that name
    else:
        options["orders"] = orders
    options = {name: value for name, value in options.items() if value is not None}
    if not isinstance(data, Dataset):
        log = replace(data, **options) if isinstance(data, Feedback) else Feedback(data, **options)
        data = Dataset.read(log, target, tables)
    elif late := [*(["target"] if target else []), *options, *tables]:
        raise DataError(
            f"this Dataset is already read, so fit cannot take {late[0]}=; give it to the Dataset"
        )
    if text_model is not None:
        data = encode_text(data, text_model, progress)
    return Recommender.fit(
        data, model, settings, task, effort, exclude, seed, threads, progress, device=device
    )


def load(path: PathLike | IO[bytes]) -> Recommender:
    """Open a model from a path or a file object. Nothing in it is executed, and damage is refused."""
    return Recommender.load(path)
