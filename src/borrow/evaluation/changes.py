"""`compare`: what changes if one fitted model replaces another, and whether that is safe."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from borrow import metrics
from borrow._utils.execution import blas_threads
from borrow._utils.files import PathLike, replacing
from borrow.arrays import NONE, Indices, SparseRows
from borrow.data.ids import IdMap
from borrow.data.incremental.batches import Batch, Tables
from borrow.data.signals import Interactions
from borrow.errors import DataError, SettingError, check_at_least
from borrow.evaluation.bootstrap import Draws, by_bucket, interval, paired_test, ratio, resample
from borrow.evaluation.experiment import MIN_USERS
from borrow.evaluation.report.words import Record, figure, metric_name, percent, span
from borrow.recommender import Recommender, Rules
from borrow.recommender.replacing import Size, lost_most

SAMPLE = 2_000
_LIST_METRICS = ("ndcg", "precision", "recall")
_DECIDING = ("ndcg", "rmse")

Models = tuple[Recommender, Recommender]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Two models side by side. Printed, it is the command's report."""

    result: dict[str, Any]
    """Everything, as plain data: what `to_json` writes."""

    @property
    def problems(self) -> list[str]:
        """The reasons not to deploy the new model."""
        return list(self.result["problems"])

    @property
    def passed(self) -> bool:
        return not self.problems

    def to_json(self, path: PathLike | None = None) -> str:
        text = json.dumps(self.result, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
        if path is not None:
            with replacing(path) as draft:
                draft.write_text(text, encoding="utf-8")
        return text

    def lines(self) -> list[str]:
        rows = list(_rows(self.result))
        widths = [max(len(row[column]) for row in rows) for column in range(3)]
        table = [f"{a:<{widths[0]}}  {b:>{widths[1]}}  {c:>{widths[2]}}  {d}".rstrip() for a, b, c, d in rows]
        return [*table, "", *([f"Failed: {problem}." for problem in self.problems] or ["Passed."])]

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def compare(
    old: Recommender | PathLike,
    new: Recommender | PathLike,
    later: Tables | None = None,
    *,
    target: str | None = None,
    min_overlap: float = 0.0,
    sample: int = SAMPLE,
    threads: int | None = None,
    **rules: Any,
) -> Comparison:
    """Compare two fitted models' data, signals and lists, and their accuracy on `later` rows.

    Args:
        old: The model in service, or its file.
        new: The model that would replace it.
        later: Rows that neither has seen. With times, only those after the data of both are judged.
        target: Their log's name for the target, if the model's has none.
        min_overlap: Fail unless at least this share of the listed items stays the same.
        sample: How many of the old model's users the overlap and the coverage are measured on.
        **rules: The fields of `Rules`, as in `recommend`. `exclude` defaults to the new model's.
    """
    check_at_least(1, sample=sample)
    if not 0 <= min_overlap <= 1:
        raise SettingError(f"min_overlap is {min_overlap}; give a share from 0 to 1")
    old, new = (each if isinstance(each, Recommender) else Recommender.load(each) for each in (old, new))
    listing = Rules.of(**rules).with_ids_read(new.data.reading)
    longest = max(old.data.signals.n_items, new.data.signals.n_items)
    listing = listing.but(k=min(listing.k, longest), exclude=listing.exclude or new.exclude)
    both = set(old.abilities) & set(new.abilities)
    result: Record = {
        "old": _facts(old),
        "new": _facts(new),
        "k": listing.k,
        "lists": _list_changes((old, new), listing, sample, threads) if "recommend" in both else None,
        "accuracy": {} if later is None else _accuracy((old, new), later, target, listing, threads),
    }
    problems = list(_problems(result, min_overlap))
    return Comparison(result | {"problems": problems, "passed": not problems})


def _facts(model: Recommender) -> Record:
    signals, weights = model.data.signals, model.model.signal_weights
    rows = {name: len(own) for name, own in signals.interactions.items()}
    rows |= {name: len(table.index) for name, table in signals.attributes.items()}
    rows |= {name: len(links.neighbours.indices) for name, links in signals.links.items()}
    return {
        "model_id": model.id,
        "model": model.model.name,
        "tasks": list(model.fitting.tasks),
        "exclude": model.exclude,
        "target": signals.target_name,
        **Size.of(model.data)._asdict(),
        "items": signals.n_items,
        "end": signals.end,
        "signals": {
            name: {"rows": count, "weight": weights.get(name)}
            for name, count in rows.items()
            if name != signals.target_name
        },
    }


def _lists(model: Recommender, users: pl.Series, items: IdMap, rules: Rules, threads: int | None) -> Indices:
    """As indices of `items`. One that they lack is one past their last."""
    place = items.index(model.data.ids.items.ids)
    place = np.append(np.where(place == NONE, len(items), place), NONE).astype(np.int32)
    batches = model.lists(model.data.ids.users.index(users), rules, threads, users)
    lists = np.vstack([place[own.items] for _, own in batches])
    return np.pad(lists, [(0, 0), (0, rules.k - lists.shape[1])], constant_values=NONE)


def _list_changes(models: Models, rules: Rules, sample: int, threads: int | None) -> Record:
    users = models[0].data.ids.users.ids[:sample]  # in the order of a hash, so a fair draw
    old, new = (_lists(each, users, each.data.ids.items, rules, threads) for each in models)
    as_new = np.append(models[1].data.ids.items.index(models[0].data.ids.items.ids), np.int32(NONE))
    kept = metrics.find_hits(new, SparseRows.of_lists(as_new[old])).sum()
    places = max((old != NONE).sum(), (new != NONE).sum())
    return {
        "users": len(users),
        "overlap": float(kept / places) if places else 1.0,
        "coverage": {
            name: float(metrics.listed_items(lists, model.data.signals.n_items).mean())
            for name, lists, model in zip(("old", "new"), (old, new), models, strict=True)
        },
    }


def _accuracy(models: Models, later: Tables, target: str | None, rules: Rules, threads: int | None) -> Record:
    signals = models[1].data.signals
    batch = Batch.read(later, models[1].data, target)
    if (rows := batch.signals.interactions.get(signals.target_name)) is None:
        raise DataError(f"the later rows hold none of the target, {signals.target_name!r}; give some")
    ends = [end for each in models if (end := each.data.signals.end) is not None]
    judged = rows.user < batch.signals.n_known_users
    if rows.time is not None and ends:
        judged &= rows.time > max(ends)
    rows = rows.keep(judged if rows.weight is None else judged & (rows.weight > 0))
    if (count := np.count_nonzero(np.diff(rows.indptr))) < MIN_USERS:
        raise DataError(
            f"only {count} users have target rows later than both models' data; give {MIN_USERS} or more"
        )
    both, found = set(models[0].abilities) & set(models[1].abilities), {}
    with blas_threads(1):
        if "recommend" in both:
            liked = rows.liked(signals.target.high_rating).pairs.matrix()
            users = np.flatnonzero(np.diff(liked.indptr)).astype(np.int32)
            truth, ids = liked.take(users), batch.ids.users[users]
            hits = [
                metrics.find_hits(_lists(each, ids, batch.ids.items, rules, threads), truth)
                for each in models
            ]
            for name in _LIST_METRICS if len(users) else ():
                old, new = (
                    _mean(users, metrics.LIST_MEASURES[name](own, np.diff(truth.indptr))) for own in hits
                )
                found[name] = _tested(old, new, new - old, len(users))
        if "predict" in both and rows.rating is not None:
            old, new = (_rmse(each, batch, rows, threads) for each in models)
            found["rmse"] = _tested(old, new, old - new, int(count))
    return found


def _rmse(model: Recommender, batch: Batch, rows: Interactions, threads: int | None) -> Draws:
    assert rows.rating is not None
    pairs = pl.DataFrame({"user": batch.ids.users[rows.user], "item": batch.ids.items[rows.item]})
    predicted, actual = model.predict(pairs, threads)["prediction"].to_numpy(), rows.rating
    if levels := model.data.signals.target.two_levels:  # the prediction is then the chance of a like
        predicted = levels[0] + predicted * (levels[1] - levels[0])
    return np.sqrt(_mean(rows.user, metrics.squared_error(actual, predicted)))


def _mean(user: Indices, values: metrics.Values) -> Draws:
    return ratio(resample(by_bucket(user, values)), resample(by_bucket(user)))


def _tested(old: Draws, new: Draws, gains: Draws, users: int) -> Record:
    sides = {
        name: {"value": float(own[0]), "interval": interval(own)}
        for name, own in (("old", old), ("new", new))
    }
    return {"users": users, **sides, **paired_test(gains, float(old[0]), ("better", "worse"))}


def _problems(result: Record, min_overlap: float) -> Iterator[str]:
    old, new, lists = result["old"], result["new"], result["lists"]
    if old["target"] != new["target"]:
        yield f"the target was {old['target']!r} and is {new['target']!r}"
    for task in sorted(set(old["tasks"]) - set(new["tasks"])):
        yield f"the new model was not fitted to {task}"
    counts = {what: (old[what], new[what]) for what in ("rows", "users", "items")}
    for name, signal in old["signals"].items():
        counts[f"rows of {name}"] = signal["rows"], new["signals"].get(name, {"rows": 0})["rows"]
    for what, (before, now) in counts.items():
        if lost_most(before, now):
            yield f"most {what} are lost ({now:,} against {before:,})"
    if old["end"] is not None and (new["end"] is None or new["end"] < old["end"]):
        yield "the new data has no times" if new["end"] is None else "the new data ends before the old"
    if lists and lost_most(lists["coverage"]["old"], lists["coverage"]["new"]):
        yield "the lists cover less than half as much of the catalogue"
    if lists and lists["overlap"] < min_overlap:
        yield f"the lists overlap by {percent(lists['overlap'])}, which is less than {percent(min_overlap)}"
    for name in _DECIDING:
        if result["accuracy"].get(name, {}).get("verdict") == "worse":
            yield f"{metric_name(name, result['k'])} is worse on the later rows"


def _rows(result: Record) -> Iterator[tuple[str, str, str, str]]:
    """Of the report: a name, the old value, the new value and a remark."""
    old, new, lists = result["old"], result["new"], result["lists"]
    yield "", "old", "new", ""
    for key in ("model_id", "model", "target", "exclude"):
        yield key.replace("_", " "), old[key], new[key], ""
    for key in ("rows", "users", "items"):
        yield (
            key,
            f"{old[key]:,}",
            f"{new[key]:,}",
            percent(new[key] / old[key] - 1, True) if old[key] else "",
        )
    yield "last row", _time(old["end"]), _time(new["end"]), ""
    for name in old["signals"] | new["signals"]:
        yield f"signal {name}", _signal(old["signals"].get(name)), _signal(new["signals"].get(name)), ""
    if lists:
        coverage, users = lists["coverage"], f"on {lists['users']:,} users"
        yield metric_name("coverage", result["k"]), percent(coverage["old"]), percent(coverage["new"]), users
        yield f"overlap@{result['k']}", "", percent(lists["overlap"]), users
    for name, test in result["accuracy"].items():
        gain = f"gain {figure(test['gain'], True)} (95% interval {span(test['low'], test['high'], True)})"
        remark = f"{gain} on {test['users']:,} users: {test['verdict']}"
        yield (
            metric_name(name, result["k"]),
            figure(test["old"]["value"]),
            figure(test["new"]["value"]),
            remark,
        )


def _time(seconds: int | None) -> str:
    return "no times" if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"


def _signal(signal: Record | None) -> str:
    if signal is None:
        return "absent"
    return f"{signal['rows']:,} rows" + (
        "" if signal["weight"] is None else f", weight {signal['weight']:.2f}"
    )
