"""All that a fitted rating engine holds."""

from dataclasses import dataclass

from borrow.arrays import require
from borrow.data.signals import Signals
from borrow.models.auto.rating.posterior import Posterior
from borrow.models.auto.rating.recipe import Recipe
from borrow.models.biases import BiasState


@dataclass(frozen=True, eq=False)
class RatingState:
    floor: BiasState
    posteriors: tuple[Posterior, ...]
    """Empty where the floor answers: it did better on held-out ratings, or every rating is the same."""
    shares: tuple[float, ...]
    """Each posterior's share of a prediction."""
    reach: float
    """Predictive standard deviations from a prediction to the ends of its interval."""
    held_out_users: int
    held_out_rmse: tuple[float, ...]
    """The engine's and the floor's; empty if there were too few ratings to hold any out."""
    recipe: Recipe | None = None
    """Missing where the floor answers, and in files of format 1."""

    def check(self, data: Signals) -> None:
        self.floor.check(data)
        require(len(self.shares) == len(self.posteriors), "a posterior has no share")
        require(all(share > 0 for share in self.shares), "a posterior's share is not positive")
        require(len(self.held_out_rmse) in (0, 2), "the validation scores are incomplete")
        require(
            len({frozenset(each.domains) for each in self.posteriors}) < 2, "posteriors differ in domains"
        )
        for posterior in self.posteriors:
            posterior.check(data)
        if self.recipe is not None:
            self.recipe.check()
