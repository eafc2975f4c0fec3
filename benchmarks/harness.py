"""What the benchmarks share: the data folder, clocks, a fresh process for each contender, and the table."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import polars as pl


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    result: object


def read_data(name: str, table: str) -> pl.DataFrame:
    if "BORROW_DATA" not in os.environ:
        sys.exit(f"Set BORROW_DATA to a folder that holds {name}/{table}.parquet; see docs/performance.md.")
    return pl.read_parquet(Path(os.environ["BORROW_DATA"], name, f"{table}.parquet"))


def stars_and_thumbs() -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """MovieLens-1M's sparse training stars, its test stars, and likes on most other pairs."""
    rows = read_data("ml-1m", "ratings")
    train, test = (rows.filter(role=role).select("user", "item", "rating") for role in ("star", "test"))
    thumbs = rows.filter(pl.col("part") > 1, pl.col("role") != "test")
    return train, test, thumbs.select("user", "item", (pl.col("rating") >= 4).cast(pl.Int8))


def best_time(work: Callable[[], object], repeats: int = 3) -> Timing:
    """The quickest of some runs. One of over ten seconds is not repeated."""
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        result = work()
        runs.append(Timing(time.perf_counter() - wall, time.process_time() - cpu, result))
        if runs[-1].seconds > 10:
            break
    return min(runs, key=lambda run: run.seconds)


def in_own_process(work: Callable[..., object], *arguments: object) -> tuple[object, float]:
    """The result, and the process's peak memory in GiB."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        return process.submit(_with_peak, work, *arguments).result()


def _with_peak(work: Callable[..., object], *arguments: object) -> tuple[object, float]:
    result = work(*arguments)
    return result, own_peak()


def own_peak() -> float:
    return _peak_gib(resource.getrusage(resource.RUSAGE_SELF))


def _peak_gib(use: resource.struct_rusage) -> float:
    return use.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 2**30


def run_python(*words: object) -> Timing:
    """A new interpreter's times, with its peak memory in GiB as the result."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL, stderr=said)
        _, status, use = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            said.seek(0)
            sys.exit(f"{process.args} failed:\n{said.read()}")
    return Timing(time.perf_counter() - started, use.ru_utime + use.ru_stime, _peak_gib(use))


def run_command(*words: object) -> Timing:
    return run_python("-m", "borrow", *words)


def scratch(name: str) -> Path:
    """A place for generated inputs, which the next run finds again."""
    folder = Path(os.environ.get("BORROW_SCRATCH", Path(__file__).parents[1] / "build" / "benchmarks"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def hit_rate(lists: pl.DataFrame | pl.LazyFrame, test: pl.DataFrame) -> float:
    """The share of the test's pairs that are in the lists."""
    pairs = lists.lazy().select(pl.col(role).cast(test[role].dtype) for role in ("user", "item"))
    return len(pairs.join(test.lazy(), on=["user", "item"], how="semi").collect(engine="streaming")) / len(
        test
    )


def chosen(names: Iterable[str]) -> list[str]:
    """The names that hold any word of the command line; all of them if it has none."""
    return [name for name in names if any(word in name for word in sys.argv[1:] or [""])]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
