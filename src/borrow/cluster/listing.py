"""Lists for every user, as a folder of Parquet files that appears whole or not at all."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

import polars as pl

from borrow._utils.execution import Executor, Progress
from borrow._utils.files import scratch_folder
from borrow.data.reading import Reading
from borrow.errors import BorrowError, ModelFileError, SettingError
from borrow.recommender import Recommender, Rules, saving
from borrow.storage import open_model_file

_FILES = "part-*.parquet"
_BATCHES_A_FILE = 256


@dataclass(frozen=True)
class Listing:
    model: Path
    version: tuple[int, int]
    rules: Rules
    explain: bool
    wide: bool
    model_id: bool
    n_parts: int
    """Of a model that a cluster fitted. Any other has none, and each worker loads all of it."""

    @classmethod
    def of(cls, model: Path, rules: Rules, explain: bool, wide: bool, model_id: bool) -> Self:
        if rules.max_per_item is not None:
            raise SettingError("max_per_item counts over all lists in one process; leave out --cluster")
        with open_model_file(model) as file:
            version, n_parts, reading = _version(model), file.n_attachments, file.part("reading", Reading)
        return cls(model, version, rules.with_ids_read(reading), explain, wide, model_id, n_parts)

    def write(self, folder: Path, executor: Executor, threads: int, progress: Progress) -> None:
        _check_folder(folder)
        shares = self.n_parts or executor.width
        with scratch_folder(folder.parent) as scratch:
            (draft := scratch / "lists").mkdir()
            progress("Making lists", 0, shares)
            tasks = [(share, shares, scratch, threads) for share in range(shares)]
            for share, files in enumerate(executor.map(self._write_share, tasks)):
                for number, file in enumerate(files):
                    file.rename(draft / _FILES.replace("*", f"{share:05}-{number:05}"))
                progress("Making lists", share + 1, shares)
            _check_folder(folder)
            if folder.exists():
                draft.chmod(folder.stat().st_mode)
                folder.rename(scratch / "replaced")
            draft.rename(folder)

    def _write_share(self, task: tuple[int, int, Path, int]) -> list[Path]:
        """Each try writes to a folder of its own, so what a killed worker left is never used."""
        share, shares, scratch, threads = task
        own, batches = Path(mkdtemp(dir=scratch)), self._batches(share, shares, threads)
        files: list[Path] = []
        while frames := list(islice(batches, _BATCHES_A_FILE)):
            files.append(own / str(len(files)))
            pl.concat(frames).write_parquet(files[-1])
        return files

    def _batches(self, share: int, shares: int, threads: int) -> Iterator[pl.DataFrame]:
        model = Recommender(*saving.read(self.model, share if self.n_parts else None))
        if _version(self.model) != self.version:
            raise ModelFileError(
                f"{self.model} was replaced while its lists were being made; make them again"
            )
        users = None if self.n_parts else model.data.ids.users.ids.gather_every(shares, share).sort()
        frames = model.batches(users, self.rules, threads, explain=self.explain, wide=self.wide)
        return (own.with_columns(model_id=pl.lit(model.id)) if self.model_id else own for own in frames)


def _version(path: Path) -> tuple[int, int]:
    facts = path.stat()
    return facts.st_size, facts.st_mtime_ns


def _check_folder(folder: Path) -> None:
    if not folder.parent.is_dir():
        raise BorrowError(f"cannot write {folder}: there is no folder {folder.parent}; create it first")
    if folder.exists() and not (folder.is_dir() and all(file.match(_FILES) for file in folder.iterdir())):
        raise BorrowError(f"{folder} exists and is not a folder of lists; choose another name, or remove it")
