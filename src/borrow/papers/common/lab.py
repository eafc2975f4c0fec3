"""Where a study's runs happen. A finished run is kept on disk, so no run is ever made twice."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Literal, TypeVar, get_type_hints

from pydantic_core import to_jsonable_python

from borrow._utils.execution import Executor, Progress, Result
from borrow.data.signals import Signals
from borrow.errors import BorrowError, ModelFileError
from borrow.models.base import Context, Device, Task
from borrow.storage import open_model_file, write_model_file
from borrow.storage.packing import Arrays, pack

Protocol = Literal["leak-free", "paper"]
Run = TypeVar("Run")

_VERSION = version("borrow")


@dataclass(frozen=True, eq=False)
class Bench:
    """What a run may use besides its own parameters. It holds no pool or callback, so it can travel."""

    data: Signals
    digest: str
    folder: Path
    seed: int
    device: Device

    def context(self, repeat: int = 0, task: Task = "rate") -> Context:
        """For fitting a model. Each repeat draws differently, and unlike any other seed's."""
        seed = (self.seed << 16) + repeat
        return Context(frozenset({task}), seed=seed, device=self.device)

    def once(self, work: Callable[["Bench", Run], Result], run: Run) -> Result:
        """`work(self, run)`, or what it gave before. A run may call this for a stage that runs share.

        `work` is a module's own function whose result depends on `run`, the data and the seed alone. `run`
        is plain data: dataclasses, settings, dicts and tuples. The annotated result is whatever a model's
        state may be.
        """
        key = [_VERSION, self.digest, self.seed, work.__module__, work.__qualname__, run]
        name = hashlib.sha256(json.dumps(to_jsonable_python(key), sort_keys=True).encode()).hexdigest()
        path = self.folder / f"{name[:32]}.run"
        with suppress(ModelFileError), open_model_file(path) as file:
            kept: Result = file.part("result", get_type_hints(work)["return"])
            return kept
        make_folder(self.folder)
        result = work(self, run)
        write_model_file(path, result=result)
        return result


@dataclass(frozen=True, eq=False)
class Lab:
    bench: Bench
    protocols: tuple[Protocol, ...]
    """The leak-free one, then the paper's own if it was asked for."""
    executor: Executor
    progress: Progress

    @property
    def data(self) -> Signals:
        return self.bench.data

    def map(self, step: str, work: Callable[[Bench, Run], Result], runs: Iterable[Run]) -> list[Result]:
        """`Bench.once` for each run, in order. Runs go side by side, with a thread each."""
        runs = list(runs)
        results: list[Result] = []
        self.progress(step, 0, len(runs))
        for result in self.executor.map(partial(self.bench.once, work), runs):
            results.append(result)
            self.progress(step, len(results), len(runs))
        return results


def digest_of(data: Signals) -> str:
    """The same for the same rows, in whatever order and format they were read."""
    arrays: Arrays = {}
    digest = hashlib.sha256(json.dumps(pack(data, arrays)).encode())
    for array in arrays.values():
        digest.update(f"{array.dtype.str} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BorrowError(f"cannot make the folder {path}: {error.strerror}; name another") from error
