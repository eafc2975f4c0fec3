"""`evaluate`: models beside the floors, and the worth of each signal."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from borrow.data.dataset import Dataset, require_dataset
from borrow.data.splits import Split, SplitKind
from borrow.errors import SettingError
from borrow.evaluation.bootstrap import CONFIDENCE
from borrow.evaluation.examples import draw_users
from borrow.evaluation.examples import examples as describe_examples
from borrow.evaluation.given_lists import GivenLists
from borrow.evaluation.lineup import Audit, Entry, Lineup, contenders, tasks_of
from borrow.evaluation.results import Evaluation
from borrow.evaluation.summary import Record, Summary
from borrow.evaluation.trial import MIN_USERS, Contender, Outcome, Trial
from borrow.evaluation.window import EVERYONE
from borrow.execution import Executor, Progress, Serial, blas_threads, no_progress
from borrow.models.base import Effort
from borrow.recommender import Rules
from borrow.recommender.tasks import TaskOption
from borrow.report.findings import findings, notes

if TYPE_CHECKING:
    from borrow.data.tables import Source

_GIVEN = Contender("your lists", "lists", "", ("rank",))


def evaluate(
    data: Dataset,
    models: str | Sequence[Entry] = "auto",
    *,
    lists: "Source | None" = None,
    split: Split | SplitKind | None = None,
    cut: str | date | None = None,
    horizon: str | timedelta | None = None,
    windows: int | None = None,
    audit: Audit = "leave-out",
    task: TaskOption | None = None,
    metric: str | None = None,
    effort: Effort = "normal",
    min_users: int = MIN_USERS,
    examples: int = 4,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = no_progress,
    executor: Executor | None = None,
    **rules: Any,
) -> Evaluation:
    """Judge models on held-out rows, beside the floors, and audit the first model's signals.

    Args:
        data: The target and its signals.
        models: Names, or (name, settings) pairs.
        lists: Another system's lists, to judge on the same split: user, item, and a rank or a score.
        split: A kind of split, or a `Split`. `cut`, `horizon` and `windows` set those fields of it.
        audit: `leave-out` fits once without each signal, `full` also with each alone, and `none` neither.
        task: `rank`, `rate` or `both`. By default, all that the models and the target allow.
        metric: Decides the verdicts. By default `ndcg`, or `rmse` for ratings, or `log_loss` for likes.
        min_users: No figure is given that rests on fewer users.
        examples: How many users' histories and lists the result holds.
        executor: Runs a window's fits; by default one after another, each on `threads` threads.
        **rules: The fields of `Rules`, such as `k` and `exclude`, as in `recommend`.
    """
    require_dataset(data, "evaluate")
    for name, value, least in [("min_users", min_users, 1), ("examples", examples, 0)]:
        if value < least:
            raise SettingError(f"{name} is {value}; give {least} or more")
    asked = contenders(models, data.signals, task)
    given = None if lists is None else GivenLists.read(lists, data)
    plan = Split.of(split, cut, horizon, windows)
    if given and plan.kind_for(data.signals) == "time":
        # Lists that were made at one time already know what happened in any earlier window.
        plan = replace(plan, windows=plan.windows or 1)
    trial = Trial.of(
        data,
        plan,
        Rules.of(**rules),
        tasks_of([*asked, _GIVEN] if given else asked),
        metric,
        effort,
        seed,
        threads,
    )
    if not any(trial.task in model.tasks for model in asked):
        raise SettingError(f"no model here is judged by {trial.metric}; add one that can {trial.task}")
    lineup = Lineup.of(asked, trial, audit)

    judged = trial.can_judge(min_users)
    last = trial.windows[-1]
    shown = draw_users(last, examples, seed) if judged and "rank" in lineup.subject.tasks else []
    outcomes: dict[Contender, list[Outcome]] = {who: [] for who in [*lineup.fits, _GIVEN]}
    if judged:
        _run(trial, lineup.fits, shown, outcomes, executor or Serial(), progress)
        outcomes[_GIVEN] = [Outcome(given.judge(window)) for window in trial.windows] if given else []

    with blas_threads(1):  # resampling is many small products, whose sums must not depend on the threads
        summary = Summary(trial, outcomes, min_users)
        rivals = [*asked, *([_GIVEN] if given else []), *lineup.models[len(asked) :]]
        own_lists = outcomes[lineup.subject][-1].lists if shown else None
        result = _terms(trial, summary) | {
            "enough": judged,
            "models": [
                summary.model(who) for who in [*rivals, *([lineup.target_only] if lineup.audited else [])]
            ],
            "comparisons": summary.comparisons(rivals),
            "audit": {
                "model": lineup.subject.name,
                "unusable": lineup.unusable,
                "together": summary.together(lineup),
            },
            "signals": summary.signals(lineup, alone=audit == "full"),
            "lists": given.facts(trial) if given else None,
            "examples": describe_examples(last, own_lists.kept, shown) if own_lists else [],
        }
    return Evaluation({"findings": findings(result), "notes": notes(result)} | result)


def _run(
    trial: Trial,
    fits: list[Contender],
    shown: list[int],
    outcomes: dict[Contender, list[Outcome]],
    executor: Executor,
    progress: Progress,
) -> None:
    """A window's training data is cut and indexed once, and shared by all of its fits."""
    for number, window in enumerate(trial.windows):
        results = executor.map(partial(trial.run, window, window.fold.training_data(trial.data), shown), fits)
        for done, who in enumerate(fits, start=number * len(fits)):
            progress(f"{window.fold.name}: {who.name}", done, len(fits) * len(trial.windows))
            outcomes[who].append(next(results))


def _terms(trial: Trial, summary: Summary) -> Record:
    """What was measured, and on what."""
    signals = trial.data.signals
    others = {name: rows for name, rows in signals.interactions.items() if name != signals.target_name}
    return {
        "target": signals.target_name,
        "rated": signals.target.rating is not None,
        "metric": trial.metric,
        "users": summary.users[trial.task][EVERYONE],
        "tasks": {
            task: {
                "metric": metric,
                "users": summary.users[task][EVERYONE],
                "pairs": sum(len(window.judged(task)) for window in trial.windows),
            }
            for task, metric in trial.headlines.items()
        },
        "k": trial.rules.k,
        "exclude": trial.rules.exclude,
        "effort": trial.effort,
        "seed": trial.seed,
        "confidence": CONFIDENCE,
        "min_users": summary.min_users,
        "split": {
            "kind": trial.kind,
            "cut": trial.windows[0].fold.cut,
            "timed": signals.target.time is not None,
            "signals": {
                name: {"kind": rows.kind, "timed": rows.time is not None} for name, rows in others.items()
            },
            "ruled_out": sum(len(window.pairs.filter("liked", eligible=False)) for window in trial.windows),
            "windows": [
                {
                    "name": window.fold.name,
                    "train_rows": int(window.fold.train[signals.target_name].sum()),
                    "test_pairs": len(window.judged(trial.task)),
                    "users": window.judged(trial.task)["user"].n_unique(),
                }
                for window in trial.windows
            ],
        },
    }
