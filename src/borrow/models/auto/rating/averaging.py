"""The mean over many sweeps, kept at the size of one.

Factors rotate slowly, so they can be averaged as they are only over a short window. The products of the
windows' means are summed, and the sum is cut back to its leading singular vectors.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from borrow.arrays import Floats
from borrow.models.auto.rating.chain import Chain
from borrow.models.auto.rating.population import Population
from borrow.models.auto.rating.posterior import Factors, Likelihood, Posterior, Weights

_SPARE_RANK = 16


class Average:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._populations = [chain.users, *chain.domains.values()]
        self._rank = chain.users.layout.size + _SPARE_RANK
        self._vectors = [np.zeros((len(each), 0), np.float32) for each in self._populations]
        self._weights = [np.zeros((len(each.prior.weights), 0), np.float32) for each in self._populations]
        self._sums: dict[Any, Any] = defaultdict(float)
        self.sweeps = 0
        self.latest: list[Floats] = []
        """The mean joint vectors of the latest window: the users', then each domain's."""

    def add_window(self, sweeps: int) -> None:
        vectors = [np.zeros_like(each.centres) for each in self._populations]
        weights = [np.zeros_like(each.prior.weights) for each in self._populations]
        for _ in range(sweeps):
            self._chain.sweep()
            self._add_the_rest()
            for n, each in enumerate(self._populations):
                vectors[n] += each.centres / sweeps
                weights[n] += each.prior.weights / sweeps
        self.sweeps += sweeps
        self.latest = [each.layout.joint(mean) for each, mean in zip(self._populations, vectors, strict=True)]
        old, new = (1 - sweeps / self.sweeps) ** 0.5, (sweeps / self.sweeps) ** 0.5
        for n, each in enumerate(self._populations):
            joint_weights = each.layout.joint(weights[n])
            joint_weights[1:] -= each.layout.fixed  # the fixed columns belong to the intercept
            self._vectors[n] = np.hstack([old * self._vectors[n], new * self.latest[n]])
            self._weights[n] = np.hstack([old * self._weights[n], new * joint_weights])
        for_users, for_items = truncation(self._vectors[0], np.concatenate(self._vectors[1:]), self._rank)
        for kept in (self._vectors, self._weights):
            kept[:] = [kept[0] @ for_users, *(items @ for_items for items in kept[1:])]

    def _add_the_rest(self) -> None:
        """What does not rotate is simply summed."""
        chain, sums = self._chain, self._sums
        sums["carelessness"] += 1 / chain.opinions.care
        sums["links"] += np.array(
            [[1 / link.precision, link.slope, link.shift] for link in chain.opinions.links]
        )
        for population in self._populations:
            sums[population] += population.doubt
        for paths in chain.opinions.paths:
            sums[paths] += paths.centres

    def posterior(self) -> Posterior:
        chain = self._chain
        mean = {key: total / self.sweeps for key, total in self._sums.items()}
        users, items, *others = (
            self._factors(n, each, mean[each]) for n, each in enumerate(self._populations)
        )
        likelihoods = {
            reading.signal: Likelihood(reading.scale, *link)
            for reading, link in zip(chain.seen.readings, mean["links"].tolist(), strict=True)
        }
        return Posterior(
            users,
            items,
            dict(zip([domain for domain in chain.domains if domain is not None], others, strict=True)),
            likelihoods,
            chain.seen.target.signal,
            np.append(mean["carelessness"], mean["carelessness"].mean()),
            tuple(paths.drift(mean[paths]) for paths in chain.opinions.paths),
            self.sweeps,
        )

    def _factors(self, n: int, population: Population, doubt: Floats) -> Factors:
        prior, vectors = population.prior, self._vectors[n]
        partners = slice(1, None) if n == 0 else slice(0, 1)
        kept, latest = np.concatenate(self._vectors[partners]), np.concatenate(self.latest[partners])
        # The map from the latest window's basis to the kept one is the one that preserves opinions.
        basis = np.linalg.lstsq(kept.T @ kept, kept.T @ latest[:, population.layout.sampled], rcond=1e-6)[0]
        covariance = basis @ np.linalg.solve(prior.precision, basis.T)
        # A stranger is like those about whom the ratings say least.
        stranger = vectors[doubt >= np.median(doubt)].mean(axis=0)
        stranger_doubt = (
            np.mean(np.sum(kept @ np.atleast_2d(np.cov(vectors.T, bias=True)) * kept, axis=1)) + doubt.mean()
        )
        return Factors(
            np.vstack([vectors, stranger]).astype(np.float16),
            np.append(doubt, stranger_doubt).astype(np.float32),
            {
                name: Weights(
                    columns,
                    self._weights[n][prior.block == block].astype(np.float16),
                    float(prior.penalty[block]),
                )
                for block, (name, columns) in enumerate(prior.columns.items())
            },
            covariance.astype(np.float32),
        )


def truncation(left: Floats, right: Floats, rank: int) -> tuple[Floats, Floats]:
    """`A` and `B` such that `(left·A)(right·B)ᵀ` is nearest to `left·rightᵀ` among matrices of that rank."""
    left_root, right_root = _root_of_gram(left), _root_of_gram(right)
    u, strength, vt = np.linalg.svd(left_root @ right_root.T)
    kept = slice(0, min(rank, np.count_nonzero(strength > 1e-5 * strength[0])))
    # Sharing the scale by the number of rows keeps both sides within the range of float16.
    balance = (len(left) / len(right)) ** 0.25
    for_left = right_root.T @ vt[kept].T / np.sqrt(strength[kept]) * balance
    for_right = left_root.T @ u[:, kept] / np.sqrt(strength[kept]) / balance
    return for_left.astype(np.float32), for_right.astype(np.float32)


def _root_of_gram(matrix: Floats) -> Any:
    exact = matrix.astype(np.float64)
    values, vectors = np.linalg.eigh(exact.T @ exact)
    return (vectors * np.sqrt(np.maximum(values, 0))).T
