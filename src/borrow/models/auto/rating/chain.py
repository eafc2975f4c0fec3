"""The Gibbs sampler."""

import numpy as np

from borrow.arrays import Indices, Mask
from borrow.execution import Executor
from borrow.kernels.factors import Incidence
from borrow.models.auto.rating.descriptions import Description, Descriptions
from borrow.models.auto.rating.drift import Paths
from borrow.models.auto.rating.observations import Observations
from borrow.models.auto.rating.opinions import Opinions
from borrow.models.auto.rating.population import Layout, Population
from borrow.models.auto.rating.prior import Prior

_FIRST_SPREAD = 0.1
_USUAL_PAIRS = 2000


class Chain:
    """A joint vector holds a user offset for each domain, then the factors, then the item's offset.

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
        self.opinions = Opinions(seen, paths, executor)
        self._rng = rng
        n_offsets = len(seen.domains)
        last = n_offsets + n_factors
        usual = rng.integers(seen.target.rows.stop, size=_USUAL_PAIRS)

        def population(
            rows: Incidence, description: Description, sampled: slice, ones: list[int], partners: Indices
        ) -> Population:
            layout = Layout(sampled, np.isin(range(last + 1), ones).astype(np.float32))
            offset = 0 if sampled.start == 0 else layout.size - 1
            prior = Prior(description, len(rows.indptr) - 1, layout.size, offset, executor)
            made = Population(rows, layout, prior, partners[usual], executor)
            made.vectors[:, : layout.size] = _FIRST_SPREAD * rng.standard_normal((len(made), layout.size))
            return made

        self.users = population(seen.by_user, described.users, slice(0, last), [last], seen.item)
        self.domains = {
            domain: population(
                seen.by_item_in(domain),
                described.items[domain],
                slice(n_offsets, last + 1),
                [0, place],
                seen.user,
            )
            for place, domain in enumerate(seen.domains)
        }

    def observe(self, present: Mask, described: Descriptions) -> None:
        """From now on, learn from the `present` observations only."""
        seen = self.seen
        self.opinions.observe(present)
        self.users.prior.describe(described.users, np.bincount(seen.user[present], minlength=seen.n_users))
        rated = np.bincount(seen.item[present], minlength=seen.n_items)
        for domain, items in seen.domains.items():
            self.domains[domain].prior.describe(described.items[domain], rated[items])

    def sweep(self) -> None:
        opinions, rng = self.opinions, self._rng
        items = np.concatenate([domain.joint() for domain in self.domains.values()])
        opinions.draw(self.users.vectors, *self.users.layout.design(items), rng)
        self.users.draw(items, opinions.weight, opinions.pull, rng)
        users = self.users.joint()
        for domain in self.domains.values():
            domain.draw(users, opinions.weight, opinions.pull, rng)
        for population in (self.users, *self.domains.values()):
            population.prior.draw(population.vectors, rng)
