"""Comparing models, auditing signals, and tuning."""

from borrow.evaluation.compare import evaluate
from borrow.evaluation.results import Evaluation
from borrow.evaluation.tuning import Tuning, tune

__all__ = ["Evaluation", "Tuning", "evaluate", "tune"]
