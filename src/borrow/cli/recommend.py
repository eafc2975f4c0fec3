import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from borrow.cli import options
from borrow.cli.console import progress_bars
from borrow.errors import SettingError


def command(
    model: options.ModelPath,
    user: Annotated[list[str] | None, Option(metavar="ID", help="A user to serve. May be repeated.")] = None,
    users_file: Annotated[
        Path | None, Option("--for", metavar="FILE", help="A file of users to serve.")
    ] = None,
    k: options.K = 10,
    exclude: options.Exclude = None,
    max_repeats: options.MaxRepeats = None,
    allow: options.Allow = None,
    deny: options.Deny = None,
    active_within: options.ActiveWithin = None,
    output: options.Output = None,
    threads: options.Threads = None,
) -> None:
    """Give each user a list: those named, or everyone."""
    from borrow.cli.output import check_output, write_frames
    from borrow.recommender import Recommender, Rules

    if user and users_file:
        raise SettingError("--user and --for both name the users; give one of them")
    check_output(output)
    rules = Rules(k, exclude, max_repeats, allow, deny, active_within)
    fitted = Recommender.load(model)
    # A bar would be drawn through a table on the same terminal.
    with progress_bars(shown=output is not None or not sys.stdout.isatty()) as progress:
        write_frames(fitted.batches(user or users_file, rules, threads, progress), output)
