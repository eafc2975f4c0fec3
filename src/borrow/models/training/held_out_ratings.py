"""Validation ratings, and the model choice, ensemble weight and interval width that they decide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import Floats, Indices, Mask, Offsets, Times
from borrow.data.signals import Signals
from borrow.models.baselines.biases import REACH_OF_80_PERCENT

_SHARE = 0.1
_MOST = 20_000
_FEWEST_TO_COMPARE = 20
_FEWEST_TO_CALIBRATE = 200
_STANDARD_ERRORS = 2.0
_SPREAD_OF_SHARES = 0.15
_LEAST_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Some of the target's pairs, drawn at random."""

    pairs: Mask
    user: Indices
    item: Indices
    time: Times | None
    rating: Floats

    @classmethod
    def of(cls, data: Signals, rng: np.random.Generator, share_of_data: float = 1.0) -> Self:
        """A shard holds out its `share_of_data` of the most that are needed."""
        pairs = data.target.pairs
        assert pairs.rating is not None
        held = np.zeros(len(pairs), np.bool_)
        count = min(int(_SHARE * len(pairs)), round(_MOST * share_of_data))
        held[rng.choice(len(pairs), count, replace=False)] = True
        time = None if pairs.time is None else pairs.time[held]
        user = (pairs.indptr.searchsorted(np.flatnonzero(held), side="right") - 1).astype(np.int32)
        return cls(held, user, pairs.item[held], time, pairs.rating[held])

    @classmethod
    def joined(cls, parts: Sequence["HeldOut"]) -> Self:
        """Those of every shard in turn, for scoring predictions. Users keep their shard's numbers."""
        columns = zip(*((part.user, part.item, part.rating) for part in parts), strict=True)
        user, item, rating = map(np.concatenate, columns)
        return cls(np.empty(0, np.bool_), user, item, None, rating)

    def without_mask(self) -> Self:
        """Small enough to send to the driver."""
        return replace(self, pairs=np.empty(0, np.bool_))

    def __len__(self) -> int:
        return len(self.rating)

    def hidden_from(self, data: Signals) -> Signals:
        """The data without these pairs' rows in the target, reviews and earlier ratings included."""
        return data.keep({data.target_name: np.repeat(~self.pairs, data.target.pairs.count.astype(np.int64))})

    def keys(self, data: Signals) -> Offsets:
        """These pairs as `Interactions.pair_key` has them, for hiding them from other signals."""
        return data.target.pairs.key(data.n_items)[self.pairs]

    def rmse(self, predicted: Floats) -> float:
        return float(np.sqrt(np.mean(self._errors(predicted) ** 2)))

    def clearly_prefers(self, baseline: Floats, predicted: Floats) -> bool:
        """A paired test, so that luck on a few rows does not throw a good model away."""
        if len(self) < _FEWEST_TO_COMPARE:
            return False
        gain = self._errors(predicted) ** 2 - self._errors(baseline) ** 2
        return bool(gain.mean() > _STANDARD_ERRORS * gain.std(ddof=1) / np.sqrt(len(self)))

    def share_of(self, first: Floats, second: Floats, usual: float = 0.5) -> float:
        """The weight of `first` in the least-squares average of two predictions, shrunk towards `usual`."""
        errors, gap = self._errors(second), second.astype(np.float64) - first
        if len(self) < _FEWEST_TO_COMPARE or not errors.any():
            return usual
        prior = np.mean(errors**2) / _SPREAD_OF_SHARES**2
        share = float((errors @ gap + prior * usual) / (gap @ gap + prior))
        return share if _LEAST_SHARE < share < 1 - _LEAST_SHARE else float(share > 0.5)

    def interval_scale(self, predicted: Floats, deviation: Floats) -> float:
        """How many deviations from the prediction hold four ratings in five."""
        if len(self) < _FEWEST_TO_CALIBRATE:
            return REACH_OF_80_PERCENT
        return float(np.quantile(np.abs(self._errors(predicted)) / np.maximum(deviation, 1e-12), 0.8))

    def _errors(self, predicted: Floats) -> NDArray[np.float64]:
        return predicted.astype(np.float64) - self.rating
