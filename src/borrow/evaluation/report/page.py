"""An evaluation as one page of HTML, with no script and nothing to fetch."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from borrow.data.reading import counted
from borrow.evaluation.report import words
from borrow.evaluation.report.charts import Axis, Row, axis_of
from borrow.evaluation.report.words import Record, judged_by, metric_name, sliced, task_of
from borrow.metrics import LOWER_IS_BETTER

_KINDS = {"domains": "another domain"}
_ROLES = {"floor": "baseline", "lists": "present system"}


def page(result: Record, title: str | None = None) -> str:
    audited = result["signals"] and result["enough"]
    unnamed = "ratings" if result["rated"] else "what users take"
    target = unnamed if result["target"] == "target" else f"“{result['target']}”"
    tasks = [task for task in result["tasks"].values() if task["users"] >= result["min_users"]]
    template = templates().get_template("report.html")
    return template.render(
        result=result,
        title=title or f"{'What helps to' if audited else 'How well models'} predict {target}",
        tasks=[_task(result, task["metric"]) for task in tasks],
        subject=next(model for model in result["models"] if model["name"] == result["audit"]["model"]),
        **_audit(result),
    )


def notebook_view(result: Record) -> str:
    """The page in a frame of its own, so that its styles and the notebook's stay apart."""
    frame = Markup(
        '<iframe sandbox title="Evaluation" style="width:100%;height:44rem;border:0" srcdoc="{}"></iframe>'
    )
    return str(frame.format(page(result)))


def _task(result: Record, metric: str) -> dict[str, Any]:
    """What the page shows of the models for one task."""
    models = judged_by(result, metric)
    names = dict.fromkeys(name for model in models for name in model["metrics"])
    signals = [signal for signal in result["signals"] if metric in signal["metrics"]]
    return {
        "metric": metric,
        "name": metric_name(metric, result["k"]),
        "ranks": task_of(metric) == "rank",
        "lower_is_better": metric in LOWER_IS_BETTER,
        "models": models,
        "rows": [_score(model, metric) for model in models],
        "metrics": [name for name in names if task_of(name) == task_of(metric)],
        "slices": [[part for part in model["slices"] if part["task"] == task_of(metric)] for model in models],
        "comparisons": [
            _gain(f"{pair['model']} against {pair['against']}", pair["metrics"][metric])
            for pair in result["comparisons"]
            if metric in pair["metrics"]
        ],
        "signals": [
            _gain(signal["name"], signal["metrics"][metric], _KINDS.get(signal["kind"], signal["kind"]))
            for signal in signals
        ],
        "alone": [_gain(one["name"], one["alone"]["metrics"][metric]) for one in signals if one["alone"]],
    }


def _audit(result: Record) -> dict[str, Any]:
    signals = result["signals"]
    together = [result["audit"]["together"] | {"name": "all signals"}] if len(signals) > 1 else []
    by_history = [(signal["name"], _by_history(signal)) for signal in signals]
    return {
        "together": _by_history(together[0]) if together else [],
        "by_history": by_history,
        "history_axis": axis_of(row for _, rows in by_history for row in rows),
        "by_item": [
            (test["name"], sliced(test, "popularity") + sliced(test, "familiarity"))
            for test in together + signals
        ],
    }


def _by_history(test: Record) -> list[Row]:
    return [_gain(part["group"], part, counted(part["users"], "user")) for part in sliced(test, "history")]


def _gain(label: str, test: Record, detail: str = "") -> Row:
    ends = None if test["low"] is None else [test["low"], test["high"]]
    return Row(label, test["gain"], ends, tone=test["verdict"], detail=detail, relative=test["relative"])


def _score(model: Record, metric: str) -> Row:
    value, ends, role = model["metrics"][metric], model["intervals"][metric], model["role"]
    return Row(model["name"], value, ends, tone=role, detail=_ROLES.get(role, ""))


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("borrow.evaluation.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(words=words, Axis=Axis, axis_of=axis_of, counted=counted)
    return environment
