"""The one place for ids, rules, fallbacks and result frames."""

from borrow.recommender.recommender import Recommender
from borrow.recommender.rules import Rules

__all__ = ["Recommender", "Rules"]
