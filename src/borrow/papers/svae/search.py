"""The methods of the SVAE study, and the choice of their settings by NDCG on validation purchases."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import product

from borrow.papers.common.lab import Lab
from borrow.papers.common.search import grid
from borrow.papers.svae.models.settings import OWN_TO_BROWSES
from borrow.papers.svae.plan import StudyPlan
from borrow.papers.svae.runs import Run, Tried, attempt
from borrow.papers.svae.splits import Recipe

PURCHASES_ALONE = ("bpr", "logistic-mf", "multvae")
ROTORS = {
    f"rotor, {form} {loss}": {"form": form, "loss": loss}
    for form, loss in product(("sequential", "integrative"), ("pointwise", "pairwise"))
}
SVAE, WITH_PURCHASES, SEQUENTIAL, SAMPLED = "svae", "svae, B+P", "svae, sequential", "svae, sampled code"
UNION, BROWSES_ALONE = "multvae, union", "multvae, browses alone"
ABLATIONS = (WITH_PURCHASES, SEQUENTIAL, SAMPLED, UNION, BROWSES_ALONE)


def with_latent(width: int) -> str:
    return f"svae, h = {width}"


@dataclass(frozen=True, eq=False)
class Search:
    """On the first copy."""

    lab: Lab
    plan: StudyPlan
    recipe: Recipe
    tries: dict[str, list[tuple[Run, Tried]]] = field(default_factory=dict)

    def run(self) -> None:
        """Every grid; then the methods that start from another's winner."""
        plan = self.plan
        rates = {"learning_rate": plan.learning_rates, "kl_weight": plan.kl_weights, "dropout": plan.dropouts}
        limits = {"latent": plan.width, "epochs": plan.epochs, "patience": plan.patience}
        passes = {"rank": plan.width, "epochs": plan.iterations, "patience": plan.iterations}

        def vae(model: str, **own: object) -> list[Run]:
            return [self._run(model, point) for point in grid(limits | own, **rates)]

        def sgd(model: str, **own: object) -> list[Run]:
            points = grid(passes | own, learning_rate=plan.sgd_rates, penalty=plan.penalties)
            return [self._run(model, point) for point in points]

        def like_best(**own: object) -> list[Run]:
            return [self._run("svae", {**self.best(SVAE)[0].settings, **own})]

        self._try(
            {SVAE: vae("svae", code="mean"), WITH_PURCHASES: vae("svae", code="mean", browses="union")}
            | {name: sgd("rotor", **form) for name, form in ROTORS.items()}
            | {"logistic-mf": sgd("logistic-mf"), "bpr": sgd("bpr"), "multvae": vae("multvae")}
            | {UNION: vae("multvae", rows="union"), BROWSES_ALONE: vae("multvae", rows="unbought")}
        )
        first_stage = self.chosen(BROWSES_ALONE).settings
        browse = {f"browse_{name}": first_stage[name] for name in OWN_TO_BROWSES}
        others = sorted(set(plan.latents) - {plan.width}, reverse=True)
        self._try(
            {
                SEQUENTIAL: vae("svae", code="mean", training="sequential", **browse),
                SAMPLED: like_best(code="sample"),
            }
            | {with_latent(width): like_best(latent=width) for width in others}
        )

    def best(self, method: str) -> tuple[Run, Tried]:
        return max(self.tries[method], key=lambda pair: pair[1].ndcg)

    def chosen(self, method: str) -> Run:
        """The best settings, fixed to train for as long as was best."""
        run, tried = self.best(method)
        return replace(run, settings={**run.settings, **tried.stopped_at, "stopping": "none"})

    def _run(self, model: str, settings: Mapping[str, object]) -> Run:
        return Run(self.recipe, model, settings, self.plan.validation_users)

    def _try(self, grids: dict[str, list[Run]]) -> None:
        tried = iter(self.lab.map("Tuning", attempt, (run for runs in grids.values() for run in runs)))
        self.tries.update({method: [(run, next(tried)) for run in runs] for method, runs in grids.items()})
