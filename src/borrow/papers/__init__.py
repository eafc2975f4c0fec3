"""Published methods and their studies, one folder for each paper.

The rest of the package does not import these. The models register through the entry-point group
`borrow.models`. A paper's `study.py` defines `STUDY`, which cuts its work into runs for a `Lab` and returns
`Findings`.
"""
