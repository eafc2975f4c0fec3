"""RecTools' SASRec on two threads, for sequences.py: LOG EPOCHS WINDOW DROPOUT. Prints HR@10 and seconds."""

import sys
import time

import pandas as pd
import torch
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

path, epochs, window, dropout = sys.argv[1:]
log = pd.read_parquet(path).rename(columns={"user": "user_id", "item": "item_id"})
log = log.assign(weight=1.0, datetime=pd.to_datetime(log["position"], unit="s"))


def rows(*splits):
    return Dataset.construct(log[log["split"].isin(splits)][["user_id", "item_id", "weight", "datetime"]])


def trainer():
    quiet = ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"]
    return Trainer(max_epochs=int(epochs), accelerator="cpu", **dict.fromkeys(quiet, False))


torch.set_num_threads(2)
seed_everything(0, verbose=False)
model = SASRecModel(
    n_factors=64,
    n_heads=2,
    loss="softmax",
    lr=0.003,
    session_max_len=int(window),
    dropout_rate=float(dropout),
    get_trainer_func=trainer,
    recommend_torch_device="cpu",
)
started = time.perf_counter()
model.fit(rows("train"))
seconds, test = time.perf_counter() - started, log[log["split"] == "test"]
lists = model.recommend(
    test["user_id"].to_numpy(),
    rows("train", "valid"),
    10,
    filter_viewed=True,
    on_unsupported_targets="ignore",
)
print(len(lists.merge(test, on=["user_id", "item_id"])) / len(test), seconds)
