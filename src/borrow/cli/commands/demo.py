import shlex
import time
from pathlib import Path
from typing import Annotated

from typer import Option

from borrow.cli import options
from borrow.cli.commands.fit import report
from borrow.cli.console import progress_bars, say
from borrow.errors import BorrowError

_NOTICE = "GENERATED.txt"
_GENERATED = "The demo's shop is generated: no customer, product or figure in it is real."


def command(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for its files.")] = Path("borrow-demo"),
    seed: options.Seed = 0,
    threads: options.Threads = None,
) -> None:
    """Run the whole job on a generated shop, and leave its files to copy from."""
    from rich.console import Console

    import borrow
    from borrow.cli.output import write_frames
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
    _announce(f"borrow fit {data_options} -o {quoted('shop.borrow')}")
    started = time.perf_counter()
    with progress_bars() as progress:
        data = borrow.Dataset.from_log(
            out / "events.csv",
            target="purchase",
            reviews=borrow.Ratings(out / "reviews.csv"),
            books=borrow.Events(out / "books.csv", domain="books"),
            items=borrow.ItemAttributes(out / "items.csv"),
        )
        model = borrow.fit(data, seed=seed, threads=threads, progress=progress)
    model.save(out / "shop.borrow")
    report(model, out / "shop.borrow", time.perf_counter() - started)

    _announce(f"borrow recommend {quoted('shop.borrow')} -o {quoted('lists.csv')}")
    lists = model.recommend(threads=threads)
    write_frames([lists], out / "lists.csv")
    write_frames([lists.head(5)], None)

    _announce(f"borrow evaluate {data_options} --windows 1 --horizon 30d --report {quoted('report.html')}")
    with progress_bars() as progress:
        evaluation = borrow.evaluate(
            data, windows=1, horizon="30d", seed=seed, threads=threads, progress=progress
        )
    evaluation.to_html(out / "report.html", title="What helps to predict purchases in a generated shop")
    Console().print(overview(evaluation.result))
    say()
    say(f"Open {out / 'report.html'} in a browser. To use your own data, run the commands above on it.")


def _announce(equivalent: str) -> None:
    say()
    say(f"$ {equivalent}")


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
