"""How a rating relates to the Gaussian opinion behind it."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from borrow.arrays import Floats, check_shape, require
from borrow.kernels.ordinal import level_moments

_FEW_LEVELS = 24
_MOST_LEVELS = 256


@dataclass(frozen=True, eq=False)
class Scale:
    """Ordered levels with cuts between them, or a straight line. Either way, opinions have variance 1."""

    levels: Floats
    """Ascending. A straight line keeps only its two ends."""
    cuts: Floats | None
    mean: float
    deviation: float

    @classmethod
    def of(cls, ratings: Floats, kind: str = "auto") -> Self:
        levels, counts = np.unique(ratings, return_counts=True)
        mean, deviation = float(ratings.mean(dtype=np.float64)), float(ratings.std(dtype=np.float64))
        if len(levels) > {"auto": _FEW_LEVELS, "ordinal": _MOST_LEVELS, "linear": 0}[kind]:
            return cls(levels[[0, -1]], None, mean, deviation)
        cuts = [NormalDist().inv_cdf(share) for share in np.cumsum(counts[:-1]) / len(ratings)]
        return cls(levels, np.array(cuts, np.float32), mean, deviation)

    @property
    def two_valued(self) -> bool:
        return self.cuts is not None and len(self.cuts) == 1

    def bounds(self, ratings: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest opinion that gives each rating."""
        if self.cuts is None:
            exact = ((ratings.astype(np.float64) - self.mean) / self.deviation).astype(np.float32)
            return exact, exact
        edges = np.r_[-np.inf, self.cuts, np.inf].astype(np.float32)
        level = np.searchsorted(self.levels, ratings)
        return edges[level], edges[level + 1]

    def moments(self, opinion: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of the rating, for Gaussian opinions."""
        if self.cuts is None:
            return self.clip(self.mean + self.deviation * opinion), np.sqrt(variance) * np.float32(
                self.deviation
            )
        moments = np.empty((2, len(opinion)), np.float32)
        level_moments(self.cuts, self.levels, opinion, np.sqrt(variance), moments)
        return self.clip(moments[0]), moments[1]

    def clip(self, ratings: Floats) -> Floats:
        return np.clip(ratings, self.levels[0], self.levels[-1]).astype(np.float32, copy=False)

    def check(self) -> None:
        require(self.levels.ndim == 1 and len(self.levels) > 0, "a rating scale has no levels")
        if self.cuts is not None:
            check_shape(self.cuts, len(self.levels) - 1)
