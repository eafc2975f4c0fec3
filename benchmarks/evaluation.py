"""Rank and judge every Taobao user from one matrix of scores, beside irspack's evaluator.

    BORROW_DATA=FOLDER python benchmarks/evaluation.py [THREADS]

Both leave out what a user has bought. borrow's time also covers its slices and bootstrap intervals.
"""

import sys
import tracemalloc
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from harness import best_time, print_table, read_data
from irspack import Evaluator
from scipy.sparse.linalg import svds

from borrow._utils.execution import blas_threads, thread_count
from borrow.data.dataset import Dataset
from borrow.data.splits import Fold, Split
from borrow.evaluation.bootstrap import interval
from borrow.evaluation.ranking import ListTally, lists_of
from borrow.evaluation.window import Window
from borrow.models.base import Context, Model
from borrow.models.queries import Queries
from borrow.models.settings import Settings
from borrow.recommender import Recommender, Rules

K = 10


class StoredScores(Model):
    name = "stored"
    tasks = frozenset({"rank"})

    @classmethod
    def learn(cls, data, settings: Settings, context: Context) -> np.ndarray:
        touches = sum(rows.pairs.matrix().to_scipy(data.n_items) for rows in data.in_catalogue.values())
        left, strength, right = svds(touches, k=32, rng=0)
        return (left * strength) @ right

    def score_items(self, queries: Queries) -> np.ndarray:
        return self.state[queries.user]


def with_borrow(data: Dataset, fold: Fold, recommender: Recommender, threads: int) -> float:
    window = Window.of(data, fold, Rules(K, "target"))
    tally = ListTally.of(window, lists_of(recommender, window, threads), data.signals.n_items)
    with blas_threads(1):
        for part in tally.sums:
            list(map(interval, tally.draws(part).values()))
        return float(tally.draws()["ndcg"][0])


def peak_mib(work: Callable[[], float]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def main(threads: int) -> None:
    log = read_data("taobao", "interactions")
    data = Dataset.from_log(log, "purchase", columns={"split": "split"})
    (fold,) = Split().divide(data.signals)
    train = Dataset.from_parts(data.signals.keep(fold.train), data.ids, data.reading)
    scores = StoredScores.learn(train.signals, Settings(), Context())
    fitting = Recommender.fit(train, "popular", validate=False).fitting
    recommender = Recommender(StoredScores(Settings(), scores, train.signals), train, fitting)
    truth, bought = (
        rows.pairs.matrix().to_scipy(data.signals.n_items)
        for rows in (data.signals.target.keep(fold.test), train.signals.target)
    )

    def with_irspack() -> float:
        evaluator = Evaluator(truth, cutoff=K, masked_interactions=bought, n_threads=threads)
        return evaluator.get_score_from_score_matrix(scores)["ndcg"]

    print(f"{scores.shape[0]:,} users, {scores.shape[1]:,} items, {threads} threads")
    ours, theirs = best_time(lambda: with_borrow(data, fold, recommender, threads)), best_time(with_irspack)
    print_table(
        ["Evaluator", "Seconds", "CPU seconds", f"NDCG@{K}"],
        [
            [name, f"{run.seconds:.2f}", f"{run.cpu_seconds:.2f}", f"{run.result:.5f}"]
            for name, run in [("borrow", ours), ("irspack", theirs)]
        ],
    )
    print(f"borrow is {theirs.seconds / ours.seconds:.1f}x as fast")

    for share in (0.1, 1):
        some = replace(fold, test=fold.test & (data.signals.target.user < share * data.signals.n_users))
        peak = peak_mib(lambda some=some: with_borrow(data, some, recommender, threads))
        print(f"peak memory beyond the data and scores, judging {share:.0%} of the users: {peak:.0f} MiB")


if __name__ == "__main__":
    main(thread_count(int(sys.argv[1]) if len(sys.argv) > 1 else None))
