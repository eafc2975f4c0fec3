"""The options that `evaluate` and `tune` share."""

from typing import Annotated, Literal

from typer import Option

Kind = Annotated[
    Literal[
        "time", "leave-last-out", "leave-one-out", "random", "k-fold", "cold-users", "cold-items", "column"
    ]
    | None,
    Option(
        "--split",
        metavar="KIND",
        help="time, leave-last-out, leave-one-out, random, k-fold, cold-users, cold-items or column. "
        "Default: the column named by --column split=NAME, else time, else random.",
    ),
]
Cut = Annotated[str | None, Option(metavar="DATE", help="When the first window starts, in UTC.")]
Horizon = Annotated[str | None, Option(metavar="30d", help="The length of a window.")]
Windows = Annotated[int | None, Option(metavar="N", help="Consecutive windows. Default: 3, or 1 with --cut.")]
Share = Annotated[float | None, Option(metavar="0.2", help="How much a random or cold split holds out.")]
Metric = Annotated[
    str | None,
    Option(metavar="NAME", help="The one that decides. Default: ndcg; rmse for ratings; log_loss for likes."),
]
