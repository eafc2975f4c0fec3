"""How figures and their names are written, wherever they appear."""

from collections.abc import Sequence
from typing import Any, Literal

from borrow.metrics import LOWER_IS_BETTER

Record = dict[str, Any]

_LIST_METRICS = {
    "ndcg": "NDCG",
    "hit_rate": "hit rate",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "map": "MAP",
    "mrr": "MRR",
    "one_call": "1-call",
    "coverage": "coverage",
    "novelty": "novelty",
    "revenue": "revenue",
}
_RATING_METRICS = {
    "rmse": "RMSE",
    "mse": "MSE",
    "mae": "MAE",
    "interval_coverage": "in 80% interval",
    "auc": "AUC",
    "log_loss": "log loss",
}


def metric_name(metric: str, k: int | None = None) -> str:
    if metric in _RATING_METRICS:
        return _RATING_METRICS[metric]
    return _LIST_METRICS[metric] + (f"@{k}" if k else "")


def task_of(metric: str) -> Literal["rank", "rate"]:
    return "rank" if metric in _LIST_METRICS else "rate"


def figure(value: float | None, signed: bool = False) -> str:
    if value is None:
        return "n/a"
    digits = 2 if abs(value) >= 10 else 3 if abs(value) >= 2 else 4
    return f"{round(value, digits) + 0.0:{'+' if signed else ''}.{digits}f}"


def percent(share: float | None, signed: bool = False) -> str:
    if share is None:
        return "n/a"
    digits = 0 if abs(share) >= 0.1 else 1
    return f"{round(share, digits + 2) + 0.0:{'+' if signed else ''},.{digits}%}"


def span(low: float | None = None, high: float | None = None, signed: bool = False) -> str:
    return "" if low is None else f"{figure(low, signed)} to {figure(high, signed)}"


def listed(names: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)


def judged_by(result: Record, metric: str) -> list[Record]:
    """The models that have this metric, best first."""
    sign = 1 if metric in LOWER_IS_BETTER else -1
    having = [model for model in result["models"] if metric in model["metrics"]]
    return sorted(having, key=lambda model: sign * (model["metrics"][metric] or 0))


def sliced(test: Record, by: str) -> list[Record]:
    """A paired test's slices of one kind, on its own metric."""
    return [part for part in test["slices"] if (part["by"], part["metric"]) == (by, test["metric"])]
