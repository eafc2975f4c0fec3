"""The user's own items, and the size and age of their history."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from borrow.arrays import Floats, require
from borrow.data.signals import Signals
from borrow.kernels.histories import size_up
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.retrievers.base import Candidates, Input, Retriever, each_source, n_columns
from borrow.models.auto.ranking.sources import Sources
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.update import Update

_IDLE_DAYS = {"week": 7, "six hours": 1 / 4, "ten minutes": 1 / 144}


@dataclass(eq=False, kw_only=True)
class Repeat(Retriever):
    """By count, recency, amount and rating, in each source."""

    name = "repeat"
    dominant = True

    timed: bool

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        inputs = []
        for each in each_source(train):
            source = train.sources[each.source]
            rows = train.data.interactions[source.signal]
            weightings = ["count"]
            weightings += ["last time", "decayed count"] * (rows.time is not None and train.time is not None)
            weightings += ["amount"] * (rows.weight is not None) + ["rating"] * (rows.rating is not None)
            inputs += [
                Input(name, each.source, 0.5 * source.retaken / len(weightings)) for name in weightings
            ]
        return [cls(inputs=tuple(inputs), timed=train.time is not None)]

    def update(self, update: Update) -> Self:
        return self

    def feature_names(self, sources: Sources) -> list[str]:
        names = [f"items in {sources[0].name}", "no target rows", "rows for an item"]
        for source in sources[1:]:
            names += [f"items in {source.name}"] + [f"target items in {source.name}"] * source.in_catalogue
        names += [f"active within {span}" for span in _IDLE_DAYS] * self.timed
        return [f"user: {name}" for name in names]

    def features(self, history: History, candidates: Candidates) -> Floats:
        in_catalogue, pairs = (
            [each.in_catalogue for each in history.sources],
            [each.pairs for each in history.rows],
        )
        width = 1 + len(in_catalogue) + sum(in_catalogue)
        features = np.zeros((len(history), width + len(_IDLE_DAYS) * self.timed), np.float32)
        indptrs, items = (
            np.array([each.indptr for each in pairs]),
            np.concatenate([each.item for each in pairs]),
        )
        size_up(indptrs, items, np.array(in_catalogue), history.rows[0].indptr, features)
        if self.timed:
            ends, time = history.timeline.indptr, history.timeline.time
            assert time is not None
            active = ends[1:] > ends[:-1]
            idle = history.days_since(time[ends[1:][active] - 1])
            features[active, width:] = 1 / (1 + idle[:, None] / list(_IDLE_DAYS.values()))
        return features[:, None]

    def check(self, data: Signals, sources: Sources) -> None:
        super().check(data, sources)
        require(self.timed == (data.end is not None), "a retriever needs times")
        require(all(n_columns(each, data, sources) == data.n_items for each in self.inputs), "domains differ")
