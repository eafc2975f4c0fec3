"""The generated shop's customers: what they like, when they come, and what they do there."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from borrow.arrays import Mask
from borrow.datasets.shop.catalogue import DAY, N_DEPARTMENTS, PER_DEPARTMENT, Catalogue, Real, Whole

BEHAVIOURS = pl.Enum(["view", "cart", "purchase", "banner"])

_VISITS_A_DAY = 0.056
_BY_WEEKDAY = np.array([1.0, 0.95, 0.95, 1.0, 0.9, 1.15, 1.3])
_STEP = 45
"""Seconds between the pages of a visit."""


@dataclass(frozen=True, eq=False)
class Shoppers:
    """Customers, then guests, who come once and are not recognised."""

    n_customers: int
    hobbies: Whole
    """Two departments each, the favourite first."""
    style: Real
    thrift: Real
    keenness: Real
    joined: Whole
    left: Whole

    @classmethod
    def draw(cls, n_customers: int, days: int, random: np.random.Generator) -> Self:
        n, end = n_customers + n_customers // 2, days * DAY
        joined = np.where(random.random(n) < 0.6, 0, random.integers(end, size=n))
        left = np.minimum(end, joined + 1 + random.exponential(700 * DAY, n).astype(np.int64))
        hobbies = random.integers(N_DEPARTMENTS, size=(n, 2))
        keenness = random.lognormal(0, 0.8, n)
        return cls(n_customers, hobbies, random.random(n), random.normal(size=n), keenness, joined, left)

    def hobby(self, who: Whole, random: np.random.Generator) -> Whole:
        """The department that each has in mind: mostly one of their own."""
        own = self.hobbies[who, (random.random(len(who)) < 0.3).astype(np.int64)]
        return np.where(random.random(len(who)) < 0.85, own, random.integers(N_DEPARTMENTS, size=len(who)))

    def leaning(self, who: Whole, options: int, random: np.random.Generator) -> Whole:
        """One of `options` places round the circle of styles, near each shopper's own."""
        return np.floor(random.normal(self.style[who] * options, 0.5)).astype(np.int64) % options

    def liking(self, who: Whole, item: Whole, catalogue: Catalogue) -> Real:
        fit = np.cos(2 * np.pi * (self.style[who] - catalogue.style[item]))
        dearness = (1 + self.thrift[who]) * catalogue.premium[item]
        return np.asarray(0.7 * fit + 0.4 * catalogue.quality[item] - dearness)


class Lines(NamedTuple):
    """Items in visits."""

    visit: Whole
    item: Whole

    def where(self, chosen: Mask) -> "Lines":
        return Lines(self.visit[chosen], self.item[chosen])


def _joined(*parts: Lines) -> Lines:
    return Lines(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))


class Visits:
    """Every visit of some shoppers, by shopper and then time."""

    def __init__(
        self, shoppers: Shoppers, catalogue: Catalogue, days: int, random: np.random.Generator
    ) -> None:
        self.shoppers, self.catalogue, self.random = shoppers, catalogue, random
        is_guest = np.arange(len(shoppers.joined)) >= shoppers.n_customers
        start, stop = np.where(is_guest, 0, shoppers.joined), np.where(is_guest, days * DAY, shoppers.left)
        expected = _VISITS_A_DAY * shoppers.keenness * (stop - start) / DAY
        who = np.repeat(np.arange(len(start)), np.where(is_guest, 1, 1 + random.poisson(expected)))
        day = random.integers(start[who], stop[who]) // DAY
        time = day * DAY + (random.beta(4, 2.2, len(who)) * 22 * 3600).astype(np.int64)
        comes = random.random(len(who)) * _BY_WEEKDAY.max() < _BY_WEEKDAY[day % 7]
        self._span = days * DAY
        self._clock = np.sort(who[comes] * self._span + time[comes])
        self.who, self.time = np.divmod(self._clock, self._span)

    def events(self) -> pl.DataFrame:
        """The funnel. `visit` stands for the order; `joy` is how a purchase turned out."""
        checks_out = self._chance(np.full(len(self.who), 0.5))
        browsed = self._browse()
        liking = self._liking(browsed)
        taken = self._chance(_logistic(liking - 2.6))
        # Some of what was liked but not taken is looked at again on a later visit.
        second_look = self._later(browsed.where(~taken & self._chance(_logistic(liking - 2.3))), 10 * DAY)
        decided = second_look.where(self._chance(_logistic(self._liking(second_look) - 0.3)))
        carted = _joined(browsed.where(taken), decided)
        # A cart that is left behind is still there next time, and some of it is bought then.
        left_behind = carted.where(~checks_out[carted.visit] & self._chance(np.full(len(carted.item), 0.5)))
        bought = _joined(carted.where(checks_out[carted.visit]), self._later(left_behind, 5 * DAY))
        bought, joy = self._with_reorders(bought)

        views = self._table(_joined(browsed, second_look), "view")
        views = views.with_columns(pl.col("time") + _STEP * pl.int_range(pl.len()).over("visit"))
        pages = np.bincount(views["visit"].to_numpy(), minlength=len(self.who))
        seen = views.group_by("visit", "item").agg(pl.col("time").min() + _STEP // 2)
        carts = self._table(carted, "cart").drop("time").unique(maintain_order=True)
        purchases = self._table(bought, "purchase").with_columns(
            pl.col("time") + _STEP * (pages[bought.visit] + 1), joy=joy
        )
        parts = [
            views,
            carts.join(seen, on=["visit", "item"], maintain_order="left"),
            purchases.unique(["visit", "item"], keep="first", maintain_order=True),
        ]
        return pl.concat(parts, how="diagonal")

    def _browse(self) -> Lines:
        """A visit starts from one category, and strays to its neighbours and to the front page."""
        random, shoppers = self.random, self.shoppers
        department = shoppers.hobby(self.who, random)
        errand = random.integers(PER_DEPARTMENT, size=len(self.who))
        visit = np.repeat(np.arange(len(self.who)), random.geometric(0.27, len(self.who)))
        strays = random.random(len(visit))
        aisle = np.where(strays < 0.6, errand[visit], random.integers(PER_DEPARTMENT, size=len(visit)))
        category = np.where(strays < 0.9, department[visit] * PER_DEPARTMENT + aisle, -1)
        brand = shoppers.leaning(self.who[visit], self.catalogue.n_brands, random)
        brand[random.random(len(visit)) < 0.3] = -1
        return Lines(visit, self.catalogue.pick(self.time[visit], category, brand, random))

    def _with_reorders(self, bought: Lines) -> tuple[Lines, Real]:
        """What runs out is bought again, for as long as it pleases."""
        joy = self._liking(bought) + self.random.normal(0, 0.8, len(bought.item))
        rounds, joys, lasts = [bought], [joy], self.catalogue.lasts
        while len(joy):
            again = (lasts[bought.item] > 0) & self._chance(0.9 * _logistic(2 * joy - 0.5))
            bought, joy = bought.where(again), joy[again]
            wait = lasts[bought.item] * self.random.uniform(0.5, 1.1, len(joy))
            visit, returns = self._next_visit(bought.visit, wait)
            bought, joy = Lines(visit, bought.item).where(returns), joy[returns]
            rounds.append(bought)
            joys.append(joy)
        return _joined(*rounds), np.concatenate(joys)

    def _later(self, lines: Lines, usual_wait: float) -> Lines:
        visit, returns = self._next_visit(lines.visit, self.random.exponential(usual_wait, len(lines.visit)))
        return Lines(visit, lines.item).where(returns)

    def _next_visit(self, visit: Whole, wait: Real) -> tuple[Whole, Mask]:
        """The shopper's first visit after a wait, and whether there is one."""
        found = np.searchsorted(self._clock, self._clock[visit] + wait.astype(np.int64), side="right")
        found_or_last = np.minimum(found, len(self.who) - 1)
        return found_or_last, (found == found_or_last) & (self.who[found_or_last] == self.who[visit])

    def _liking(self, lines: Lines) -> Real:
        return self.shoppers.liking(self.who[lines.visit], lines.item, self.catalogue)

    def _chance(self, probability: Real) -> Mask:
        return self.random.random(len(probability)) < probability

    def _table(self, lines: Lines, behaviour: str) -> pl.DataFrame:
        columns = {"visit": lines.visit, "who": self.who[lines.visit], "item": lines.item}
        table = pl.DataFrame(columns | {"time": self.time[lines.visit]})
        return table.with_columns(behaviour=pl.lit(behaviour, BEHAVIOURS))


def _logistic(value: Real) -> Real:
    return np.asarray(1 / (1 + np.exp(-value)))
