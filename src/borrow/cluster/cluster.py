"""`Cluster`: sharded fits, batch lists and independent tasks on Dask workers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from distributed import Client

from borrow._utils.execution import (
    Progress,
    Result,
    Task,
    blas_threads,
    local_executor,
    no_progress,
    thread_count,
)
from borrow._utils.files import Access, PathLike, locked
from borrow.cluster.connection import SECONDS_TO_ANSWER, client_for
from borrow.cluster.fitting import Fitted, fit_parts
from borrow.cluster.listing import Listing
from borrow.cluster.reading import Files
from borrow.cluster.remote import WorkerLostError, on_workers
from borrow.cluster.tasks import spread
from borrow.data.build.assembly import access_to
from borrow.data.dataset import Dataset
from borrow.data.tables import Feedback, Table
from borrow.errors import ClusterError
from borrow.models.auto.model import Auto, AutoSettings
from borrow.models.base import Context, Effort
from borrow.models.queries import Exclude
from borrow.recommender import Rules
from borrow.recommender.fitting import TaskOption, check_options

_TRIES = 3


@contextmanager
def connect(address: str = "local", workers: int | None = None) -> Iterator["Cluster"]:
    """A cluster, for the length of a `with` block.

    Args:
        address: A Dask scheduler's, or `local` to start one on loopback.
        workers: How many processes `local` starts. By default one a core.
    """
    with client_for(address, workers) as client:
        yield Cluster(client)


class Cluster:
    """Workers that see this process's files. It is also an `executor` for `evaluate`, `tune` and studies."""

    def __init__(self, client: Client) -> None:
        self.client = client

    @property
    def width(self) -> int:
        """How many workers there are."""
        return len(self._workers())

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        return spread(self.client, work, tasks, ahead=4 * sum(self._workers().values()))

    def fit(
        self,
        log: PathLike | Feedback,
        path: PathLike,
        target: str | None = None,
        tables: Mapping[str, Table] | None = None,
        *,
        task: TaskOption | None = None,
        effort: Effort = "normal",
        exclude: Exclude | None = None,
        seed: int = 0,
        progress: Progress = no_progress,
        overwrite: bool = False,
        **settings: object,
    ) -> Fitted:
        """Fit `auto` to a folder of files that each hold whole users, and save it to `path`.

        `target` and `tables` are as in `Dataset.from_log`, `overwrite` as in `Recommender.save`, and the
        rest as in `borrow.fit`.
        """
        parsed = AutoSettings.parse(Auto.name, settings)
        check_options(effort, seed, exclude)
        log, tables = log if isinstance(log, Feedback) else Feedback(log), tables or {}
        threads = thread_count(None)
        with locked(path):
            files, wanted = Files(log, tables), self.width
            access = access_to([log, *tables.values()])
            for _ in range(_TRIES):
                chosen = dict(sorted(self._workers(wanted).items())[: len(files)])
                with (
                    suppress(WorkerLostError),
                    on_workers(self.client, chosen) as workers,
                    blas_threads(1),
                    local_executor(threads) as executor,
                ):
                    progress("Reading", 0, 1)
                    parts = files.read(workers, target).derive(_with_access, access)
                    progress("Reading", 1, 1)
                    context = Context(
                        effort=effort, seed=seed, threads=threads, executor=executor, progress=progress
                    )
                    return fit_parts(
                        parts, workers, parsed, task, exclude, context, Path(path).resolve(), overwrite
                    )
        raise ClusterError(f"a worker was lost in each of {_TRIES} tries; use more workers, or more memory")

    def recommend(
        self,
        model: PathLike,
        folder: PathLike,
        rules: Rules | None = None,
        *,
        explain: bool = False,
        wide: bool = False,
        model_id: bool = False,
        progress: Progress = no_progress,
    ) -> None:
        """Write every user's list from a saved model to a folder of Parquet files, in place of any before."""
        listing = Listing.of(Path(model).absolute(), rules or Rules(), explain, wide, model_id)
        workers = self._workers()
        shares = listing.n_parts or len(workers)
        threads = max(1, min(min(workers.values()), sum(workers.values()) // shares))
        listing.write(Path(folder).resolve(), self, threads, progress)

    def _workers(self, wanted: int = 1) -> dict[str, int]:
        """The threads of each, after a short wait for some that are starting."""
        with suppress(TimeoutError):
            self.client.wait_for_workers(wanted, SECONDS_TO_ANSWER)
        if not (workers := self.client.nthreads()):
            raise ClusterError("the scheduler has no workers; start some with `dask worker ADDRESS`")
        return dict(workers)


def _with_access(data: Dataset, access: Access) -> Dataset:
    return Dataset.from_parts(data.signals, data.ids, replace(data.reading, access=access))
