"""A `Reproduction` as a page, in the style of the evaluation report."""

from jinja2 import ChoiceLoader, PackageLoader

from borrow.evaluation.report.charts import Row
from borrow.evaluation.report.page import templates
from borrow.papers.common.findings import Curves, Gains


def page(study: object) -> str:
    loader = ChoiceLoader([PackageLoader("borrow.papers.common"), PackageLoader("borrow.evaluation.report")])
    return (
        templates()
        .overlay(loader=loader)
        .get_template("study.html")
        .render(study=study, isinstance=isinstance, Curves=Curves, Gains=Gains, gain_rows=_gain_rows)
    )


def _gain_rows(gains: Gains) -> list[Row]:
    label, *details = gains.labels
    return [
        Row(
            str(test[label]),
            test["gain"],
            None if test["low"] is None else [test["low"], test["high"]],
            test["verdict"],
            ", ".join(f"against {test[name]}" if name == "against" else str(test[name]) for name in details),
            test["relative"],
        )
        for test in gains.frame.iter_rows(named=True)
    ]
