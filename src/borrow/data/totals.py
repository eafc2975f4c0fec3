"""What lists need to know of all users, where a process holds only some."""

from dataclasses import dataclass

from borrow.arrays import Floats, Mask, Times, check_shape, require


@dataclass(frozen=True, eq=False)
class Totals:
    end: int | None
    rows: dict[str, int]
    """Of each signal."""
    high_ratings: dict[str, float | None]
    trend: Floats
    """Each item's score in the fallback."""
    last_taken: Times | None
    """The time of each item's last row in the target."""
    recent_days: int | None = None
    """The window of `trend`."""
    discontinued: Mask | None = None

    def check(self, signals: set[str], n_items: int) -> None:
        require(self.rows.keys() == self.high_ratings.keys() >= signals, "a signal has no totals")
        check_shape(self.trend, n_items)
        for values in (self.last_taken, self.discontinued):
            if values is not None:
                check_shape(values, n_items)
