"""Published studies, each from a data set to its paper's tables. They are imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Reproduction", "Size", "reproduce", "study_named", "study_names"]

if TYPE_CHECKING:
    from borrow.papers.common.results import Reproduction
    from borrow.papers.common.study import Size, reproduce, study_named, study_names
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("borrow.papers.common.study"), name)
