"""The ACN paper's study: the ratings of users who are new to a domain, from their reviews in others."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from borrow.errors import DataError, SettingError
from borrow.models.registry import model_type
from borrow.models.training.extras import require_torch
from borrow.papers.acn.findings import findings
from borrow.papers.acn.plan import PLANS, StudyPlan
from borrow.papers.acn.results import ABLATIONS, FACTORISED, REVIEWED, Results, leaky, plain
from borrow.papers.acn.runs import ITEM_MEAN, SOURCE_OFFSET, Method, Run, Values, evaluate_run
from borrow.papers.acn.splits import Cell, Group, Task, groups
from borrow.papers.common.findings import Findings
from borrow.papers.common.lab import Lab
from borrow.papers.common.search import grid
from borrow.papers.common.study import Study
from borrow.papers.common.text_settings import TextSettings

_VARIANTS: dict[str, Values] = {
    "acn-noattn": {"attention": False},
    "acn-cnn": {"encoder": "cnn"},
    "acn, zero start": {"start": "zero"},
    "acn, learned start": {"start": "learned"},
    "acn, one flow": {"flows": "forward"},
    "acn, trained offsets": {"offsets": "trained"},
}


def run(lab: Lab, plan: StudyPlan) -> Findings:
    related, unrelated = groups(lab.data, plan)
    plan = plan.model_copy(update={"shares": tuple(sorted({1.0, *plan.shares}, reverse=True))})
    runs = list(planned(plan, related, unrelated, "paper" in lab.protocols))
    require_torch("acn")
    results = Results()
    for each, outcomes in zip(runs, lab.map("Fitting", evaluate_run, runs), strict=True):
        for method, outcome in outcomes.items():
            results.add(each.cell, method, outcome)
    return findings(lab.data, plan, related, unrelated, results)


def planned(plan: StudyPlan, related: Group, unrelated: Group, paper_protocol: bool) -> Iterator[Run]:
    """Each method once on each split. The networks of a split share a run, as they read the same reviews."""
    methods, digest = _methods(plan), _digest(plan.word_vectors)
    controls, wanted = [ITEM_MEAN, SOURCE_OFFSET], dict[tuple[Task, float], list[str]]()

    def want(tasks: Sequence[Task], shares: Sequence[float], *names: str) -> None:
        for key in product(tasks, shares):
            wanted[key] = list(dict.fromkeys([*wanted.get(key, []), *names]))

    want(related.singles, plan.shares, *FACTORISED, *REVIEWED, *controls, *plan.extras)
    want(
        related.singles, [1.0], *map(plain, FACTORISED), *(map(leaky, REVIEWED[1:]) if paper_protocol else ())
    )
    want([related.ablated], plan.shares, *ABLATIONS)
    want([related.ablated], [1.0], *_VARIANTS)
    want(unrelated.singles, [1.0], *REVIEWED, *controls, *plan.extras)
    for group in (related, unrelated):
        want(group.alone, [1.0], "acn", "catn")
        want([group.both] if group.both else [], [1.0], "acn", *controls, *plan.extras)
    for repeat, ((task, share), names) in product(range(plan.repeats), wanted.items()):
        networks = [name for name in names if methods[name].model in REVIEWED and not methods[name].leaky]
        for together in (networks, *([name] for name in names if name not in networks)):
            yield Run(Cell(task, share, repeat), {name: methods[name] for name in together}, digest)


def _methods(plan: StudyPlan) -> dict[str, Method]:
    reading = plan.model_dump(include=set(TextSettings.model_fields))
    training = reading | plan.model_dump(include={"length", "train_words", "batch", "epochs"})
    penalties = {"penalty": plan.penalties, "offset_penalty": plan.offset_penalties}
    methods = {
        "cmf": Method("cmf", grid(**penalties)),
        "emcdr": Method("emcdr", grid(**penalties)),
        "rdfm": Method("rdfm", grid(reading, **penalties, code_pull=plan.code_pulls)),
        "anr": Method("anr", grid(training, aspects=plan.aspects)),
        "catn": Method("catn", grid(training, aspects=plan.aspects)),
        "acn": Method("acn", grid(training, aspects=plan.aspects, squash=plan.squashes)),
    }
    methods |= {plain(name): _varied(methods[name], {"user_offsets": False}) for name in FACTORISED}
    methods |= {name: _varied(methods["acn"], change) for name, change in _VARIANTS.items()}
    methods |= {leaky(name): replace(methods[name], leaky=True) for name in REVIEWED}
    for method in methods.values():  # a wrong value should not wait for its turn
        for values in method.candidates:
            model_type(method.model).settings_type().parse(method.model, values)
    for name in plan.extras:
        if name in methods or "rate" not in model_type(name).tasks:
            raise SettingError(f"{name} cannot be an extra row; name other models that predict ratings")
    return methods | {name: Method(name) for name in (ITEM_MEAN, SOURCE_OFFSET, *plan.extras)}


def _varied(method: Method, change: Values) -> Method:
    return replace(method, candidates=[{**values, **change} for values in method.candidates])


def _digest(path: str | None) -> str:
    if path is None:
        return ""
    try:
        with Path(path).expanduser().open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise DataError(
            f"cannot read word vectors from {path} ({error.strerror}); name another file"
        ) from None


STUDY = Study(
    "ACN: aspects and capsules for users who are new to a domain",
    "After Shunpan Liang, Wei Liu, Zhizhong Zheng and Fuyong Yuan, “A cross-domain rating prediction model "
    "based on aspects and capsule networks” (title translated).",
    PLANS,
    run,
)
