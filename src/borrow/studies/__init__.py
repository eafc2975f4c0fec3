"""Published studies, each from a plain data set to its paper's tables and figures.

A study is one module here that defines `STUDY`. It cuts its work into runs for a `Lab`, which spreads them
and keeps their results, and returns `Findings`, which are shown as text, CSV and HTML.
"""

from borrow.studies.results import Reproduction
from borrow.studies.study import reproduce, study_names

__all__ = ["Reproduction", "reproduce", "study_names"]
