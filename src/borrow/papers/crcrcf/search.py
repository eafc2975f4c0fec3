"""Choosing every method's settings by MAE, one group of settings at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, get_args

import numpy as np

from borrow.models.registry import model_type
from borrow.models.settings import Search
from borrow.papers.common.lab import Lab
from borrow.papers.common.search import grid
from borrow.papers.crcrcf.plan import StudyPlan
from borrow.papers.crcrcf.runs import Run, evaluate_runs
from borrow.papers.crcrcf.splits import Cut

Values = dict[str, Any]

FULL, SV, DIRECT, LITERAL = "crcrcf", "crcrcf_sv", "crcrcf_direct", "crcrcf_literal"

_RANKS = range(5, 41, 5)
_SMOOTHING = (0.01, 0.05, 0.1, 0.5, 1)
_PAPER_GRIDS: dict[str, dict[str, Sequence[float]]] = {
    "csvd": {"rank": _RANKS, "core_penalty": [10.0**n for n in range(-3, 4)], "thumb_weight": (0.01, 0.1, 1)},
    "tmf": {"rank": _RANKS, "like_weight": range(1, 6), "own_share": (0.3, 0.4, 0.5, 0.6)},
    "dlscf": {"rank": (2, 5, 7, 10, 15, 20), "sparsity": (0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1)},
    "ekt": {
        "rank": _RANKS,
        "tie": (0.1, 0.5, 1, 5, 10),
        "star_smoothing": _SMOOTHING,
        "thumb_smoothing": _SMOOTHING,
    },
}


def model_of(method: str) -> str:
    return method.partition("_")[0]


@dataclass(frozen=True)
class Try:
    method: str
    step: str
    cut: Cut
    varied: Values
    mae: float


@dataclass(frozen=True, eq=False)
class Tuner:
    lab: Lab
    plan: StudyPlan
    tries: list[Try] = field(default_factory=list)

    def run(self, cut: Cut, method: str, settings: Values) -> Run:
        return Run(cut, model_of(method), settings, (self.plan.region[0], self.plan.region[1]))

    def on_validation(self, cut: Cut) -> dict[str, Values]:
        """Each method's settings for training on every row of `cut`, the number of epochs included."""
        plan, cut = self.plan, replace(cut, validating=True)
        limits = {"epochs": plan.epochs, "patience": plan.patience}
        sizes = grid(hidden=plan.hidden, embedding=plan.embedding, dropout=plan.dropout)
        gcmc = self._best([cut], "gcmc", "graph", [limits], sizes)[0]
        variants = self._variants(
            cut, gcmc | {"thumbs_epochs": plan.epochs, "restricted_epochs": plan.epochs}
        )
        chosen = {"gcmc": gcmc | self._for_as_long(cut, gcmc)}
        as_many = sum(len(points) for points in self._steps().values() if len(points) > 1) or 1
        for model in plan.baselines:
            drawn = _drawn(model, plan.tries or as_many, self.lab.bench.context().random(model))
            published = grid(**_PAPER_GRIDS[model]) if plan.paper_grids else []
            chosen[model] = self._best([cut], model, "settings", [{}], drawn + published)[0]
        fixed = self._for_as_long(cut, gcmc | {"embedding": variants[FULL]["embedding"]})
        for method, settings in variants.items():
            last = {} if method == DIRECT else {"restricted_epochs": self._epochs(cut, method, settings)}
            chosen[method] = settings | fixed | last
        return chosen

    def on_test(self, tuned: Mapping[Cut, dict[str, Values]]) -> dict[Cut, dict[str, Values]]:
        """The same settings with the thresholds that do best on the test rows, as the paper chose them."""
        cuts, chosen = (
            [replace(cut, leaky=True) for cut in tuned],
            {cut: dict(each) for cut, each in tuned.items()},
        )
        for leader, follower in ((FULL, SV), (DIRECT, LITERAL)):
            starts = [methods[leader] for methods in tuned.values()]
            best = self._best(cuts, leader, "thresholds", starts, self._steps()["thresholds"])[0]
            for methods, method in product(chosen.values(), (leader, follower)):
                methods[method] = methods[method] | {
                    key: best[key] for key in ("active_share", "popular_share")
                }
        return chosen

    def _steps(self) -> dict[str, list[Values]]:
        plan = self.plan
        return {
            "width": grid(embedding=plan.embedding),
            "likes": grid(
                thumbs_hidden=plan.thumbs_hidden,
                thumbs_embedding=plan.thumbs_embedding,
                thumbs_dropout=plan.thumbs_dropout,
            ),
            "thresholds": grid(active_share=plan.thresholds, popular_share=plan.thresholds),
            "user layers": grid(user_layer=plan.layers, user_code=plan.codes),
            "item layers": grid(item_layer=plan.layers, item_code=plan.codes),
            "restricted dropout": grid(restricted_dropout=plan.restricted_dropout),
            "penalty": grid(penalty=plan.penalties),
        }

    def _variants(self, cut: Cut, start: Values) -> dict[str, Values]:
        steps = self._steps()

        def improved(method: str, settings: Values, step: str) -> Values:
            return self._best([cut], method, step, [settings], steps[step])[0]

        # A group with one candidate is not a choice, so it holds from the start.
        full = start | {
            key: value for points in steps.values() if len(points) == 1 for key, value in points[0].items()
        }
        for step in steps:
            full = improved(FULL, full, step)
        direct = improved(DIRECT, full | {"variant": "direct"}, "thresholds")
        literal = direct | {"variant": "full", "whiten": False, "restricted_dropout": start["dropout"]}
        return {
            SV: improved(SV, full | {"variant": "sv"}, "penalty"),
            DIRECT: direct,
            LITERAL: improved(LITERAL, literal, "penalty"),
            FULL: full,
        }

    def _best(
        self, cuts: Sequence[Cut], method: str, step: str, starts: Sequence[Values], points: Sequence[Values]
    ) -> list[Values]:
        """Each cut's start, changed by the one entry of `points` with the least mean MAE over the cuts."""
        if len(points) == 1:
            return [start | points[0] for start in starts]
        cells = list(product(points, zip(cuts, starts, strict=True)))
        runs = [self.run(cut, method, start | varied) for varied, (cut, start) in cells]
        errors = [
            scores.overall["mae"] for scores in evaluate_runs(self.lab, f"Tuning {method}, {step}", runs)
        ]
        self.tries.extend(
            Try(method, step, cut, varied, mae) for (varied, (cut, _)), mae in zip(cells, errors, strict=True)
        )
        best = points[int(np.reshape(errors, (len(points), -1)).mean(axis=1).argmin())]
        return [start | best for start in starts]

    def _for_as_long(self, cut: Cut, gcmc: Values) -> Values:
        return {"stopping": "none", "epochs": self._epochs(cut, "gcmc", gcmc)}

    def _epochs(self, cut: Cut, method: str, settings: Values) -> int:
        return evaluate_runs(self.lab, f"Stopping {method}", [self.run(cut, method, settings)])[0].epochs


def _drawn(model: str, count: int, rng: np.random.Generator) -> list[Values]:
    """The defaults, then a Latin hypercube over the ranges that `borrow tune` searches."""
    drawn: list[Values] = [{} for _ in range(count - 1)]
    for name, setting in model_type(model).settings_type().model_fields.items():
        whole = int in (setting.annotation, *get_args(setting.annotation))
        for search in (each for each in setting.metadata if isinstance(each, Search)):
            spaced = (np.geomspace if search.log else np.linspace)(search.low, search.high, len(drawn))
            for settings, value in zip(drawn, rng.permutation(spaced), strict=True):
                settings[name] = round(value) if whole else float(f"{value:.3g}")
    return [{}, *drawn]
