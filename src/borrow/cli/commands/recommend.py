import sys
from typing import Annotated

from typer import Option

from borrow.cli import options
from borrow.cli.console import progress_bars, say
from borrow.cli.data_options import History, takes_data
from borrow.cli.questions import Questions
from borrow.errors import SettingError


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
    cluster: options.Cluster = None,
    data: History,
) -> None:
    """Give each user a list: those named, those of --history, or everyone."""
    from borrow.cli.output import check_output, write_frames
    from borrow.recommender import Recommender, Rules

    if user and users_file:
        raise SettingError("--user and --for both name the users; give one of them")
    listing = Rules.of(**rules.keywords())
    if cluster is not None:
        from borrow.cluster import connect

        if user or users_file or anonymous or any(data.tables()):
            raise SettingError("--cluster serves every stored user; to serve others, leave it out")
        if output is None:
            raise SettingError("--cluster writes a folder of Parquet files; name it with -o")
        with connect(cluster, threads) as workers, progress_bars() as progress:
            workers.recommend(model, output, listing, explain=explain, wide=wide, progress=progress)
        return
    check_output(output)
    fitted = Recommender.load(model)
    questions = Questions(fitted, data)
    users = questions.ids(users_file, "user") if users_file else user or None
    listing = questions.with_lists_read(listing)
    # A bar would be drawn through a table on the same terminal.
    with progress_bars(shown=output is not None or not sys.stdout.isatty()) as progress:
        history = questions.history()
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
