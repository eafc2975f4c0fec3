from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from borrow.cli import options
from borrow.cli.console import progress_bars, say
from borrow.cli.data_options import NewData, takes_data
from borrow.errors import SettingError

if TYPE_CHECKING:
    from borrow.recommender import Update


@takes_data
def command(
    model: options.ModelPath,
    data: NewData,
    forget: Annotated[
        list[str] | None, Option(metavar="USER", help="Remove a user and their history. May be repeated.")
    ] = None,
    missing_ok: Annotated[
        bool, Option("--missing-ok", help="Skip users to forget whom the model does not hold.")
    ] = False,
    key: Annotated[
        str | None,
        Option(metavar="TEXT", help="An idempotency key. An update that repeats it changes nothing."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Default: replace the model.")
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Add new rows, users and items to a model, or forget users, without fitting it again."""
    from borrow.cli.output import writing_model
    from borrow.recommender import Recommender

    tables, output = options.by_signal(*data.tables()), output or model
    if not (tables or forget):
        raise SettingError("there is nothing to update with; name a log, another table, or --forget USER")
    with writing_model(output, say), progress_bars():
        updated = Recommender.load(model).update(
            tables or None,
            forget=forget or (),
            missing_ok=missing_ok,
            key=key,
            target=data.target,
            threads=threads,
        )
        update = updated.last_update
        assert update is not None
        if saved := update.changed or output != model:
            updated.save(output)
    for line in _report(update):
        say(line)
    say(f"Saved it to {output}." if saved else f"Nothing changed, so {output} stays as it is.")
    if update.refit_due:
        say(f"A refit is due: {update.refit_due}. Run `borrow fit` on all the rows.")


def _report(update: "Update") -> Iterator[str]:
    from borrow.data.reading import counted

    yield from (f"Note: {note}" for note in update.notes)
    added = [f"{counted(count, 'row')} of {name}" for name, count in update.rows.items() if count]
    counts = {
        "Added": {"user": update.new_users, "item": update.new_items},
        "Changed the attributes or links of": {
            "user": update.redescribed_users,
            "item": update.redescribed_items,
        },
        "Forgot": {"user": update.forgotten_users},
        "Already had": {"row": update.repeated_rows},
    }
    for verb, nouns in counts.items():
        parts = (added if verb == "Added" else []) + [
            counted(count, noun) for noun, count in nouns.items() if count
        ]
        if parts:
            yield f"{verb} {', '.join(parts)}."
