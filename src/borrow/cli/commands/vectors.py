"""The command `vectors`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from borrow._utils.files import check_writable, replacing
from borrow.cli import options
from borrow.cli.console import progress_bars, say
from borrow.cli.output import write_frames
from borrow.errors import BorrowError, SettingError

if TYPE_CHECKING:
    import polars as pl

_FORMATS = (".parquet", ".npz", ".csv", ".jsonl")


def vectors(
    model: options.ModelPath,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help=f"For the items: {', '.join(_FORMATS)}. Default: standard output.",
        ),
    ] = None,
    user_output: Annotated[Path | None, Option(metavar="FILE", help="For the users' vectors.")] = None,
    dimensions: Annotated[int, Option(metavar="N", help="The length of each vector.")] = 64,
    threads: options.Threads = None,
) -> None:
    """Write item and user vectors whose dot products follow the model's lists."""
    from borrow.recommender import Recommender
    from borrow.recommender.vectors import COMPARED

    for path in filter(None, (output, user_output)):
        check_writable(path)
        if path.suffix.lower() not in _FORMATS:
            raise BorrowError(
                f"cannot tell which format {path} should have; end its name in {', '.join(_FORMATS)}"
            )
    if output and user_output and output.resolve() == user_output.resolve():
        raise SettingError("the items and the users would go to one file; give each its own")
    with progress_bars() as progress:
        found = Recommender.load(model).vectors(dimensions, threads=threads, progress=progress)
    _write(found.items, output)
    if user_output is not None:
        _write(found.users, user_output)
    say(f"Agreement: dot products find {found.agreement:.1%} of the model's first {COMPARED} items.")


def _write(frame: "pl.DataFrame", path: Path | None) -> None:
    import numpy as np
    import polars as pl

    suffix = ".csv" if path is None else path.suffix.lower()
    if path is not None and suffix == ".npz":
        ids = frame.to_series()
        with replacing(path) as draft, draft.open("wb") as file:
            named = np.array(ids.to_list()) if ids.dtype == pl.String else ids.to_numpy()
            np.savez(file, ids=named, vectors=frame["vector"].to_numpy())
        return
    if suffix == ".csv":  # as pgvector and JSON spell a vector
        spelled = pl.col("vector").cast(pl.List(pl.String)).list.join(",")
        frame = frame.with_columns(vector=pl.format("[{}]", spelled))
    write_frames([frame], path)
