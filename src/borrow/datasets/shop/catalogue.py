"""The generated shop's products: what they are, and how much attention each gets as time passes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from borrow.arrays import offsets
from borrow.datasets.shop import words

Whole = NDArray[np.int64]
Real = NDArray[np.float64]

DAY = 86_400
CATEGORIES = [category for department in words.DEPARTMENTS.values() for category in department]
N_DEPARTMENTS = len(words.DEPARTMENTS)
PER_DEPARTMENT = len(CATEGORIES) // N_DEPARTMENTS

_MOST_PERIODS = 52
_LAUNCHED_LATE = 0.2


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Items in the order of their shelves. A shelf holds one brand's items of one category."""

    n_brands: int
    """In each department. They stand round the circle of styles."""
    category: Whole
    brand: Whole
    quality: Real
    premium: Real
    """The log of the price over the category's usual one."""
    launched: Whole
    """Seconds from the start of the log; negative for what was already on sale."""
    period: int
    """Seconds for which attention stays as it is."""
    attention: Real
    """A running total over periods, then items, so that one search draws from any shelf at any time."""

    @classmethod
    def draw(cls, n_items: int, days: int, random: np.random.Generator) -> Self:
        n_brands = max(len(words.STYLES), round(n_items**0.5 / 6))
        category, brand = np.divmod(
            np.sort(random.integers(len(CATEGORIES) * n_brands, size=n_items)), n_brands
        )
        quality = random.normal(size=n_items)
        period = max(7, -(-days // _MOST_PERIODS)) * DAY
        n_periods = -(-days * DAY // period)

        late = random.random(n_items) < _LAUNCHED_LATE
        late[random.integers(n_items)] = False
        first_period = np.where(
            late, random.integers(n_periods, size=n_items), -random.integers(1, 100, n_items)
        )
        age = np.arange(n_periods)[:, None] - first_period

        fashion = random.normal(0, 0.6, (n_periods, n_items))
        for now in range(1, n_periods):
            fashion[now] = 0.9 * fashion[now - 1] + np.sqrt(1 - 0.9**2) * fashion[now]
        novelty = 1.2 * np.exp(-np.maximum(age, 0) / 3)
        weight = np.exp(random.normal(0.25 * quality, 0.9) + fashion + novelty) * (age >= 0)

        premium = random.normal(0.1 * quality, 0.3)
        attention = np.concatenate([[0], weight.ravel().cumsum()])
        return cls(n_brands, category, brand, quality, premium, first_period * period, period, attention)

    def __len__(self) -> int:
        return len(self.category)

    @property
    def style(self) -> Real:
        """Each item's place on the circle of styles, in [0, 1)."""
        return (self.brand + 0.5) / self.n_brands

    @property
    def lasts(self) -> Whole:
        """Seconds until each item is used up; 0 if it never is."""
        return np.array([category.lasts * DAY for category in CATEGORIES])[self.category]

    def pick(self, time: Whole, category: Whole, brand: Whole, random: np.random.Generator) -> Whole:
        """An item on sale from each shelf, by attention. A negative brand or category means any."""
        n_shelves = len(CATEGORIES) * self.n_brands
        shelves = offsets(np.bincount(self.category * self.n_brands + self.brand, minlength=n_shelves))
        now = time // self.period * len(self)
        low, high = self.attention[now], self.attention[now + len(self)]
        aisle = np.maximum(category, 0) * self.n_brands
        narrower = [
            (category >= 0, aisle, self.n_brands),
            ((category >= 0) & (brand >= 0), aisle + np.maximum(brand, 0), 1),
        ]
        for wanted, first, width in narrower:
            start, stop = self.attention[now + shelves[first]], self.attention[now + shelves[first + width]]
            stocked = wanted & (stop > start)
            low, high = np.where(stocked, start, low), np.where(stocked, stop, high)
        spot = np.minimum(random.uniform(low, high), np.nextafter(high, 0))
        return np.searchsorted(self.attention, spot, side="right") - 1 - now

    def describe(self, random: np.random.Generator) -> pl.DataFrame:
        """What the shop would publish about each item. Quality is not among it."""
        department = self.category // PER_DEPARTMENT
        style = (self.style * len(words.STYLES)).astype(np.int64)
        usual_price = np.array([category.price for category in CATEGORIES])[self.category]
        table = pl.DataFrame(
            {
                "department": pl.Series(list(words.DEPARTMENTS)).gather(department),
                "category": pl.Series([category.name for category in CATEGORIES]).gather(self.category),
                "brand": _brands(N_DEPARTMENTS * self.n_brands, random)[
                    department * self.n_brands + self.brand
                ],
                "style": pl.Series(words.STYLES).gather(style),
                "colour": one_of([words.COLOURS], np.zeros_like(style), random),
                "price": (np.ceil(usual_price * np.exp(self.premium)) - 0.01).round(2),
                # In turn, so that the items of a shelf have different names.
                "range": np.array(words.RANGES)[style, np.arange(len(style)) % len(words.RANGES[0])],
                "pitch": pl.Series(words.PITCHES).gather(style),
            }
        )
        name = pl.format("{} {} {}", "brand", "range", "category")
        return table.select(
            _numbered(name).alias("title"),
            pl.exclude("range", "pitch"),
            description=pl.format("{} from the {} range: {}.", "category", "range", "pitch"),
        )


def one_of(phrases: list[list[str]], row: Whole, random: np.random.Generator) -> pl.Series:
    """A random phrase from each named row."""
    width = len(phrases[0])
    flat = pl.Series([phrase for options in phrases for phrase in options])
    return flat.gather(row * width + random.integers(width, size=len(row)))


def _brands(count: int, random: np.random.Generator) -> pl.Series:
    names = random.permutation([start + end for start in words.BRAND_STARTS for end in words.BRAND_ENDS])
    return pl.DataFrame({"name": np.resize(names, count)}).select(_numbered(pl.col("name"))).to_series()


def _numbered(name: pl.Expr) -> pl.Expr:
    """The names, with a number after each that was already taken."""
    number = pl.int_range(1, pl.len() + 1).over(name)
    return pl.when(number > 1).then(pl.format("{} {}", name, number)).otherwise(name)
