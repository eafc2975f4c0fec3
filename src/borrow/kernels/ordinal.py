"""The ordered-probit link: a rating says between which two cuts a Gaussian latent score fell."""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import Floats
from borrow.kernels import kernel

# Interpolated tables are several times faster than the functions, and as exact as float32.
_STEPS = 4096
_REACH = 7.0
_CDF = np.array([NormalDist().cdf(x) for x in np.linspace(-_REACH, _REACH, _STEPS + 1)] + [1.0])
_DENSITY = np.exp(-(np.r_[np.linspace(-_REACH, _REACH, _STEPS + 1), _REACH] ** 2) / 2) / np.sqrt(2 * np.pi)
_FAR = 5.0
_ROOTS = np.linspace(0, 0.85, _STEPS + 1)
"""Fourth roots of probabilities up to a half: spaced so, the quantiles are smooth far into the tail."""
_QUANTILES = np.array([NormalDist().inv_cdf(max(root**4, 1e-17)) for root in _ROOTS])


@kernel
def _cdf(x: float) -> float:
    place = (min(_REACH, max(-_REACH, x)) + _REACH) * (_STEPS / (2 * _REACH))
    step = np.uint32(place)
    return _CDF[step] + (place - step) * (_CDF[step + np.uint32(1)] - _CDF[step])  # type: ignore[no-any-return]


@kernel
def _quantile(share: float) -> float:
    place = np.sqrt(np.sqrt(np.float32(max(0.0, min(share, 1 - share))))) * (_STEPS / 0.85)
    step = np.uint32(place)
    lower = _QUANTILES[step] + (place - step) * (_QUANTILES[step + np.uint32(1)] - _QUANTILES[step])
    return np.copysign(lower, share - 0.5)  # type: ignore[no-any-return]


@kernel
def _density(x: float) -> float:
    place = (x + _REACH) * (_STEPS / (2 * _REACH))
    step = np.uint32(place)
    return _DENSITY[step] + (place - step) * (_DENSITY[step + np.uint32(1)] - _DENSITY[step])  # type: ignore[no-any-return]


@kernel
def draw_between(
    edges: Floats, level: NDArray[np.uint8], mean: Floats, precision: Floats, out: Floats
) -> None:
    """Turn the uniform numbers in `out` into draws from Gaussians cut off at the edges of their levels."""
    for n in range(len(out)):
        low, high, root = edges[level[n]], edges[np.uint32(level[n]) + np.uint32(1)], np.sqrt(precision[n])
        below, above = _cdf((low - mean[n]) * root), _cdf((high - mean[n]) * root)
        drawn = mean[n] + _quantile(below + out[n] * (above - below)) / root
        out[n] = min(high, max(low, drawn))


@kernel
def slopes_between(
    edges: Floats, level: NDArray[np.uint8], mean: Floats, variance: Floats, out: Floats
) -> None:
    """The slope (`out[0]`) and the curvature (`out[1]`), in the mean, of each level's log-probability."""
    for n in range(len(mean)):
        root = 1 / np.sqrt(np.float64(variance[n]))
        low = (edges[level[n]] - mean[n]) * root
        high = (edges[np.uint32(level[n]) + np.uint32(1)] - mean[n]) * root
        # Far from its level, a latent score is at the nearer edge.
        shift, sharpness = (low if low > 0 else high), 1.0
        if low < _FAR and high > -_FAR:
            low, high = max(low, -_REACH), min(high, _REACH)
            chance, at_low, at_high = max(_cdf(high) - _cdf(low), 1e-30), _density(low), _density(high)
            shift = min(high, max(low, (at_low - at_high) / chance))
            sharpness = min(1.0, max(1e-6, shift**2 + (high * at_high - low * at_low) / chance))
        out[0, n], out[1, n] = shift * root, sharpness * root**2


@kernel
def level_moments(cuts: Floats, levels: Floats, mean: Floats, deviation: Floats, out: Floats) -> None:
    """The mean (`out[0]`) and deviation (`out[1]`) of the level on which each Gaussian falls."""
    for n in range(len(mean)):
        first = second = below = 0.0
        for level in range(len(levels)):
            up_to = _cdf((cuts[level] - mean[n]) / deviation[n]) if level < len(cuts) else 1.0
            above_lowest = np.float64(levels[level]) - levels[0]
            first += (up_to - below) * above_lowest
            second += (up_to - below) * above_lowest**2
            below = up_to
        out[0, n] = levels[0] + first
        out[1, n] = np.sqrt(max(0.0, second - first**2))
