"""The public names. `borrow` hands them out on first use, so that importing it costs nothing."""

from borrow.data.dataset import Dataset, require_dataset
from borrow.data.reading import Conventions
from borrow.data.splits import Split
from borrow.data.tables import Events, ItemAttributes, ItemLinks, Ratings, UserAttributes, UserLinks
from borrow.errors import BorrowError, DataError, ModelFileError, SettingError, TooLargeError
from borrow.evaluation import Evaluation, Tuning, evaluate, tune
from borrow.execution import Progress, no_progress
from borrow.files import PathLike
from borrow.models.base import Device, Effort
from borrow.models.queries import Exclude
from borrow.recommender import History, Recommender, Rules, Update
from borrow.recommender.tasks import TaskOption

__all__ = [
    "BorrowError",
    "Conventions",
    "DataError",
    "Dataset",
    "Evaluation",
    "Events",
    "History",
    "ItemAttributes",
    "ItemLinks",
    "ModelFileError",
    "Ratings",
    "Recommender",
    "Rules",
    "SettingError",
    "Split",
    "TooLargeError",
    "Tuning",
    "Update",
    "UserAttributes",
    "UserLinks",
    "evaluate",
    "fit",
    "load",
    "tune",
]


def fit(
    data: Dataset,
    model: str = "auto",
    *,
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
        data: The target and its signals.
        model: A name that `borrow models` lists.
        task: `rank`, `rate` or `both`. By default `rank` for events and `both` for ratings.
        effort: `quick`, `normal` or `best`: how much time to trade for accuracy.
        exclude: The rule that lists follow by default. Unless given, `none` where people often take an
            item again, and `target` elsewhere.
        seed: Decides every random draw.
        threads: By default, the cores that this process may use.
        device: Where a neural model trains: `cpu`, `cuda`, or `auto` for a GPU if there is one.
        progress: Called with a step's name, the work done and the total.
        **settings: The model's own settings.
    """
    require_dataset(data, "fit")
    return Recommender.fit(
        data, model, settings, task, effort, exclude, seed, threads, progress, device=device
    )


def load(path: PathLike) -> Recommender:
    """Open a saved model. Nothing in the file is executed, and a damaged file is refused."""
    return Recommender.load(path)
