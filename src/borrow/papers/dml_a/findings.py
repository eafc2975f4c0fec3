"""The DML-A study's tables, and what the paper says as checks on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from borrow.evaluation.report.words import figure, percent
from borrow.metrics import Values
from borrow.papers.common.findings import Claim, Curves, Findings, Gains, Table
from borrow.papers.common.scoring import Errors, t_test
from borrow.papers.dml_a.runs import Tested
from borrow.papers.dml_a.splits import Scenario

DML_A, DML = "DML-A", "DML"
OFF, EQUAL = "phase 3 off", "phase 3 off, equal updates"

_SIGNIFICANCE = 0.05
_FLAT = 0.01
"""A curve is flat if it ends within this share of its lowest point."""
_TITLES: dict[Scenario, str] = {
    "known": "Test RMSE",
    "cold": "Test RMSE for users known only from the other domain",
    "paper": "Test RMSE under the paper's protocol",
}


def with_common(count: int) -> str:
    return f"{count} common users"


@dataclass(frozen=True, eq=False)
class Results:
    domains: tuple[str, str]
    """The target and the source."""
    tested: Mapping[Scenario, Mapping[str, Sequence[Tested]]]
    """Each method's repeats."""

    def findings(self, sizes: pl.DataFrame, fewest: int | None, notes: Sequence[str]) -> Findings:
        exhibits: list[Table] = [Table("data", "The data, after the filter", sizes)]
        for scenario in self.tested:
            table = self._table(scenario)
            exhibits.append(Table(scenario, _TITLES[scenario], table, _COLUMNS, self._rmse_columns))
            if scenario == "known":
                exhibits.append(Table("attention", "DML-A against DML", self._spread(), _SPREAD))
            if scenario != "paper":
                title = f"Paired tests, {scenario} users"
                exhibits.append(Gains(f"{scenario}-tests", title, self._tests(scenario), _GAINS))
            if scenario != "cold":
                exhibits += [self._curves(scenario, position) for position in (0, 1)]
        claims = [
            claim(position)
            for claim in (self._attention, self._throughout, self._flat)
            for position in (0, 1)
        ]
        claims += [self._transfer(), self._few_suffice(fewest)]
        return Findings(claims, exhibits, notes, {"runs": self._runs()})

    @property
    def _rmse_columns(self) -> list[str]:
        return [f"RMSE, {domain}" for domain in self.domains]

    def _rmse(self, scenario: Scenario, method: str, position: int) -> list[float]:
        return [each.errors[position]["rmse"] for each in self.tested[scenario][method]]

    def _table(self, scenario: Scenario) -> pl.DataFrame:
        rows = []
        for method, repeats in self.tested[scenario].items():
            means = [float(np.mean(self._rmse(scenario, method, position))) for position in (0, 1)]
            misfits = [each.misfit for each in repeats if each.misfit is not None]
            rows.append((method, *means, float(np.mean(misfits)) if misfits else None))
        schema = {"method": pl.String, **dict.fromkeys([*self._rmse_columns, "misfit"], pl.Float64)}
        return pl.DataFrame(rows, schema, orient="row")

    def _spread(self) -> pl.DataFrame:
        rows = []
        for position, domain in enumerate(self.domains):
            ours, theirs = (self._rmse("known", method, position) for method in (DML_A, DML))
            gains = np.subtract(theirs, ours)
            deviation = float(gains.std(ddof=1)) if len(gains) > 1 else None
            wins = f"{np.count_nonzero(gains > 0)} of {len(gains)}"
            rows.append((domain, float(gains.mean()), deviation, t_test(ours, theirs), wins))
        numbers = dict.fromkeys(("mean gain", "deviation", "p"), pl.Float64)
        return pl.DataFrame(rows, {"domain": pl.String, **numbers, "wins": pl.String}, orient="row")

    def _test(self, scenario: Scenario, ours: str, theirs: str, position: int) -> dict[str, Any]:
        first, second = (
            Errors.pooled(each.errors[position] for each in self.tested[scenario][method])
            for method in (ours, theirs)
        )
        labels = {"method": ours, "against": theirs, "domain": self.domains[position]}
        test = labels | first.against(second, "rmse")
        # Resampling users misses the luck of training, which only the repeats show.
        luck = t_test(*(self._rmse(scenario, method, position) for method in (ours, theirs)))
        return test | {"verdict": "no evidence"} if luck is not None and luck >= _SIGNIFICANCE else test

    def _tests(self, scenario: Scenario) -> pl.DataFrame:
        others = [method for method in self.tested[scenario] if method != DML_A]
        return pl.DataFrame(self._test(scenario, DML_A, other, side) for other in others for side in (0, 1))

    def _curve(self, scenario: Scenario, method: str, position: int) -> Values:
        curves = [each.curves for each in self.tested[scenario][method] if each.curves is not None]
        return np.asarray(np.mean(curves, axis=0)[:, position])

    def _curves(self, scenario: Scenario, position: int) -> Curves:
        lines = {method: self._curve(scenario, method, position) for method in (DML_A, DML)}
        frame = pl.DataFrame({"epoch": np.arange(1, len(lines[DML]) + 1), **lines})
        name = f"{scenario}-epochs-{('target', 'source')[position]}"
        return Curves(name, f"{_TITLES[scenario]}, by epoch: {self.domains[position]}", frame)

    def _runs(self) -> pl.DataFrame:
        return pl.DataFrame(
            {"scenario": scenario, "method": method, "repeat": repeat}
            | dict(zip(self._rmse_columns, (errors["rmse"] for errors in each.errors), strict=True))
            | {"chosen": each.choice}
            for scenario, methods in self.tested.items()
            for method, repeats in methods.items()
            for repeat, each in enumerate(repeats, 1)
        )

    def _attention(self, position: int) -> Claim:
        test = self._test("known", DML_A, DML, position)
        return _all_better(f"DML-A has a lower RMSE than DML in {self.domains[position]}.", [test])

    def _throughout(self, position: int) -> Claim:
        lower = self._curve("known", DML_A, position) < self._curve("known", DML, position)
        text = f"In {self.domains[position]}, DML-A is lower at every epoch."
        return Claim(text, bool(lower.all()), f"True at {lower.sum()} of {len(lower)} epochs.")

    def _flat(self, position: int) -> Claim:
        curve = self._curve("known", DML_A, position)
        lowest, rise = int(curve.argmin()), float(curve[-1] / curve.min() - 1)
        text = f"In {self.domains[position]}, DML-A's RMSE falls and then stays flat."
        if lowest == len(curve) - 1:
            return Claim(text, None, f"It is still falling at epoch {len(curve)}.")
        evidence = (
            f"It is lowest at epoch {lowest + 1}, {figure(curve.min())}, and ends {percent(rise)} higher."
        )
        return Claim(text, lowest > 0 and rise <= _FLAT, evidence)

    def _transfer(self) -> Claim:
        text = "Transfer improves both domains, against no transfer with as many updates."
        if EQUAL not in self.tested["known"]:
            return Claim(text, None, _LEFT_OUT)
        return _all_better(text, [self._test("known", DML_A, EQUAL, position) for position in (0, 1)])

    def _few_suffice(self, fewest: int | None) -> Claim:
        text = "A few common users suffice: cold users are served as well as with all of them."
        if fewest is None or with_common(fewest) not in self.tested.get("cold", {}):
            return Claim(text, None, _LEFT_OUT)
        with_all, with_none = (
            [self._test("cold", with_common(fewest), other, position) for position in (0, 1)]
            for other in (DML_A, OFF)
        )
        helps = _all_better(text, with_none).held
        held = False if any(test["verdict"] == "worse" for test in with_all) else helps
        evidence = (
            f"With {fewest}, against all: {_gains(with_all)}. Against no transfer: {_gains(with_none)}."
        )
        return Claim(text, held, evidence)


def _all_better(text: str, tests: Sequence[Mapping[str, Any]]) -> Claim:
    verdicts = {test["verdict"] for test in tests}
    held = True if verdicts == {"better"} else False if "worse" in verdicts else None
    return Claim(text, held, f"Gain in {_gains(tests)}.")


def _gains(tests: Sequence[Mapping[str, Any]]) -> str:
    return ", ".join(
        f"{test['domain']} {percent(test['relative'], True)} ({test['verdict']})" for test in tests
    )


_LEFT_OUT = "The plan leaves out the runs that this needs."
_COLUMNS = (
    "The mean of the repeats. Misfit is the map's loss over the size of the vectors: 0 if the two spaces "
    "differ by a rotation, and about 2 if they are unrelated."
)
_SPREAD = "How much lower DML-A's RMSE is, over repeats that share their split and starting weights."
_GAINS = (
    "How much lower DML-A's RMSE is. The interval resamples users. A verdict also needs a paired t-test over "
    "the repeats, at 5%."
)
