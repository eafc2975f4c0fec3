"""The Gibbs sampler. The driver holds the items and every prior; each shard holds its users and ratings."""

from functools import partial

import numpy as np

from borrow.arrays import Floats, Indices, Mask
from borrow.execution import Executor, blocks
from borrow.kernels.factors import Regressions, draw_rows, draw_summed, n_sums, sum_rows
from borrow.models.auto.rating.descriptions import Descriptions
from borrow.models.auto.rating.observations import Observations, Outline
from borrow.models.auto.rating.opinions import Counts, Link, Opinions
from borrow.models.auto.rating.paths import Wandering, wanderings
from borrow.models.auto.rating.population import Layout, Population, row_tasks
from borrow.models.auto.rating.prior import Prior
from borrow.models.auto.rating.tasks import run, streams, total
from borrow.shards import Held, Shards, each, local

_USUAL_PAIRS = 2000
_SUMS_IN_A_TRIP = 6_000_000
_SOLVED_IN_A_TASK = 1024
_PROPOSALS_IN_A_SHORT_CHAIN = 3


class Part:
    """The chain on one shard."""

    def __init__(self, seen: Observations, layout: Layout, n_usual: int, rng: np.random.Generator) -> None:
        self.seen, self.rng = seen, rng
        n_rated = seen.rows(0).stop
        self._usual = rng.integers(n_rated, size=n_usual) if n_rated else np.empty(0, np.int64)
        self.opinions = Opinions(seen, rng)
        self.users = Population(seen.n_users, layout, seen.executor, rng)
        self._tasks = row_tasks(seen.by_user.indptr)

    def usual_items(self) -> Indices:
        return self.seen.item[self._usual]

    def observe(self, hidden: Mask | None) -> Counts:
        counts = self.opinions.observe(hidden)
        self.users.ratings = self.opinions.count
        return counts

    def draw_opinions(self, reading: int, link: Link, items: Floats | None) -> float:
        """`items` are their joint vectors, if they have changed."""
        if items is not None:
            self._items = self.users.layout.design(items)
        return self.opinions.draw(reading, link, self.users.vectors, *self._items)

    def draw_users(self, links: list[Link], precision: Floats, usual: Floats) -> Floats:
        """Return the joint vectors' scatter matrix over the usual pairs."""
        self.opinions.sum_up(links)
        evidence = Regressions(self.opinions.weight, self.opinions.pull, *self._items)
        size = self.users.layout.size
        unpadded = precision[:size, :size].copy()

        def solve(mean: Floats, noise: Floats) -> Floats:
            def draw(rows: slice) -> None:
                draw_rows(self.seen.by_user, evidence, unpadded, rows.start, rows.stop, mean, noise)

            run(self.seen.executor, draw, self._tasks)
            return usual

        self.users.draw(precision, solve)
        chosen = self.users.layout.joint(self.users.vectors[self.seen.user[self._usual]])
        return chosen.T @ chosen

    def item_sums(self, layout: Layout, items: slice, first_block: bool) -> Floats:
        """The normal equations of a block of one domain's items."""
        if first_block:
            self._users = layout.design(self.users.joint())
        rows, evidence = (
            self.seen.by_item,
            Regressions(self.opinions.weight, self.opinions.pull, *self._users),
        )
        sums = np.empty((items.stop - items.start, n_sums(layout.size)), np.float32)
        run(
            self.seen.executor,
            lambda part: sum_rows(rows, evidence, layout.size, items.start + part.start, sums[part]),
            row_tasks(rows.indptr[items.start : items.stop + 1]),
        )
        return sums


class Chain:
    """A joint vector holds a user offset for each domain, then the factors, then the item's offset.

    The first user offset applies everywhere; each other is its domain's difference from it.
    """

    def __init__(
        self,
        seen: Shards[Observations],
        outline: Outline,
        described: Descriptions,
        n_factors: int,
        executor: Executor,
        rng: np.random.Generator,
    ) -> None:
        self.outline, self._executor, self._rng = outline, executor, rng
        n_offsets = len(outline.domains)
        last = n_offsets + n_factors

        def layout(sampled: slice, ones: list[int]) -> Layout:
            return Layout(sampled, np.isin(range(last + 1), ones).astype(np.float32))

        of_users, n_usual = layout(slice(0, last), [last]), -(-_USUAL_PAIRS // len(seen))
        self.parts = seen.derive(Part, of_users, n_usual, each(streams(rng, len(seen))))
        self.opinions = self.parts.derive(_opinions)
        self._usual_items = np.concatenate(self.parts.map(Part.usual_items))
        self.users = Prior(self.parts.derive(_users), of_users, described.users)
        self.items: dict[str | None, Population] = {}
        self.domains: dict[str | None, Prior] = {}
        for place, (domain, items) in enumerate(outline.domains.items()):
            of_items = layout(slice(n_offsets, last + 1), [0, place])
            self.items[domain] = Population(items.stop - items.start, of_items, executor, rng)
            self.domains[domain] = Prior(
                Held([self.items[domain]]), of_items, Held([described.items[domain]])
            )
        self.links = [Link() for _ in outline.readings]
        self.paths: list[Wandering] = []
        self.sweeps = 0

    def follow_time(self, short: bool) -> None:
        """A `short` chain tries more variances in each turn, and spares the paths that it can."""
        self._proposals = _PROPOSALS_IN_A_SHORT_CHAIN if short else 1
        n_items = len(self.items[None])
        self.paths = wanderings(self.opinions, n_items, short, self._rng, self.parts.derive(_stream))

    def observe(self, hidden: Shards[Mask] | None) -> None:
        """From now on, learn from all observations but the `hidden` ones of the target."""
        counts = self.parts.map(Part.observe, None if hidden is None else local(hidden))
        self._counts = total(own.by_reading for own in counts).tolist()
        rated = total(own.by_item for own in counts)
        for domain, items in self.outline.domains.items():
            self.items[domain].ratings = rated[items]

    def describe(self, described: Descriptions) -> None:
        self.users.describe(described.users)
        for domain, prior in self.domains.items():
            prior.describe(Held([described.items[domain]]))

    def sweep(self) -> None:
        items = np.concatenate([domain.joint() for domain in self.items.values()])
        for reading in range(len(self.links)):
            self._draw_opinions(reading, None if reading else items)
        usual, _ = self.users.layout.design(items[self._usual_items])
        scatter = self.parts.map(
            Part.draw_users, self.links, self.users.padded_precision, usual.T @ usual / len(usual)
        )
        for domain, prior in self.domains.items():
            solve = partial(self._solve_items, domain, total(scatter) / len(usual))
            self.items[domain].draw(prior.padded_precision, solve)
        for prior in (self.users, *self.domains.values()):
            prior.draw(self._rng)
        self.sweeps += 1

    def _draw_opinions(self, n: int, items: Floats | None) -> None:
        reading, link = self.outline.readings[n], self.links[n]
        errors = sum(self.parts.map(Part.draw_opinions, n, link, items))
        if n == 0 and self.paths:
            # The paths take turns: drawing all in each sweep costs more than it gains.
            errors = self.paths[self.sweeps % len(self.paths)].draw(
                link.precision, self.sweeps, self._proposals
            )
        if reading.second_opinion:
            errors = self._draw_line(n, link)
        if not reading.scale.two_valued:  # two levels cannot tell noise from scale
            link.precision = float(self._rng.gamma(1 + self._counts[n] / 2, 1 / (1 + errors / 2)))

    def _draw_line(self, reading: int, link: Link) -> float:
        """Redraw a link's shift and slope under standard normal priors. Return the new squared errors."""
        sums = total(self.opinions.map(Opinions.line_sums, reading, link))
        covariance = np.linalg.inv(sums[:, :2] + np.eye(2))
        centre = covariance @ (sums[:, 2] - [link.shift, link.slope])
        shift, slope = self._rng.multivariate_normal(centre, covariance, method="cholesky").tolist()
        link.shift += shift
        link.slope += slope
        return sum(self.opinions.map(Opinions.move_line, reading, shift, slope))

    def _solve_items(self, domain: str | None, usual: Floats, mean: Floats, noise: Floats) -> Floats:
        """Block by block, so that what travels at once stays bounded."""
        prior, start = self.domains[domain], self.outline.domains[domain].start
        layout, precision = prior.layout, prior.precision.astype(np.float32)

        def solve(sums: Floats, block: slice, rows: slice) -> None:
            draw_summed(sums[rows], precision, mean[block][rows], noise[block][rows])

        for block in blocks(len(mean), _SUMS_IN_A_TRIP // n_sums(layout.size)):
            items = slice(start + block.start, start + block.stop)
            sums = total(self.parts.map(Part.item_sums, layout, items, block.start == 0))
            run(self._executor, partial(solve, sums, block), blocks(len(sums), _SOLVED_IN_A_TASK))
        return np.pad(usual[layout.sampled, layout.sampled], (0, mean.shape[1] - layout.size))


def _opinions(part: Part) -> Opinions:
    return part.opinions


def _users(part: Part) -> Population:
    return part.users


def _stream(part: Part) -> np.random.Generator:
    return part.rng
