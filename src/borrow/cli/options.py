"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from borrow.errors import SettingError
from borrow.rules import RULES
from borrow.rules.base import Rule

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


def _flag(rule: Rule) -> str:
    return f"-{rule.name}" if len(rule.name) == 1 else f"--{rule.name.replace('_', '-')}"


def _option(rule: Rule) -> Any:
    option = Option(_flag(rule), metavar=rule.type.metavar, help=rule.help, show_default=False)
    return Annotated[rule.type.annotation | None, option]


_RuleOptions: Any = make_dataclass(
    "_RuleOptions", [(name, _option(rule), None) for name, rule in RULES.items()]
)


class ListRules(_RuleOptions):  # type: ignore[misc]
    """An option for each list rule."""

    def keywords(self) -> dict[str, Any]:
        given = {name: typed for name, typed in vars(self).items() if typed is not None}
        return {name: RULES[name].type.parse(_flag(RULES[name]), typed) for name, typed in given.items()}


Exclude = Annotated[Literal["target", "all", "none"] | None, Option(help=RULES["exclude"].help)]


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
