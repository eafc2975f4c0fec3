"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from borrow.errors import SettingError

if TYPE_CHECKING:
    from borrow import cluster
    from borrow.data.tables import Table

Command = Callable[..., None]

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
Cluster = Annotated[
    str | None,
    Option(
        metavar="ADDRESS|local",
        help="A Dask scheduler. `local` starts one, with a worker for each of --threads.",
    ),
]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where a neural model trains.")]

Exclude = Annotated[
    Literal["target", "all", "none"] | None,
    Option(
        help="Leave out what a user has in the target, in all signals, or nothing. Default: follows the data."
    ),
]


def _rule(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=False)


_K = _rule("N", "The length of a list. Default: 10, or all --candidates.", "-k")
_MAX_REPEATS = _rule("N", "The most items in a list that the user already has.")
_ACTIVE_WITHIN = _rule("30d", "Only items taken this close to the end of the data.")
_ITEM_WHERE = _rule("SQL", "Only items whose attributes meet this, as in 'stock > 0'.")
_MAX_PER = _rule("COLUMN=N", "The most items in a list that share a value of an attribute.")
_CANDIDATES = _rule("FILE", "Rank just these items, even those that a user has.")


@dataclass(frozen=True)
class ListRules:
    """The fields of `Rules`."""

    k: Annotated[int | None, _K] = None
    exclude: Exclude = None
    max_repeats: Annotated[int | None, _MAX_REPEATS] = None
    allow: Annotated[str | None, _rule("FILE", "Only these items.")] = None
    deny: Annotated[str | None, _rule("FILE", "Never these items.")] = None
    active_within: Annotated[str | None, _ACTIVE_WITHIN] = None
    item_where: Annotated[str | None, _ITEM_WHERE] = None
    max_per: Annotated[list[str] | None, _MAX_PER] = None
    candidates: Annotated[str | None, _CANDIDATES] = None

    def keywords(self) -> dict[str, Any]:
        caps = {}
        for assignment in self.max_per or ():
            column, _, most = assignment.rpartition("=")
            if not (column and most.strip().isdecimal()):
                raise SettingError(
                    f"--max-per {assignment} is incomplete; write it like --max-per category=2"
                )
            caps[column.strip()] = int(most)
        return asdict(self) | {"max_per": caps or None}


def expands(group: str) -> Callable[[Command], Command]:
    """Give a command every field of the dataclass that its parameter `group` is, as an argument."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command, eval_str=True)
        kind = signature.parameters[group].annotation
        fields = inspect.signature(kind).parameters

        @functools.wraps(command)
        def expanded(**arguments: Any) -> None:
            gathered = kind(**{name: arguments.pop(name) for name in fields if name in arguments})
            command(**{group: gathered}, **arguments)

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for own in signature.parameters.values()
            for parameter in (fields.values() if own.name == group else [own])
        ]
        expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return expanded

    return decorate


takes_rules = expands("rules")


def connected(address: str | None, threads: int | None) -> "AbstractContextManager[cluster.Cluster | None]":
    if address is None:
        return nullcontext()
    from borrow.cluster import connect

    return connect(address, threads)


def by_signal(log: "Table | None", named: "dict[str, Table]") -> "dict[str | None, Table]":
    """The tables of a history or an update, as a `Recommender` takes them."""
    return {name: table for name, table in [(None, log), *named.items()] if table is not None}


def parse_settings(assignments: Sequence[str] | None) -> dict[str, object]:
    settings: dict[str, object] = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise SettingError(f"--set {assignment} has no value; write --set {assignment}=VALUE")
        settings[key.strip().replace("-", "_")] = value.strip()
    return settings
