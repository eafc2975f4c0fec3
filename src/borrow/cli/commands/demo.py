"""`borrow demo`: the whole workflow on a generated shop."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

import borrow
from borrow.cli import options
from borrow.cli.commands.training import fit
from borrow.cli.console import progress_bars, say
from borrow.cli.data_options import DataOptions
from borrow.cli.output import write_frames
from borrow.errors import BorrowError

_NOTICE = "GENERATED.txt"
_GENERATED = "The demo's shop is generated: no customer, product or figure in it is real."


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for its files.")] = Path("borrow-demo"),
    seed: options.Seed = 0,
    threads: options.Threads = None,
) -> None:
    """Run the whole job on a generated shop, and leave its files to copy from."""
    from rich.console import Console

    from borrow.datasets.shop import generate_shop
    from borrow.evaluation.report.terminal import overview

    _claim(out)
    say(_GENERATED)
    generate_shop(seed=seed).write(out)

    def quoted(name: str) -> str:
        return shlex.quote(str(out / name))

    data_options = (
        f"{quoted('events.csv')} --target purchase --signal reviews={quoted('reviews.csv')} "
        f"--domain books={quoted('books.csv')} --items {quoted('items.csv')}"
    )
    say("", f"$ borrow fit {data_options} -o {quoted('shop.borrow')}")
    data = DataOptions(
        log=str(out / "events.csv"),
        target="purchase",
        signal=[f"reviews={out / 'reviews.csv'}"],
        domain=[f"books={out / 'books.csv'}"],
        items=str(out / "items.csv"),
    )
    fit(data, out / "shop.borrow", seed=seed, threads=threads)

    say("", f"$ borrow recommend {quoted('shop.borrow')} -o {quoted('lists.csv')}")
    lists = borrow.load(out / "shop.borrow").recommend(threads=threads)
    write_frames([lists], out / "lists.csv")
    write_frames([lists.head(5)], None)

    options = f"--windows 1 --horizon 30d --effort quick --report {quoted('report.html')}"
    say("", f"$ borrow evaluate {data_options} {options}")
    with progress_bars() as progress:
        evaluation = borrow.evaluate(
            data.load(),
            windows=1,
            horizon="30d",
            effort="quick",
            seed=seed,
            threads=threads,
            progress=progress,
        )
    evaluation.to_html(out / "report.html", title="What helps to predict purchases in a generated shop")
    Console().print(overview(evaluation.result))
    say("", f"Open {out / 'report.html'} in a browser. To use your own data, run the commands above on it.")


def _claim(folder: Path) -> None:
    """The demo's file names are common ones, so it writes only to an empty folder or one of its own."""
    if folder.is_dir() and any(folder.iterdir()) and not (folder / _NOTICE).exists():
        raise BorrowError(
            f"{folder} holds other files, which the demo might replace; name a new --out folder"
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _NOTICE).write_text(f"{_GENERATED}\n`borrow demo` replaces the files here.\n")
    except OSError as error:
        raise BorrowError(f"cannot write to {folder}: {error.strerror}; name another --out folder") from error
