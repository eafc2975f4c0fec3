"""Text as vectors from a sentence-transformers model, through a cache on disk."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b, file_digest, sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from borrow._utils.caches import cache_folder
from borrow._utils.execution import Progress, blocks, no_progress
from borrow.arrays import Floats
from borrow.errors import BorrowError, SettingError

_TEXTS_AT_ONCE = 2_048
_BATCH = {"cpu": 32, "cuda": 256}
_WAIT_SECONDS = 600


@dataclass(frozen=True)
class TextEncoder:
    """One revision of a model. It is loaded only when a text is not in the cache."""

    name: str
    revision: str

    @classmethod
    def named(cls, name: str | Path) -> Self:
        """A folder as it is, or the latest revision on the Hugging Face Hub."""
        _require_extra()
        if (folder := Path(name).expanduser()).is_dir() and str(name):
            return cls(str(folder.resolve()), _digest(folder))
        if isinstance(name, Path) or name.startswith((".", "/", "~")):
            raise SettingError(f"there is no folder {str(name)!r}; give one that holds a text model")
        return cls(name, _commit(name))

    def encode(
        self, texts: pl.Series, progress: Progress = no_progress, threads: int | None = None
    ) -> Floats:
        """A unit vector for each of at least one text, rounded to half precision.

        `threads` lifts a fit's limit of one, for PyTorch on this thread alone.
        """
        # Like lengths share a batch, so that little of it is padding.
        order = texts.str.len_chars().arg_sort()
        vectors = None
        with _cache(self.revision) as cache:
            for block in blocks(len(texts), _TEXTS_AT_ONCE):
                progress("Encoding text", block.start, len(texts))
                rows = order[block]
                found = self._through(cache, texts.gather(rows).to_list(), threads)
                vectors = np.empty((len(texts), found.shape[1]), np.float32) if vectors is None else vectors
                vectors[rows.to_numpy()] = found
        assert vectors is not None
        return vectors

    def word_vectors(self, words: list[str]) -> Floats:
        """For each word, the mean of its pieces' rows in the model's table of tokens."""
        if (network := (model := _loaded(self)).transformers_model) is None:
            raise SettingError(f"the text model {self.name!r} is no transformer; name one for word vectors")
        table = network.get_input_embeddings().weight.float().numpy(force=True)
        pieces = model.tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
        return np.array([table[each].sum(axis=0) / max(len(each), 1) for each in pieces], np.float32)

    def _through(self, cache: sqlite3.Connection, texts: list[str], threads: int | None) -> np.ndarray:
        keys = [blake2b(text.encode(), digest_size=16).digest() for text in texts]
        held = dict(cache.execute(f"SELECT * FROM vectors WHERE key IN ({','.join('?' * len(keys))})", keys))
        if missing := {key: text for key, text in zip(keys, texts, strict=True) if key not in held}:
            model = _loaded(self)
            with threadpool_limits(threads, "openmp"):
                vectors = model.encode(
                    list(missing.values()),
                    batch_size=_BATCH.get(model.device.type, _BATCH["cpu"]),
                    normalize_embeddings=True,
                    show_progress_bar=False,
                )
            if not np.isfinite(vectors).all():
                raise BorrowError(
                    f"the text model {self.name!r} gave values that are not finite; use another"
                )
            new = dict(zip(missing, (each.tobytes() for each in vectors.astype("<f2")), strict=True))
            with cache:
                cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", new.items())
            held |= new
        return np.frombuffer(b"".join(held[key] for key in keys), "<f2").reshape(len(keys), -1)


def _require_extra() -> None:
    if find_spec("sentence_transformers") is None:
        raise BorrowError(
            "a text model needs sentence-transformers; in the clone, run: pip install '.[text]'"
        )


def _digest(folder: Path) -> str:
    if not any((folder / name).is_file() for name in ("modules.json", "config.json")):
        raise SettingError(f"{folder} holds no text model; give a folder that sentence-transformers saved")
    digest = sha256()
    for path in sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file()):
        if not any(part.startswith(".") for part in path.parts):
            with (folder / path).open("rb") as file:
                digest.update(path.as_posix().encode() + file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def _commit(name: str) -> str:
    from huggingface_hub import errors, hf_hub_download

    try:
        with _quiet():
            return Path(hf_hub_download(name, "config.json")).parent.name
    except (errors.HFValidationError, errors.HfHubHTTPError, errors.EntryNotFoundError) as error:
        answered = isinstance(error.__cause__, errors.HfHubHTTPError)
        if isinstance(error, errors.LocalEntryNotFoundError) and not answered:
            cause = "the Hugging Face Hub cannot be reached"
            raise BorrowError(f"cannot download {name!r}: {cause}; connect, or name a folder") from error
        raise SettingError(
            f"{name!r} is no folder, and the Hugging Face Hub gives no such model; "
            "name one such as sentence-transformers/all-MiniLM-L6-v2"
        ) from error


@lru_cache(maxsize=1)
def _loaded(encoder: TextEncoder) -> Any:
    """On a GPU if there is one. No code that comes with a model is run."""
    _require_extra()
    name, is_folder = encoder.name, Path(encoder.name).is_absolute()
    if is_folder and (not Path(name).is_dir() or _digest(Path(name)) != encoder.revision):
        raise BorrowError(f"the text model in {name} is gone or has changed; restore it, or fit again")
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    try:
        with _quiet():
            revision = None if is_folder else encoder.revision
            return SentenceTransformer(name, revision=revision, trust_remote_code=False)
    except MemoryError:
        raise
    except Exception as error:  # each kind of file in a model fails in its own library's way
        cause = str(error).strip().partition("\n")[0]
        raise BorrowError(f"cannot load the text model {name!r}: {cause}") from error


@contextmanager
def _quiet() -> Iterator[None]:
    """The libraries log each retry, and a report of every load."""
    loggers = [logging.getLogger(name) for name in ("huggingface_hub", "transformers")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _cache(revision: str) -> Iterator[sqlite3.Connection]:
    """Vectors by the hash of their text. A model file gives the revision, so it is not used as a path."""
    path = cache_folder() / "text" / f"{sha256(revision.encode()).hexdigest()[:16]}.sqlite"
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            yield cache
    except (OSError, sqlite3.Error) as error:
        fix = "remove it, or set BORROW_CACHE to a folder that can be written"
        raise BorrowError(f"cannot use the cache {path}: {error}; {fix}") from error
