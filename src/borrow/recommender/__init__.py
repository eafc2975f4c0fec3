"""A fitted model with the data's ids.

`Recommender` is the public class. A call passes through one of `adapters/` to the `engine`, which builds
queries with `histories` and hands them to `lists/` or `predicting`. `fitting`, `updating` and `saving` make
and store the model.
"""

from borrow.recommender.histories import History
from borrow.recommender.lists.rules import Rules
from borrow.recommender.recommender import Recommender
from borrow.recommender.updating import Update
from borrow.recommender.vectors import Vectors

__all__ = ["History", "Recommender", "Rules", "Update", "Vectors"]
