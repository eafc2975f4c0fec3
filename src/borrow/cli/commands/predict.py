from typing import Annotated

from typer import Argument

from borrow.cli import options
from borrow.cli.console import progress_bars
from borrow.cli.data_options import History, takes_data
from borrow.cli.questions import Questions


@takes_data
def command(
    model: options.ModelPath,
    pairs: Annotated[
        str, Argument(metavar="PAIRS", help="A table of user and item, and perhaps timestamp and domain.")
    ],
    *,
    output: options.Output = None,
    threads: options.Threads = None,
    data: History,
) -> None:
    """Predict the rating of each pair, with an 80% interval."""
    from borrow.cli.output import check_output, write_frames
    from borrow.recommender import Recommender
    from borrow.recommender.adapters import frames as tabular

    check_output(output)
    with progress_bars():
        fitted = Recommender.load(model)
        fitted.engine.require("predict")
        questions = Questions(fitted, data)
        predictions = tabular.predictions(fitted.engine, questions.pairs(pairs), questions.history(), threads)
    write_frames([predictions], output)
