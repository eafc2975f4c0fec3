"""Load forged model files and question them. Each must be refused, or answer.

The suite tries a seeded sample. To try every change, with bounds checked in the kernels:

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=/tmp/checked PYTHONPATH=tests \\
        python -m fuzz.forgeries tests/formats/*/*.borrow
"""

import argparse
import faulthandler
import random
import sys
import traceback
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from fuzz.damage import Contents

import borrow


class Questions:
    """All that a model can be asked, in the ids of the file before it was altered."""

    def __init__(self, model):
        users, items = (ids.ids.cast(pl.String) for ids in (model.data.ids.users, model.data.ids.items))
        self.users, self.items = [*users, "stranger"], list(items)
        self.pairs = pl.DataFrame(
            {"user": self.users, "item": [*self.items, *self.items * len(users)][: len(self.users)]}
        ).with_columns(timestamp=model.data.signals.end or 0, rating=4)

    def ask(self, model):
        model.summary(), model.data.summary()
        pairs, few = self.pairs.drop("rating"), self.pairs.tail(3)
        questions = {
            "recommend": lambda: [model.recommend(self.users, k=3, exclude=rule) for rule in ("all", "none")],
            "predict": lambda: model.predict(pairs),
            "similar": lambda: [model.similar(self.items, kind=kind) for kind in ("together", "alike")],
            "explain": lambda: model.recommend(self.users[-3:], k=2, explain=True),
            "history": lambda: (
                model.recommend(history=few)
                if "rank" in model.fitting.tasks
                else model.predict(pairs, history=few)
            ),
            "update": lambda: model.update(few, forget=self.users[:1]),
        }
        for ability in getattr(model, "abilities", ("recommend", "predict")):
            try:
                questions[ability]()
            except borrow.BorrowError:
                continue


def faults(path, folder, tries=None, seed=0, only="", announce=lambda name: None):
    """What went wrong for each forgery that was neither refused nor answered. Half are of the state."""
    questions, contents = Questions(borrow.load(path)), Contents.of(path)
    changes = {name: change for name, change in contents.changes().items() if name.startswith(only)}
    chosen = list(changes)
    if tries is not None:
        random.Random(seed).shuffle(chosen)
        of_state = [name for name in chosen if name.startswith("state")][: tries // 2]
        chosen = list(dict.fromkeys(of_state + chosen))[:tries]
    for name in chosen:
        announce(name)
        contents.forge(changes[name], folder / "forged.borrow")
        with warnings.catch_warnings(action="ignore"):
            try:
                questions.ask(borrow.load(folder / "forged.borrow"))
            except borrow.ModelFileError:
                continue
            except (Exception, pl.exceptions.PanicException) as error:
                ours = [
                    step for step in traceback.extract_tb(error.__traceback__) if "borrow" in step.filename
                ]
                yield f"{name} -> {Path(ours[-1].filename).name}:{ours[-1].lineno} {error!r:.150}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--tries", type=int, help="A sample of this size for each file.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="Changes whose names begin so, such as state.")
    options = parser.parse_args()
    faulthandler.enable()

    def announce(name):
        print(name, file=sys.stderr)  # the last line names the cause of a crash or a hang
        faulthandler.dump_traceback_later(180, exit=True)

    found = 0
    with TemporaryDirectory() as scratch:
        for file in options.files:
            for fault in faults(file, Path(scratch), options.tries, options.seed, options.only, announce):
                print(f"{file}: {fault}", flush=True)
                found += 1
    sys.exit(min(found, 1))
