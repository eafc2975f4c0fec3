import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option

from borrow.cli import options
from borrow.cli.console import progress_bars, say
from borrow.cli.data_options import History, takes_data
from borrow.errors import SettingError

if TYPE_CHECKING:
    from borrow import recommender


@takes_data
@options.takes_rules
def command(
    model: options.ModelPath,
    *,
    user: Annotated[list[str] | None, Option(metavar="ID", help="A user to serve. May be repeated.")] = None,
    users_file: Annotated[
        str | None, Option("--for", metavar="FILE", help="A file of users to serve.")
    ] = None,
    anonymous: Annotated[bool, Option("--anonymous", help="One list for a visitor who is unknown.")] = False,
    rules: options.ListRules,
    explain: Annotated[bool, Option("--explain", help="Say what led to each item.")] = False,
    wide: Annotated[bool, Option("--wide", help="One row a user, as for a mailing.")] = False,
    output: options.Output = None,
    threads: options.Threads = None,
    data: History,
) -> None:
    """Give each user a list: those named, those of --history, or everyone."""
    from borrow.cli.output import check_output, write_frames
    from borrow.data.questions import read_ids
    from borrow.recommender import Recommender, Rules

    if user and users_file:
        raise SettingError("--user and --for both name the users; give one of them")
    check_output(output)
    listing = Rules.of(**rules.keywords())
    fitted = Recommender.load(model)
    reading = fitted.data.reading
    users = read_ids(users_file, "user", reading.roles, reading.conventions) if users_file else user or None
    # A bar would be drawn through a table on the same terminal.
    with progress_bars(shown=output is not None or not sys.stdout.isatty()) as progress:
        history = read_history(fitted, data)
        frames = fitted.batches(
            users,
            listing,
            threads,
            progress,
            history=history,
            anonymous=anonymous,
            explain=explain,
            wide=wide,
        )
        write_frames(frames, output)
    if anonymous:
        days = fitted.recent_days
        say(f"The best sellers of {'all time' if days is None else f'the last {days}d'}.")


def read_history(fitted: "recommender.Recommender", data: History) -> "recommender.History | None":
    log, named = data.tables()
    if log is None and not named:
        return None
    history = fitted.read_history(options.by_signal(log, named), data.target)
    for note in history.notes:
        say(f"Note: {note}")
    return history
