"""From outcomes to plain data: figures, intervals and verdicts, wherever there are users enough."""

import operator
from collections.abc import Iterator
from functools import reduce
from itertools import combinations

import numpy as np

from borrow.evaluation.bootstrap import Draws, interval, paired_test, refit_allowance
from borrow.evaluation.experiment import DESCRIPTIVE, Contender, Experiment, Outcome
from borrow.evaluation.lineup import Lineup
from borrow.evaluation.report.words import Record, task_of
from borrow.evaluation.window import EVERYONE, Slice
from borrow.metrics import LOWER_IS_BETTER
from borrow.models.base import Task

Outcomes = dict[Contender, list[Outcome]]
"""One for each window, or none if there was too little to judge."""
Pair = tuple[Contender, Contender]

_OF_A_SIGNAL = ("helps", "hurts")
_OF_A_MODEL = ("better", "worse")


class Summary:
    def __init__(
        self, experiment: Experiment, outcomes: Outcomes, min_users: int, controls: dict[Pair, Contender]
    ) -> None:
        """`controls` has the first of a pair, with the signals that the second lacks shuffled."""
        self.controls = controls
        self.experiment, self.outcomes, self.min_users = experiment, outcomes, min_users
        self.users = {task: experiment.users(task) for task in experiment.headlines}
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
            withheld = dict.fromkeys(self.experiment.metrics(task))
            return {"metrics": withheld, "intervals": withheld}
        intervals = {name: interval(values) for name, values in draws.items()}
        for name in draws.keys() - DESCRIPTIVE - {"revenue"}:
            if task == "rank" and not draws[name][0]:
                # Resampling no hits finds none, but a rate of up to three in this many could well give none.
                intervals[name] = [0.0, min(1.0, 3 / users)]
        return {"metrics": _values(draws), "intervals": intervals}

    def _in_window(self, number: int, who: Contender) -> Record:
        window, outcome = self.experiment.windows[number], self.outcomes[who][number]
        found: Record = {}
        for task in who.tasks:
            if (tally := outcome.tally(task)) and window.judged(task)["user"].n_unique() >= self.min_users:
                found |= _values(tally.draws())
        return found

    def difference(self, one: Contender, other: Contender) -> Record:
        """What `one` gains over `other`: on the first headline metric, on each metric, and in each slice."""
        metrics: dict[str, Record] = {}
        sliced, tasks = [], []
        for task, part, users in self._slices(one, other):
            if part == EVERYONE:
                tasks.append(task)
                names = [name for name in self.experiment.metrics(task) if name not in DESCRIPTIVE]
                metrics |= {name: self._test(one, other, part, name) for name in names}
            else:
                name = self.experiment.headlines[task]
                sliced.append(
                    {"metric": name, **part._asdict(), "users": users} | self._test(one, other, part, name)
                )
        name, users = self.experiment.headlines[tasks[0]], self.users[tasks[0]][EVERYONE]
        return {"metric": name, "users": users, **metrics[name], "metrics": metrics, "slices": sliced}

    def _test(self, one: Contender, other: Contender, part: Slice, metric: str) -> Record:
        """Against the better of `other` and the pair's control, in each resample."""
        task, verdicts = task_of(metric), _OF_A_SIGNAL if other.without or other.unordered else _OF_A_MODEL
        rivals = [other, self.controls.get((one, other), other)]
        found = [self._draws.get((who, task, part), {}) for who in (one, *rivals)]
        if any(metric not in draws for draws in found):
            return paired_test(None, 0, verdicts)
        ours, *theirs = (draws[metric] for draws in found)
        gains = (ours - np.array(theirs)) * (-1 if metric in LOWER_IS_BETTER else 1)
        if task == "rank" and (other.without or other.unordered):
            widening = refit_allowance(self.users[task][part] / len(self.experiment.windows))
            gains = gains[:, :1] + widening * (gains - gains[:, :1])
        # A ratio to a chance score says how large the catalogue is, not how good the model.
        by_chance = task == "rank" and any(map(self.experiment.ranks_by_chance, (one, other)))
        return paired_test(
            gains.min(axis=0), 0 if by_chance else float(theirs[gains[:, 0].argmin()][0]), verdicts
        )

    def seems_to_help(self, pair: Pair) -> bool:
        test = self.difference(*pair)
        return any(part["verdict"] == "helps" for part in [*test["metrics"].values(), *test["slices"]])

    def signals(self, lineup: Lineup, alone: bool) -> list[Record]:
        found = [
            {
                "name": name,
                "kind": self.experiment.data.signals.kinds[name],
                **self.difference(*lineup.pair([name])),
                "alone": self.difference(*lineup.pair([name], alone=True)) if alone else None,
            }
            for name in lineup.audited
        ]
        return sorted(found, key=lambda signal: -(signal["gain"] or 0))

    def comparisons(self, among: list[Contender]) -> list[Record]:
        return [
            {"model": one.name, "against": other.name, **self.difference(one, other)}
            for one, other in combinations(among, 2)
            if set(one.tasks) & set(other.tasks) and one.role != "floor"
        ]


def _values(draws: dict[str, Draws]) -> Record:
    return {name: float(values[0]) if np.isfinite(values[0]) else None for name, values in draws.items()}
