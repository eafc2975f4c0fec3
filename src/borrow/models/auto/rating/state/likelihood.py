"""The likelihood of a rating given its latent Gaussian score: ordered probit, or linear."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from borrow._utils.execution import blocks
from borrow.arrays import Floats, Offsets, check_shape, require
from borrow.kernels.ordinal import level_moments, slopes_between

_FEW_LEVELS = 24
_MOST_LEVELS = 256
_RATINGS_AT_ONCE = 1 << 20


class Tally(NamedTuple):
    """The sufficient statistics of some ratings for a `Scale`."""

    size: int
    mean: float
    squares: float
    """About the mean."""
    levels: Floats
    """The distinct values. Of too many to be levels: enough to show it, with the lowest and the highest."""
    counts: Offsets

    @classmethod
    def of(cls, ratings: Floats) -> "Tally":
        parts = []
        for part in blocks(len(ratings), _RATINGS_AT_ONCE):
            levels, counts = np.unique(ratings[part], return_counts=True)
            mean = float(np.average(levels.astype(np.float64), weights=counts))
            squares = float(counts @ (levels.astype(np.float64) - mean) ** 2)
            parts.append(cls(int(counts.sum()), mean, squares, *_few(levels, counts)))
        return cls.merged(parts)

    @classmethod
    def merged(cls, parts: Sequence["Tally"]) -> "Tally":
        if not (size := sum(part.size for part in parts)):
            return cls(0, 0.0, 0.0, np.empty(0, np.float32), np.empty(0, np.int64))
        mean = sum(part.size * part.mean for part in parts) / size
        squares = sum(part.squares + part.size * (part.mean - mean) ** 2 for part in parts)
        levels, level = np.unique(np.concatenate([part.levels for part in parts]), return_inverse=True)
        counts = np.bincount(level, np.concatenate([part.counts for part in parts])).astype(np.int64)
        return cls(size, mean, squares, *_few(levels, counts))


def _few(levels: Floats, counts: Offsets) -> tuple[Floats, Offsets]:
    spare = slice(_MOST_LEVELS, len(levels) - 1)
    return np.delete(levels, spare), np.delete(counts, spare)


@dataclass(frozen=True, eq=False)
class Scale:
    """Ordered levels with cuts between them, or a linear scale. Either way, scores have variance 1."""

    levels: Floats
    """Ascending. A linear scale keeps only its two ends."""
    cuts: Floats | None
    mean: float
    deviation: float

    @classmethod
    def of(cls, tally: Tally, kind: str = "auto") -> Self:
        deviation = (tally.squares / tally.size) ** 0.5
        if len(tally.levels) > {"auto": _FEW_LEVELS, "ordinal": _MOST_LEVELS, "linear": 0}[kind]:
            return cls(tally.levels[[0, -1]], None, tally.mean, deviation)
        cuts = [NormalDist().inv_cdf(share) for share in np.cumsum(tally.counts[:-1]) / tally.size]
        return cls(tally.levels, np.array(cuts, np.float32), tally.mean, deviation)

    @property
    def two_valued(self) -> bool:
        return self.cuts is not None and len(self.cuts) == 1

    @cached_property
    def edges(self) -> Floats:
        """The scores of level `n` lie between `edges[n]` and `edges[n + 1]`."""
        return np.concatenate([[-np.inf], () if self.cuts is None else self.cuts, [np.inf]], dtype=np.float32)

    def codes(self, ratings: Floats) -> NDArray[Any]:
        """Each rating's nearest level or, on a linear scale, the score itself."""
        codes = np.empty(len(ratings), np.float32 if self.cuts is None else np.uint8)
        between = (self.levels[1:].astype(np.float64) + self.levels[:-1]) / 2
        for part in blocks(len(ratings), _RATINGS_AT_ONCE):
            exact = self.clip(ratings[part]).astype(np.float64)
            codes[part] = (
                (exact - self.mean) / self.deviation if self.cuts is None else between.searchsorted(exact)
            )
        return codes

    def slopes(self, codes: NDArray[Any], score: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The slope and the curvature of each rating's log-likelihood, at a mean `score`."""
        if self.cuts is None:
            return (codes - score) / variance, np.reciprocal(variance)
        found = np.empty((2, len(codes)), np.float32)
        slopes_between(self.edges, codes, score, variance, found)
        return found[0], found[1]

    def moments(self, score: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of the rating, for Gaussian scores."""
        if self.cuts is None:
            deviation = np.sqrt(variance) * np.float32(self.deviation)
            return self.clip(self.mean + self.deviation * score), deviation
        moments = np.empty((2, len(score)), np.float32)
        level_moments(self.cuts, self.levels, score, np.sqrt(variance), moments)
        return self.clip(moments[0]), moments[1]

    def clip(self, ratings: Floats) -> Floats:
        return ratings.clip(self.levels[0], self.levels[-1]).astype(np.float32, copy=False)

    def check(self) -> None:
        require(self.levels.ndim == 1 and len(self.levels) > 0, "a rating scale has no levels")
        require(self.deviation > 0, "a rating scale has no spread")
        if self.cuts is not None:
            require(len(self.levels) <= _MOST_LEVELS, "a rating scale has too many levels")
            check_shape(self.cuts, len(self.levels) - 1)
        numbers = np.r_[self.levels, self.edges[1:-1], self.mean, self.deviation]
        require(bool(np.isfinite(numbers).all()), "a rating scale is not made of numbers")


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A signal's latent score is `shift + slope·(user·item)`, plus noise of variance `noise` on average."""

    scale: Scale
    noise: float
    slope: float
    shift: float
