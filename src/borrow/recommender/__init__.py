"""The one place for ids, rules, fallbacks and result frames."""

from borrow.recommender.histories import History
from borrow.recommender.recommender import Recommender
from borrow.recommender.requests import Requests
from borrow.recommender.rules import Rules
from borrow.recommender.updating import Update

__all__ = ["History", "Recommender", "Requests", "Rules", "Update"]
