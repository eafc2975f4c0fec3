from pathlib import Path
from typing import Annotated

from typer import Argument

from borrow.cli import options
from borrow.cli.console import progress_bars


def command(
    model: options.ModelPath,
    pairs: Annotated[Path, Argument(help="A file with user and item columns, and perhaps a timestamp.")],
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """Predict the rating of each pair, with an 80% interval."""
    from borrow.cli.output import check_output, write_frames
    from borrow.recommender import Recommender

    check_output(output)
    with progress_bars():
        predictions = Recommender.load(model).predict(pairs, threads)
    write_frames([predictions], output)
