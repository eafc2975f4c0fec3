"""Scoring predicted ratings."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from borrow import metrics
from borrow.arrays import Indices, Mask
from borrow.data.dataset import Dataset
from borrow.data.signals import Signals
from borrow.evaluation.bootstrap import BUCKETS, Draws, by_bucket, ratio, resample
from borrow.evaluation.window import EVERYONE, Slice, Window, slices
from borrow.metrics import Numbers
from borrow.recommender import Recommender

STAR_METRICS = ("rmse", "mse", "mae", "interval_coverage")
LIKE_METRICS = ("log_loss", "auc", "rmse", "mse", "mae")

_AUC_LEVELS = 64
_CALIBRATION_BINS = 10


def has_likes(data: Signals) -> bool:
    """Whether the target's ratings take just two values."""
    return data.target.two_levels is not None


def with_likes_as_one(data: Dataset) -> Dataset:
    """However likes and dislikes were written, as 1 and 0 a predicted rating is their probability."""
    signals, rating = data.signals, data.signals.target.rating
    if rating is None or not has_likes(signals):
        return data
    target = replace(signals.target, rating=(rating > rating.min()).astype(np.float32))
    signals = replace(signals, interactions=signals.interactions | {signals.target_name: target})
    return Dataset.from_parts(signals, data.ids, data.reading)


@dataclass(frozen=True)
class RatingTally:
    pairs: pl.DataFrame
    """The held-out pairs with their prediction, and any low and high. Likes are 1 and dislikes 0."""
    likes: bool

    @classmethod
    def of(cls, window: Window, recommender: Recommender, threads: int | None) -> Self:
        pairs, ids = window.pairs, window.data.ids
        asked = pl.DataFrame(
            {"user": ids.users[pairs["user"].to_numpy()], "item": ids.items[pairs["item"].to_numpy()]}
        )
        if "time" in pairs.columns:
            asked = asked.with_columns(timestamp=pl.from_epoch(pairs["time"]))
        predicted = recommender.predict(asked, threads).select("^(prediction|low|high)$")
        return cls(pairs.hstack(predicted), has_likes(window.data.signals))

    def __add__(self, other: "RatingTally") -> "RatingTally":
        return RatingTally(pl.concat([self.pairs, other.pairs]), self.likes)

    def draws(self, part: Slice = EVERYONE) -> dict[str, Draws]:
        pairs = self.pairs.filter(next(chosen for found, chosen in slices(self.pairs) if found == part))
        unit, actual, predicted = (pairs[name].to_numpy() for name in ("unit", "rating", "prediction"))
        per_pair = {
            "mse": metrics.squared_error(actual, predicted),
            "mae": metrics.absolute_error(actual, predicted),
        }
        if self.likes:
            per_pair["log_loss"] = metrics.log_loss(actual > 0.5, predicted)
        elif "low" in pairs.columns:
            per_pair["interval_coverage"] = metrics.inside(actual, *pairs.select("low", "high").to_numpy().T)
        sums = [by_bucket(unit, values) for values in (None, *per_pair.values())]
        count, *totals = resample(np.column_stack(sums)).T
        found = {name: ratio(total, count) for name, total in zip(per_pair, totals, strict=True)}
        found["rmse"] = np.sqrt(found["mse"])
        if self.likes and len(pairs):
            found["auc"] = _auc_draws(unit, actual > 0.5, predicted)
        return {name: found[name] for name in (LIKE_METRICS if self.likes else STAR_METRICS) if name in found}

    def calibration(self) -> dict[str, Any]:
        """The mean prediction and outcome in each tenth of the predictions."""
        bins = _levels(self.pairs["prediction"].to_numpy(), _CALIBRATION_BINS)
        means = self.pairs.group_by(bin=pl.Series(bins)).agg(
            predicted=pl.col("prediction").cast(pl.Float64).mean(),
            actual=pl.col("rating").cast(pl.Float64).mean(),
            pairs=pl.len(),
        )
        return {"predictions": means.sort("bin").drop("bin").to_dicts()}


def _auc_draws(unit: Indices, liked: Mask, score: Numbers) -> Draws:
    """The exact AUC, with the spread of one whose scores are rounded so that buckets can be resampled."""
    cell = unit % BUCKETS * _AUC_LEVELS + _levels(score, _AUC_LEVELS)
    likes, dislikes = (
        resample(np.bincount(cell, chosen, BUCKETS * _AUC_LEVELS).astype(np.float64).reshape(BUCKETS, -1))
        for chosen in (liked, ~liked)
    )
    rounded = metrics.auc_by_level(likes, dislikes)
    return np.asarray(np.clip(rounded - rounded[0] + metrics.auc(liked, score), 0, 1))


def _levels(values: Numbers, count: int) -> metrics.Counts:
    """Which of `count` equally full bins each value is in. Equal values share a bin."""
    edges = np.quantile(values, np.arange(1, count) / count) if len(values) else np.empty(0)
    return np.searchsorted(edges, values)
