"""What the CRCRCF paper says of its figures, as checks on ours."""

import polars as pl

from borrow.evaluation.report.words import figure, percent
from borrow.papers.common.findings import Claim
from borrow.papers.crcrcf.plan import StudyPlan
from borrow.papers.crcrcf.search import DIRECT, FULL, SV


def claims(plan: StudyPlan, means: pl.DataFrame, tests: pl.DataFrame) -> list[Claim]:
    """`means` has the errors of each method, protocol, split and set of pairs."""
    baselines, fair = ["gcmc", *plan.baselines], means.filter(protocol="leak-free")
    found = [
        _beats("CRCRCF has a lower MAE than GC-MC.", tests, "all", ["gcmc"]),
        _beats("CRCRCF has a lower MAE than every transfer baseline.", tests, "all", list(plan.baselines)),
        _beats("In region d, CRCRCF has a lower MAE than every baseline.", tests, "region d", baselines),
        _beats("Pretraining the maps helps: CRCRCF beats its sv variant.", tests, "all", [SV]),
        _beats("The restricted GC-MC helps: CRCRCF beats its direct variant.", tests, "all", [DIRECT]),
        _gains_most_in_d(tests),
        _lower("Every transfer baseline beats GC-MC at every share.", fair, list(plan.baselines), ["gcmc"]),
    ]
    for (protocol,), frame in means.group_by("protocol", maintain_order=True):
        text = f"CRCRCF has the lowest MAE and RMSE at every share, under the {protocol} protocol."
        found.append(_lower(text, frame, [FULL], [*baselines, SV, DIRECT]))
    return found


def _beats(text: str, tests: pl.DataFrame, pairs: str, baselines: list[str]) -> Claim:
    rows = tests.filter(pl.col("against").is_in(baselines), pairs=pairs).drop_nulls("relative")
    if rows.is_empty():
        return Claim(text, None, "This run has nothing to compare.")
    verdicts = set(rows["verdict"])
    held = True if verdicts == {"better"} else False if "worse" in verdicts else None
    gains = (
        f"{row['against']} {percent(row['relative'], True)} ({row['verdict']})" for row in rows.to_dicts()
    )
    return Claim(text, held, f"Gain over {', '.join(gains)}.")


def _gains_most_in_d(tests: pl.DataFrame) -> Claim:
    text = "CRCRCF gains more over GC-MC in region d than overall."
    overall, in_d = (
        tests.filter(against="gcmc", pairs=pairs)["relative"].item() for pairs in ("all", "region d")
    )
    if overall is None or in_d is None:
        return Claim(text, None, "Region d has no test pairs.")
    return Claim(text, in_d > max(overall, 0), f"{percent(in_d, True)} against {percent(overall, True)}.")


def _lower(text: str, means: pl.DataFrame, ours: list[str], theirs: list[str]) -> Claim:
    """That in every split, and by both measures, the worst of `ours` is below the best of `theirs`."""
    if not ours:
        return Claim(text, None, "This run has nothing to compare.")
    cells = means.filter(pairs="all").unpivot(["MAE", "RMSE"], index=["method", "split"])
    method, value = pl.col("method"), pl.col("value")
    lead = value.filter(method.is_in(theirs)).min() - value.filter(method.is_in(ours)).max()
    leads = cells.group_by("split", "variable").agg(lead)["value"].to_numpy()
    evidence = (
        f"True in {(leads > 0).sum()} of {len(leads)} columns; the least lead is {figure(leads.min())}."
    )
    return Claim(text, bool((leads > 0).all()), evidence)
