"""Kalman filtering of many short Ornstein-Uhlenbeck paths, laid end to end.

A path is known at knots. `memory[k]` is its correlation with the knot before, and zero where a new path
starts. The log-likelihood of a value `x` at a knot is `pull·x - weight·x²/2`.
"""

import numpy as np

from borrow.arrays import Floats, Indices
from borrow.kernels import kernel


@kernel
def sum_by(group: Indices, values: Floats, n_groups: int) -> Floats:
    sums = np.zeros(n_groups, np.float32)
    for n in range(len(group)):
        sums[np.uint32(group[n])] += values[n]
    return sums


@kernel
def filter_paths(memory: Floats, weight: Floats, pull: Floats, variance: float, filtered: Floats) -> float:
    """Fill `filtered` with each knot's mean and variance given the past. Return the log-evidence."""
    mean = spread = evidence = 0.0
    shrinkage = 1.0
    for k in range(len(memory)):
        mean *= memory[k]
        spread = variance + memory[k] ** 2 * (spread - variance)
        growth = 1 + spread * weight[k]
        surprise = pull[k] - weight[k] * mean
        spread /= growth
        evidence += mean * (pull[k] + surprise) + spread * surprise**2
        mean += spread * surprise
        filtered[0, k], filtered[1, k] = mean, spread
        # One logarithm serves many knots.
        shrinkage *= growth
        if shrinkage > 1e200:
            evidence -= np.log(shrinkage)
            shrinkage = 1.0
    return float(evidence - np.log(shrinkage)) / 2


@kernel
def smooth_paths(memory: Floats, filtered: Floats, variance: float, mean: Floats, noise: Floats) -> None:
    """Fill `mean` with the posterior mean, and give standard normal `noise` the posterior covariance."""
    link = next_mean = next_noise = 0.0
    for k in range(len(memory) - 1, -1, -1):
        spread = filtered[1, k]
        gain = link * spread / (variance + link**2 * (spread - variance))
        next_mean = filtered[0, k] + gain * (next_mean - link * filtered[0, k])
        next_noise = gain * next_noise + np.sqrt(max(0.0, spread * (1 - gain * link))) * noise[k]
        mean[k], noise[k], link = next_mean, next_noise, memory[k]
