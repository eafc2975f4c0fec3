import sys
import warnings
from typing import Annotated, Literal

from typer import Option

from borrow.cli import options
from borrow.cli.console import progress_bars, say
from borrow.cli.data_options import History
from borrow.cli.questions import Questions
from borrow.errors import SettingError


@options.takes_rules
def command(
    model: options.ModelPath,
    *,
    item: Annotated[list[str] | None, Option(metavar="ID", help="An item. Several make a cart.")] = None,
    every: Annotated[
        bool, Option("--all", help="A list for every item of the catalogue, or for each --item.")
    ] = False,
    kind: Annotated[
        Literal["together", "alike"], Option(help="Taken together with it, or described and viewed alike.")
    ] = "together",
    rules: options.ListRules,
    column: Annotated[
        list[str] | None,
        Option(metavar="item=NAME", help="The item column of --allow, --deny and --candidates."),
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Their encoding, such as cp1250.")] = None,
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """List the items that go with an item or a cart, or that are like it."""
    from borrow.cli.output import check_output, write_frames
    from borrow.recommender import Recommender, Rules

    if not (item or every):
        raise SettingError("no item is named; give --item ID, or --all for the whole catalogue")
    check_output(output)
    listing = Rules.of(**rules.keywords())
    fitted = Recommender.load(model)
    listing = Questions(fitted, History(column=column, encoding=encoding)).with_lists_read(listing)
    with (
        progress_bars(shown=output is not None or not sys.stdout.isatty()) as progress,
        warnings.catch_warnings(record=True) as notes,
    ):
        write_frames(fitted.similar_batches(item or None, listing, kind, every, threads, progress), output)
    for note in notes:
        say(f"Note: {note.message}")
