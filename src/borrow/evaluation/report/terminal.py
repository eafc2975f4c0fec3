"""An evaluation as text."""

import io
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from borrow.data.reading import counted
from borrow.evaluation.report.words import (
    Record,
    figure,
    judged_by,
    metric_name,
    percent,
    sliced,
    span,
    task_of,
)

_BESIDE_THE_HEADLINE = (
    "ndcg",
    "hit_rate",
    "precision",
    "coverage",
    "rmse",
    "mae",
    "auc",
    "interval_coverage",
)
_STYLES = {"helps": "bold green", "hurts": "bold red"}


def overview(result: Record) -> RenderableType:
    """The findings, the main tables and the notes. Every other figure is in the report and the JSON."""
    parts: list[RenderableType] = [*map(inert_text, result["findings"]), ""]
    if result["enough"]:
        for table in _tables(result):
            parts += [table, ""]
    return Group(*parts, *(inert_text(note, "dim") for note in result["notes"]))


def as_text(result: Record) -> str:
    text = io.StringIO()
    Console(file=text, width=100, force_jupyter=False, force_terminal=False).print(overview(result))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _tables(result: Record) -> Iterator[Table]:
    for task in result["tasks"].values():
        metric = task["metric"]
        models = judged_by(result, metric)
        others = [
            name for name in _BESIDE_THE_HEADLINE if name != metric and task_of(name) == task_of(metric)
        ]
        others = [name for name in others if any(name in model["metrics"] for model in models)][:3]
        yield _table(
            [
                f"{task['users']:,} users",
                metric_name(metric, result["k"]),
                "95% interval",
                *map(metric_name, others),
            ],
            (
                [
                    model["name"],
                    figure(model["metrics"][metric]),
                    span(*(model["intervals"][metric] or (None, None))),
                    *(figure(model["metrics"].get(name)) for name in others),
                ]
                for model in models
            ),
        )
    if signals := result["signals"]:
        name = metric_name(result["metric"], result["k"])
        yield _table(["signal", f"{name} gain", "95% interval", "relative", "verdict"], _gains(signals))
        if signals[0]["alone"]:
            alone = [signal["alone"] | {"name": signal["name"]} for signal in signals]
            yield _table(
                ["signal alone", f"{name} gain", "95% interval", "relative", "verdict"], _gains(alone)
            )
        groups = [sliced(signal, "history") for signal in signals]
        heads = [f"{part['group']}\n{counted(part['users'], 'user')}" for part in groups[0]]
        rows = (
            [
                signal["name"],
                *(
                    figure(part["gain"], True) + ("  " if part["verdict"] == "no evidence" else " *")
                    for part in parts
                ),
            ]
            for signal, parts in zip(signals, groups, strict=True)
        )
        yield _table(["gain by history\n(* is sure)", *heads], rows)


def _gains(tests: Iterable[Record]) -> Iterator[list[str]]:
    for test in tests:
        interval = span(test["low"], test["high"], True)
        yield [
            test["name"],
            figure(test["gain"], True),
            interval,
            percent(test["relative"], True),
            test["verdict"],
        ]


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, head in enumerate(heads):
        table.add_column(
            Text(head), justify="right" if number else "left", overflow="fold", no_wrap=number > 0
        )
    for name, *cells in rows:
        table.add_row(inert_text(name), *(Text(cell, _STYLES.get(cell, "")) for cell in cells))
    return table


def inert_text(text: str, style: str = "") -> Text:
    """Signals' names come from the data, and must be neither markup nor control codes to the terminal."""
    return Text(text if text.isprintable() else repr(text)[1:-1], style)
