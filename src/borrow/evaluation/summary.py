"""From outcomes to plain data: figures, intervals and verdicts, wherever there are users enough."""

import operator
from collections.abc import Iterator
from functools import partial, reduce
from itertools import combinations
from typing import Any

import numpy as np

from borrow.evaluation.bootstrap import Draws, interval, paired_test, refit_allowance
from borrow.evaluation.lineup import Lineup
from borrow.evaluation.trial import DESCRIPTIVE, Contender, Outcome, Trial, metrics_of
from borrow.evaluation.window import EVERYONE, Slice
from borrow.metrics import LOWER_IS_BETTER
from borrow.models.base import Task

Record = dict[str, Any]

_OF_A_SIGNAL = ("helps", "hurts")
_OF_A_MODEL = ("better", "worse")


class Summary:
    def __init__(self, trial: Trial, outcomes: dict[Contender, list[Outcome]], min_users: int) -> None:
        """`outcomes` has one for each window, or none if there was too little to judge."""
        self.trial, self.outcomes, self.min_users = trial, outcomes, min_users
        self.users = {task: trial.users(task) for task in trial.headlines}
        self._pooled = {who: reduce(operator.add, each, Outcome()) for who, each in outcomes.items()}
        self._draws = {
            (who, task, part): tally.draws(part)
            for who, outcome in self._pooled.items()
            for task, part, users in self._slices(who)
            if users >= min_users and (tally := outcome.tally(task))
        }

    def _slices(self, *among: Contender) -> Iterator[tuple[Task, Slice, int]]:
        for task, users in self.users.items():
            if all(task in who.tasks for who in among):
                yield from ((task, part, count) for part, count in users.items() if count or part == EVERYONE)

    def model(self, who: Contender) -> Record:
        pooled = self._pooled[who]
        overall: Record = {"metrics": {}, "intervals": {}}
        sliced = []
        for task, part, users in self._slices(who):
            figures = self._figures(who, task, part, users)
            if part == EVERYONE:
                overall = {key: overall[key] | figures[key] for key in overall}
            else:
                sliced.append({"task": task, **part._asdict(), "users": users, **figures})
        tallies = [
            tally
            for task in who.tasks
            if (who, task, EVERYONE) in self._draws and (tally := pooled.tally(task))
        ]
        return {
            "name": who.name,
            "role": who.role,
            **overall,
            "fit_seconds": round(pooled.fit_seconds, 3),
            "windows": [self._in_window(number, who) for number in range(len(self.outcomes[who]))],
            "slices": sliced,
            "calibration": reduce(operator.or_, (tally.calibration() for tally in tallies), {}),
        }

    def _figures(self, who: Contender, task: Task, part: Slice, users: int) -> Record:
        if (draws := self._draws.get((who, task, part))) is None:
            withheld = dict.fromkeys(metrics_of(self.trial.data, task))
            return {"metrics": withheld, "intervals": withheld}
        intervals = {name: interval(values) for name, values in draws.items()}
        for name in draws.keys() - DESCRIPTIVE:
            if task == "rank" and not draws[name][0]:
                # Resampling no hits finds none, but a rate of up to three in this many could well give none.
                intervals[name] = [0.0, min(1.0, 3 / users)]
        return {"metrics": _values(draws), "intervals": intervals}

    def _in_window(self, number: int, who: Contender) -> Record:
        window, outcome = self.trial.windows[number], self.outcomes[who][number]
        found: Record = {}
        for task in who.tasks:
            if (tally := outcome.tally(task)) and window.judged(task)["user"].n_unique() >= self.min_users:
                found |= _values(tally.draws())
        return found

    def difference(self, one: Contender, other: Contender, verdicts: tuple[str, str]) -> Record:
        """What `one` gains over `other`: on the first headline metric, on each metric, and in each slice."""
        metrics: dict[str, Record] = {}
        sliced, tasks = [], []
        for task, part, users in self._slices(one, other):
            ours, theirs = (self._draws.get((who, task, part), {}) for who in (one, other))
            refitted = task == "rank" and verdicts == _OF_A_SIGNAL
            widening = refit_allowance(users / len(self.trial.windows)) if refitted else 1
            gain = partial(_gain, ours, theirs, widening, verdicts)
            if part == EVERYONE:
                tasks.append(task)
                names = [name for name in metrics_of(self.trial.data, task) if name not in DESCRIPTIVE]
                metrics |= {name: gain(name) for name in names}
            else:
                name = self.trial.headlines[task]
                sliced.append({"metric": name, **part._asdict(), "users": users, **gain(name)})
        name, users = self.trial.headlines[tasks[0]], self.users[tasks[0]][EVERYONE]
        return {"metric": name, "users": users, **metrics[name], "metrics": metrics, "slices": sliced}

    def signals(self, lineup: Lineup, alone: bool) -> list[Record]:
        kinds = self.trial.data.signals.kinds
        found = [
            {
                "name": name,
                "kind": kinds[name],
                **self.difference(lineup.subject, lineup.without(name), _OF_A_SIGNAL),
                "alone": self.difference(lineup.alone(name), lineup.target_only, _OF_A_SIGNAL)
                if alone
                else None,
            }
            for name in lineup.audited
        ]
        return sorted(found, key=lambda signal: -(signal["gain"] or 0))

    def together(self, lineup: Lineup) -> Record | None:
        return self.difference(lineup.subject, lineup.target_only, _OF_A_SIGNAL) if lineup.audited else None

    def comparisons(self, among: list[Contender]) -> list[Record]:
        return [
            {"model": one.name, "against": other.name, **self.difference(one, other, _OF_A_MODEL)}
            for one, other in combinations(among, 2)
            if set(one.tasks) & set(other.tasks) and one.role != "floor"
        ]


def _values(draws: dict[str, Draws]) -> Record:
    return {name: float(values[0]) if np.isfinite(values[0]) else None for name, values in draws.items()}


def _gain(
    ours: dict[str, Draws], theirs: dict[str, Draws], widening: float, verdicts: tuple[str, str], metric: str
) -> Record:
    if metric not in ours or metric not in theirs:
        return paired_test(None, 0, verdicts)
    gains = theirs[metric] - ours[metric] if metric in LOWER_IS_BETTER else ours[metric] - theirs[metric]
    return paired_test(gains[0] + widening * (gains - gains[0]), float(theirs[metric][0]), verdicts)
