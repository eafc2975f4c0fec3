"""The paired bootstrap over users, or over items.

They are put in a fixed number of buckets by their index, and the buckets are resampled. So the
cost is fixed, and a user stays whole across windows. All figures share the resamples, so tests are paired.
"""

from functools import cache
from typing import Any

import numpy as np

from borrow.arrays import Indices
from borrow.metrics import Counts, Numbers, Values

BUCKETS = 1_024
CONFIDENCE = 0.95
_RESAMPLES = 2_000
_RANKER_USERS = 10_000

Draws = Values
"""A figure as observed, then in each resample."""


def by_bucket(user: Indices, values: Numbers | Counts | None = None) -> Values:
    """The sum of `values`, or the count, for each bucket."""
    return np.asarray(np.bincount(user % BUCKETS, values, BUCKETS), np.float64)


def resample(sums: Values) -> Values:
    """Totals over buckets, which run along the first axis of `sums`: as observed, then in each resample."""
    return _weights() @ sums


@cache
def _weights() -> Values:
    drawn = np.random.default_rng(0).integers(BUCKETS, size=(_RESAMPLES, BUCKETS))
    return np.array([np.ones(BUCKETS), *(np.bincount(row, minlength=BUCKETS) for row in drawn)])


def ratio(part: Draws, whole: Draws) -> Draws:
    return np.asarray(np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0))


def interval(draws: Draws) -> list[float] | None:
    """None for a figure that is not resampled, or does not exist."""
    resampled = draws[1:][np.isfinite(draws[1:])]
    if not len(resampled):
        return None
    return [float(end) for end in np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])]


def refit_allowance(users_a_window: float) -> float:
    """How much wider than the bootstrap's an interval must be to speak of a signal, not just of two fits.

    Resampling users misses the variance of a ranker's own fit, which moves every list at once. On generated
    shops it adds up to one and a half times the variance. And a ranker learns from a bounded number of users,
    so that variance stays however many are judged.
    """
    return float(np.sqrt(1 + max(1.5, users_a_window / _RANKER_USERS)))


def paired_test(gains: Draws | None, base: float, verdicts: tuple[str, str]) -> dict[str, Any]:
    """A gain over `base`, its interval and two-sided p-value. `verdicts` names a sure gain and loss."""
    ends = None if gains is None else interval(gains)
    if gains is None or ends is None:
        return dict.fromkeys(("gain", "low", "high", "relative", "p")) | {"verdict": "no evidence"}
    gain, (low, high) = float(gains[0]), ends
    other_side = min(np.count_nonzero(gains[1:] <= 0), np.count_nonzero(gains[1:] >= 0))
    return {
        "gain": gain,
        "low": low,
        "high": high,
        "relative": gain / base if base else None,
        "p": min(1.0, 2 * (int(other_side) + 1) / len(gains)),
        "verdict": verdicts[0] if low > 0 else verdicts[1] if high < 0 else "no evidence",
    }
