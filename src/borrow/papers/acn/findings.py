"""The ACN study's tables and curves."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import polars as pl

from borrow.data.reading import counted
from borrow.data.signals import Signals
from borrow.papers.acn.claims import checks, claims, frame_of
from borrow.papers.acn.plan import StudyPlan
from borrow.papers.acn.results import ABLATIONS, FACTORISED, REVIEWED, Results, compared, leaky, plain
from borrow.papers.acn.runs import ITEM_MEAN, SOURCE_OFFSET
from borrow.papers.acn.splits import Group, Task, overlapping
from borrow.papers.common.findings import Curves, Findings, Gains, Table


def findings(data: Signals, plan: StudyPlan, related: Group, unrelated: Group, results: Results) -> Findings:
    by_claim = checks(results, related, unrelated, plan.shares)
    main = [*FACTORISED, *REVIEWED, ITEM_MEAN, SOURCE_OFFSET, *plan.extras]
    ablated = related.ablated
    exhibits = [
        _by_task(
            "methods",
            "MSE of cold users, with every overlapping training user",
            results,
            related.singles,
            main,
        ),
        *(
            Curves(
                f"overlap-{number}",
                f"MSE by the share of overlapping users: {task.label}",
                _by_share(results, task, plan, main),
            )
            for number, task in enumerate(related.singles, 1)
        ),
        *(
            [_by_task("unrelated", "MSE on unrelated domains", results, unrelated.singles, main)]
            if unrelated.singles
            else []
        ),
        *_two_sources(results, related, unrelated),
        Curves(
            "ablations",
            f"MSE of the ablations: {ablated.label}",
            _by_share(results, ablated, plan, ABLATIONS),
        ),
        Table(
            "variants", f"Variants of ACN: {ablated.label}", _variants(results, ablated), _VARIANTS, ["MSE"]
        ),
        Gains("tests", "Paired tests of the claims", frame_of(by_claim), _LOWER),
        Gains("controls", "ACN against the controls", _controls(results, related.singles, plan), _LOWER),
        Table("tasks", "The tasks", _tasks(data, results, related, unrelated)),
    ]
    return Findings(claims(by_claim), exhibits, _notes(plan, related), {"runs": _runs(results)})


def _by_task(name: str, title: str, results: Results, tasks: Sequence[Task], first: Sequence[str]) -> Table:
    wanted = (*first, *map(plain, FACTORISED), *map(leaky, REVIEWED))
    methods = [method for method in wanted if method in results.methods(tasks[0])]
    columns = {task.label: [results.mse(task, method) for method in methods] for task in tasks}
    return Table(name, title, pl.DataFrame({"method": methods} | columns), lowest=list(columns))


def _by_share(results: Results, task: Task, plan: StudyPlan, methods: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(
        {"share": f"{100 * share:g}%"} | {method: results.mse(task, method, share) for method in methods}
        for share in plan.shares
    )


def _two_sources(results: Results, *groups: Group) -> Iterator[Table]:
    for name, group in zip(("related", "unrelated"), groups, strict=True):
        if group.both is not None:
            frame = pl.DataFrame(
                {"method": method, "sources": " + ".join(task.sources), "MSE": results.mse(task, method)}
                for task in (*group.alone, group.both)
                for method in results.methods(task)
            )
            note = "Every row has the same training and test users: those who are in all three domains."
            yield Table(f"two-sources-{name}", f"Two sources: {group.both.label}", frame, note, ["MSE"])


def _variants(results: Results, task: Task) -> pl.DataFrame:
    def mean(method: str, measure: str) -> float | None:
        values = [getattr(outcome, measure) for outcome in results.outcomes[task, 1.0, method]]
        return None if None in values else fmean(values)

    return pl.DataFrame(
        {"method": method, "MSE": results.mse(task, method)}
        | {"capsule length": mean(method, "capsule_length"), "capsule cosine": mean(method, "capsule_cosine")}
        for method in results.methods(task)
        if method.startswith("acn")
    )


def _controls(results: Results, tasks: Sequence[Task], plan: StudyPlan) -> pl.DataFrame:
    return pl.DataFrame(
        {"method": "acn", "against": control, "on": task.label}
        | compared(results.draws([task], "acn"), results.draws([task], control))
        for task in tasks
        for control in (ITEM_MEAN, SOURCE_OFFSET, *plan.extras)
    )


def _tasks(data: Signals, results: Results, *groups: Group) -> pl.DataFrame:
    return pl.DataFrame(
        {"task": task.label, "domains": name, "overlapping users": len(overlapping(data, task))}
        | {"test ratings, all repeats": results.errors(task, "acn").pairs}
        for name, group in zip(("related", "unrelated"), groups, strict=True)
        for task in (*group.singles, group.both)
        if task is not None
    )


def _runs(results: Results) -> pl.DataFrame:
    return pl.DataFrame(
        {"task": task.label, "users of": " + ".join(task.among), "share": float(share), "method": method}
        | {"repeat": repeat, "MSE": outcome.errors["rmse"] ** 2, "chosen": outcome.chosen}
        for (task, share, method), outcomes in results.outcomes.items()
        for repeat, outcome in enumerate(outcomes, 1)
    )


def _notes(plan: StudyPlan, related: Group) -> list[str]:
    dense = f"items with {plan.item_ratings} ratings, then users with {plan.user_ratings}"
    filtered = related.ablated.least == (plan.item_ratings, plan.user_ratings)
    return [
        f"Related domains keep {dense}."
        if filtered
        else f"Nothing was filtered: keeping {dense}, leaves under {plan.fewest_shared} overlapping users.",
        "Overlapping users are dealt 50:30:20 into training, test and validation. Test and validation users "
        "lose every target row, and training users beyond the share lose every row. Settings and epochs are "
        "chosen on the validation users. Predictions are clipped to the scale, and MSE is over the test "
        f"ratings of {counted(plan.repeats, 'split')}.",
        "Leak-free: vocabulary, word vectors, documents and offsets come from training rows, and no document "
        "holds the review of the rating that it predicts. Under “paper's protocol”, items' documents do.",
        "“item mean” is shrunken, and is ACN without its network. “source offset” adds how generous the "
        "user's ratings in the sources are. An extra row is a model with its default settings.",
    ]


_LOWER = "How much lower the first method's MSE is."
_VARIANTS = "The cosine is between two capsules of one user's document; at 1 they are all the same."
