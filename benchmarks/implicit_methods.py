"""How soon `bpr` and `multvae` reach the final validation NDCG of implicit's BPR and of Cornac's VAECF.

    BORROW_DATA=FOLDER python benchmarks/implicit_methods.py [WORD]...

The data is MovieLens-1M's training ratings of four stars or more, of which a fifth is held out. Each peer
runs twice: at the best of some settings tried on those rows, and at a higher step size that peaks sooner.
Both stop where their NDCG peaks. borrow's models have the peer's width and otherwise their defaults, and are
timed for the fewest epochs that match the peer. Everything has two threads; loading, compiling and scoring
are not timed. WORDs choose rows.
"""

from functools import partial

import numpy as np
import polars as pl
import torch
from harness import best_time, chosen, print_table, read_data
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import borrow
from borrow.arrays import SparseRows
from borrow.metrics import find_hits, ndcg

K = 10
THREADS = 2
WIDTH = 64
EPOCHS = [1, 2, 3, 4, 6, 8, 10, 12, 14, 17, 20, 25, 30, 40, 60]


class Split:
    def __init__(self):
        liked = (
            read_data("ml-1m", "ratings").filter(pl.col("rating") >= 4, split="train").select("user", "item")
        )
        held = pl.Series(np.random.default_rng(0).random(len(liked)) < 0.2)
        # Nobody is asked about a user or an item that training lacks.
        known = pl.all_horizontal(
            pl.col(name).is_in(liked[name].filter(~held).implode()) for name in liked.columns
        )
        rows = (
            liked.with_columns(held=held).filter(known).with_columns(pl.col("user", "item").rank("dense") - 1)
        )
        self.shape = rows["user"].max() + 1, rows["item"].max() + 1
        self.train = rows.filter(held=False).drop("held")
        self.truth = SparseRows.from_scipy(self.matrix(rows.filter(held=True)))

    def matrix(self, rows):
        return csr_matrix((np.ones(len(rows), np.float32), (rows["user"], rows["item"])), self.shape)

    def ndcg(self, lists):
        relevant = np.diff(self.truth.indptr)
        return ndcg(find_hits(lists, self.truth), relevant)[relevant > 0].mean()

    def best_unseen(self, scores):
        scores[self.train["user"], self.train["item"]] = -np.inf
        return torch.from_numpy(scores).topk(K).indices.numpy()


def with_implicit(rate, penalty, epochs, split):
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    matrix = split.matrix(split.train)

    def fit():
        model = BayesianPersonalizedRanking(
            WIDTH, rate, penalty, iterations=epochs, num_threads=THREADS, random_state=0
        )
        with threadpool_limits(1, "blas"):
            model.fit(matrix, show_progress=False)
        return model

    timing = best_time(fit, repeats=2)
    return timing, timing.result.user_factors @ timing.result.item_factors.T


def with_cornac(rate, beta, epochs, split):
    from cornac.data import Dataset
    from cornac.models import VAECF

    users, items = ({index: index for index in range(size)} for size in split.shape)
    rows = split.train["user"].to_numpy(), split.train["item"].to_numpy(), np.ones(len(split.train))
    data = Dataset(*split.shape, users, items, rows)
    model = VAECF(
        k=WIDTH, autoencoder_structure=[200], n_epochs=epochs, learning_rate=rate, beta=beta, seed=0
    )
    torch.set_num_threads(THREADS)
    torch.optim.Adam([torch.zeros(1)])  # the first optimiser imports much of PyTorch
    timing = best_time(partial(model.fit, data), repeats=1)
    with torch.no_grad():
        codes, _ = model.vae.encode(torch.tensor(data.matrix.toarray(), dtype=torch.float32))
        return timing, model.vae.decode(codes).numpy()


def with_borrow(model, settings, goal, split):
    """The epochs, time and NDCG of the shortest fit that reaches the goal, or else of the longest."""
    data = borrow.Dataset(borrow.Events(split.train))
    fit = partial(borrow.fit, data, model, stopping="none", threads=THREADS, device="cpu", **settings)
    for epochs in EPOCHS:
        lists = fit(epochs=epochs).recommend(k=K, exclude="target").sort("user", "rank")
        if (reached := split.ndcg(lists["item"].to_numpy().reshape(-1, K))) >= goal:
            break
    return epochs, best_time(partial(fit, epochs=epochs), repeats=2), reached


BPR, MULTVAE = ("bpr", {"rank": WIDTH}), ("multvae", {"latent": WIDTH})
CONTESTS = {
    "implicit's BPR, step 0.01, 30 epochs": (partial(with_implicit, 0.01, 0.01, 30), *BPR),
    "implicit's BPR, step 0.02, 15 epochs": (partial(with_implicit, 0.02, 0.003, 15), *BPR),
    "Cornac's VAECF, step 0.001, 28 epochs": (partial(with_cornac, 0.001, 0.5, 28), *MULTVAE),
    "Cornac's VAECF, step 0.003, 6 epochs": (partial(with_cornac, 0.003, 0.2, 6), *MULTVAE),
}


def results(split):
    for name in chosen(CONTESTS):
        peer, model, settings = CONTESTS[name]
        theirs, scores = peer(split)
        goal = split.ndcg(split.best_unseen(scores))
        epochs, ours, reached = with_borrow(model, settings, goal, split)
        ratios = ours.seconds / theirs.seconds, ours.cpu_seconds / theirs.cpu_seconds
        yield (
            *(name, f"{goal:.4f}", f"{theirs.seconds:.2f}"),
            *(f"`{model}`, {epochs} epochs", f"{reached:.4f}", f"{ours.seconds:.2f}"),
            *(f"{ratio:.2f}" if reached >= goal else "not reached" for ratio in ratios),
        )


if __name__ == "__main__":
    figures = [f"NDCG@{K}", "Seconds"]
    print_table(["Peer", *figures, "borrow", *figures, "Ratio of time", "Of CPU time"], results(Split()))
