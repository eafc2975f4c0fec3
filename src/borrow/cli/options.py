"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from borrow.errors import SettingError

ModelPath = Annotated[
    Path, Argument(metavar="MODEL", help="A file that `borrow fit` wrote.", show_default=False)
]
Output = Annotated[
    Path | None,
    Option(
        "--output", "-o", metavar="FILE", help="A .csv, .parquet or .jsonl file. Default: standard output."
    ),
]

ModelName = Annotated[str, Option("--model", metavar="NAME", help="A model that `borrow models` lists.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting of the model. May be repeated.")
]
Task = Annotated[
    Literal["rank", "rate", "both"] | None, Option(help="Default: rank for events, both for ratings.")
]
Effort = Annotated[Literal["quick", "normal", "best"], Option(help="How much time to trade for accuracy.")]
Seed = Annotated[int, Option(metavar="N", min=0, help="Decides every random draw.")]
Threads = Annotated[int | None, Option(metavar="N", help="Default: every core that the process may use.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where a neural model trains.")]

K = Annotated[int, Option("-k", metavar="N", help="The length of a list.")]
Exclude = Annotated[
    Literal["target", "all", "none"] | None,
    Option(
        help="Leave out what a user has in the target, in all signals, or nothing. Default: follows the data."
    ),
]
MaxRepeats = Annotated[
    int | None, Option(metavar="N", help="The most items in a list that the user already has.")
]
Allow = Annotated[Path | None, Option(metavar="FILE", help="Recommend only these items.")]
Deny = Annotated[Path | None, Option(metavar="FILE", help="Never recommend these items.")]
ActiveWithin = Annotated[
    str | None, Option(metavar="30d", help="Only items taken this close to the end of the data.")
]


def parse_settings(assignments: Sequence[str] | None) -> dict[str, object]:
    settings: dict[str, object] = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise SettingError(f"--set {assignment} has no value; write --set {assignment}=VALUE")
        settings[key.strip().replace("-", "_")] = value.strip()
    return settings
