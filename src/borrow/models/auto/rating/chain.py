"""The Gibbs sampler."""

from dataclasses import dataclass

import numpy as np

from borrow.arrays import Floats, Mask
from borrow.execution import Executor, blocks
from borrow.kernels.drift import sum_by
from borrow.kernels.factors import Incidence, pair_products
from borrow.kernels.ordinal import draw_between
from borrow.models.auto.rating.descriptions import Description, Descriptions
from borrow.models.auto.rating.drift import Paths
from borrow.models.auto.rating.observations import Observations, Reading
from borrow.models.auto.rating.population import Population
from borrow.models.auto.rating.prior import Prior, run

_ROWS_IN_A_TASK = 1 << 17
_CARE_SHAPE = 8.0
_FIRST_PRECISION = 1.5
_FIRST_SPREAD = 0.1


@dataclass
class Link:
    """A signal's opinion is `shift + slope·f` plus noise, where `f` is what the factors say."""

    precision: float = _FIRST_PRECISION
    slope: float = 1.0
    shift: float = 0.0


class Chain:
    """Joint vectors hold a user offset for each domain, the factors, and the item's offset.

    The first user offset applies everywhere; each other is its domain's difference from it.
    """

    def __init__(
        self,
        seen: Observations,
        described: Descriptions,
        n_factors: int,
        paths: list[Paths],
        executor: Executor,
        rng: np.random.Generator,
    ) -> None:
        self.seen = seen
        self.paths = paths
        self._executor = executor
        self._rng = rng
        n_offsets = len(seen.domains)
        columns = np.arange(n_offsets + n_factors + 1, dtype=np.int32)

        def population(rows: Incidence, description: Description, free: slice, ones: list[int]) -> Population:
            prior = Prior(description, len(rows.indptr) - 1, len(columns[free]), executor)
            made = Population(rows, columns[free], np.isin(columns, ones).astype(np.float32), prior, executor)
            made.vectors[:, : prior.size] = _FIRST_SPREAD * rng.standard_normal((len(made), prior.size))
            return made

        self.users = population(seen.by_user, described.users, slice(0, -1), [columns[-1]])
        self.domains = {
            domain: population(
                seen.by_item._replace(indptr=seen.by_item.indptr[items.start : items.stop + 1]),
                described.items[domain],
                slice(n_offsets, None),
                [0, place],
            )
            for place, (domain, items) in enumerate(seen.domains.items())
        }
        self.links = [Link() for _ in seen.readings]
        self.care = np.ones(seen.n_users, np.float32)
        """How much more precise than usual each user's ratings are."""
        self._weight, self._pull = np.zeros((2, len(seen)), np.float32)
        self._drift = np.zeros(seen.target.rows.stop, np.float32)

    def observe(self, present: Mask, described: Descriptions) -> None:
        """From now on, learn from the `present` observations only."""
        seen = self.seen
        self._present = present.astype(np.float32)
        self._count = sum_by(seen.user, self._present, seen.n_users)
        self.users.prior.describe(described.users, self._count > 0)
        rated = sum_by(seen.item, self._present, seen.n_items) > 0
        for domain, items in seen.domains.items():
            self.domains[domain].prior.describe(described.items[domain], rated[items])

    def sweep(self) -> None:
        items = np.concatenate([domain.joint(domain.vectors) for domain in self.domains.values()])
        self._draw_opinions(self._fitted(items))
        self.users.draw(items, self._weight, self._pull, self._rng)
        users = self.users.joint(self.users.vectors)
        for domain in self.domains.values():
            domain.draw(users, self._weight, self._pull, self._rng)

    def _fitted(self, items: Floats) -> Floats:
        design, offset = self.users.design(items)
        fitted = np.empty(len(self.seen), np.float32)

        def fit(rows: slice) -> None:
            item = self.seen.item[rows]
            pair_products(self.users.vectors, self.seen.user[rows], design, item, fitted[rows])
            fitted[rows] += offset.take(item)

        run(self._executor, fit, blocks(len(fitted), _ROWS_IN_A_TASK))
        return fitted

    def _draw_opinions(self, fitted: Floats) -> None:
        """Draw what lies between the factors and the ratings, and sum it up as weights and pulls."""
        seen, rng = self.seen, self._rng
        care = self.care.take(seen.user)
        squares = np.zeros(seen.n_users, np.float32)
        for reading, link in zip(seen.readings, self.links, strict=True):
            rows = reading.rows
            f, weight = fitted[rows], care[rows] * self._present[rows]
            mean = link.shift + link.slope * f
            if reading is seen.target and self.paths:
                mean += self._drift
            residual = self._opinions(reading, mean, link.precision * care[rows]) - mean
            if reading is seen.target and self.paths:
                self._drift += residual
                for paths in self.paths:
                    paths.draw(residual, link.precision * weight, rng)
                self._drift -= residual
            if reading.second_opinion:
                _draw_line(link, f, residual, weight, rng)
            errors = sum_by(seen.user[rows], self._present[rows] * residual**2, seen.n_users)
            # Two levels cannot tell noise from scale.
            if not reading.scale.two_valued:
                link.precision = float(
                    rng.gamma(1 + self._present[rows].sum() / 2, 1 / (1 + errors @ self.care / 2))
                )
            squares += link.precision * errors
            self._weight[rows] = link.precision * link.slope**2 * weight
            self._pull[rows] = link.precision * link.slope * weight * (residual + link.slope * f)
        drawn = rng.gamma(_CARE_SHAPE + self._count / 2, 1 / (_CARE_SHAPE + squares / 2)).astype(np.float32)
        change = (drawn / self.care).take(seen.user)
        self._weight *= change
        self._pull *= change
        self.care = drawn

    def _opinions(self, reading: Reading, mean: Floats, precision: Floats) -> Floats:
        low, high = self.seen.low[reading.rows], self.seen.high[reading.rows]
        if reading.scale.cuts is None:
            return low
        drawn = self._rng.random(len(mean), np.float32)
        run(
            self._executor,
            lambda rows: draw_between(
                low[rows], high[rows], mean[rows], precision[rows], drawn[rows], drawn[rows]
            ),
            blocks(len(mean), _ROWS_IN_A_TASK),
        )
        return drawn


def _draw_line(
    link: Link, fitted: Floats, residual: Floats, weight: Floats, rng: np.random.Generator
) -> None:
    """Redraw a link's shift and slope under standard normal priors, and bring `residual` up to date."""
    weighted = weight * fitted
    gram = np.array([[weight.sum(), weighted.sum()], [weighted.sum(), weighted @ fitted]], np.float64)
    covariance = np.linalg.inv(link.precision * gram + np.eye(2))
    gradient = link.precision * np.array([weight @ residual, weighted @ residual]) - [link.shift, link.slope]
    shift, slope = rng.multivariate_normal(covariance @ gradient, covariance, method="cholesky").tolist()
    link.shift += shift
    link.slope += slope
    residual -= shift + slope * fitted
