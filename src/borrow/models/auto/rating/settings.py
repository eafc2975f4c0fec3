"""The rating model's settings, and the budget of each effort."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from borrow.models.base import Effort
from borrow.models.settings import Search, TextModelSettings

_MOST_FOR_FULL_LENGTH = 2_000_000
_SHORTENING = 0.45
_LEAST_SHARE = 0.17
_LEAST_BURN_IN = 10
_LEAST_WINDOW = 3
_FEWEST_FOR_SHORT_BURN_IN = 30
_MOST_ROWS_FOR_FULL_LENGTH = 200_000
_SHORTENING_BY_ROWS = 0.75
_LEAST_WINDOWS = 2
_MOST_TO_RUN_WHOLE = 50_000
_FEWEST_TO_STOP_EARLY = 5


class RatingSettings(TextModelSettings):
    rating_factors: Annotated[int | None, Field(ge=1, le=256), Search(4, 96, log=True)] = None
    """Latent factors of the rating model. Chosen from the size of the data if not set."""
    rating_sweeps: Annotated[int | None, Field(ge=1), Search(50, 800, log=True)] = None
    """Gibbs sweeps to average over. If not set, sampling stops once the predictions have converged."""
    rating_scale: Literal["auto", "ordinal", "linear"] = "auto"
    """Whether ratings are ordered levels or plain numbers. `auto` takes a scale of few values as levels."""
    rating_drift: bool = True
    """Whether users' and items' ratings may drift over time, where the ratings have timestamps."""


@dataclass(frozen=True)
class Budget:
    """The sampler's size and length. The defaults are those of the effort `normal`."""

    most_factors: int = 32
    """The most factors and user offsets together."""
    burn_in: int = 20
    """Sweeps that are thrown away."""
    window: int = 10
    """Sweeps whose factors are averaged as they are."""
    validation_windows: int = 2
    """Windows that are scored on the held-out ratings."""
    fewest_windows: int = 4
    """Before the run may stop as converged."""
    most_windows: int = 16
    tolerance: float = 0.001
    """The share of the squared error that sampling noise may add."""
    most_to_ensemble: int = 300_000
    """Up to this many ratings, an ordinal scale is also fitted as linear, and the two are averaged."""
    short: bool = False
    """Whether the sweeps were cut down for the size of the data."""

    @property
    def before_rejoining(self) -> int:
        """The sweeps that run without the held-out ratings."""
        return self.burn_in + self.validation_windows * self.window

    def for_size(self, n_ratings: int, n_rated: int) -> "Budget":
        """The more ratings a sweep sees, the less its draws stray, and the fewer sweeps it takes.

        Where the `n_rated` users and items have few ratings each, variances settle slowly at any size, so the
        burn-in stays whole. Very many of them make a sweep slow, and the rest of the run is cut instead.
        With very few each, the halves of a run agree long before it has converged, so a small one goes on.
        """
        if n_ratings < min(_MOST_TO_RUN_WHOLE, _FEWEST_TO_STOP_EARLY * n_rated):
            return replace(self, fewest_windows=self.most_windows)
        is_sparse, sized = n_ratings < _FEWEST_FOR_SHORT_BURN_IN * n_rated, self
        if n_ratings > _MOST_FOR_FULL_LENGTH:
            sized = self._shortened(
                max(_LEAST_SHARE, (_MOST_FOR_FULL_LENGTH / n_ratings) ** _SHORTENING), is_sparse
            )
        if not is_sparse or n_rated <= _MOST_ROWS_FOR_FULL_LENGTH:
            return sized
        share = (_MOST_ROWS_FOR_FULL_LENGTH / n_rated) ** _SHORTENING_BY_ROWS
        sweeps = share * (self.before_rejoining + self.most_windows * self.window) - sized.before_rejoining
        windows = max(_LEAST_WINDOWS, round(sweeps / sized.window))
        return replace(sized, most_windows=min(windows, sized.most_windows))

    def _shortened(self, share: float, whole_burn_in: bool) -> "Budget":
        window = max(_LEAST_WINDOW, round(self.window * share**0.5))
        early_share = 1 if whole_burn_in else share
        return replace(
            self,
            burn_in=min(self.burn_in, max(_LEAST_BURN_IN, round(self.burn_in * early_share))),
            window=window,
            validation_windows=max(1, round(self.validation_windows * self.window * early_share / window)),
            most_windows=max(_LEAST_WINDOWS, round(self.most_windows * self.window * share / window)),
            short=True,
        )


BUDGETS: dict[Effort, Budget] = {
    "quick": Budget(
        most_factors=16,
        burn_in=5,
        window=3,
        validation_windows=1,
        most_windows=2,
        tolerance=0.02,
        most_to_ensemble=0,
    ),
    "normal": Budget(),
    "best": Budget(most_factors=64, burn_in=50, validation_windows=5, most_windows=80, tolerance=0.0003),
}
