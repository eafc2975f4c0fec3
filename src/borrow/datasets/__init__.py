"""Data to try things on: public data sets in their original files, and a generated shop.

Each name is imported on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from borrow.datasets.shop import Shop as Shop
    from borrow.datasets.shop import generate_shop as generate_shop
    from borrow.papers.readers.amazon import read_amazon as read_amazon
    from borrow.papers.readers.amazon import stream_amazon as stream_amazon
    from borrow.papers.readers.films import RatedFilms as RatedFilms
    from borrow.papers.readers.movielens import download_movielens as download_movielens
    from borrow.papers.readers.movielens import read_movielens as read_movielens
    from borrow.papers.readers.netflix import read_netflix as read_netflix
    from borrow.papers.readers.netflix import stream_netflix as stream_netflix
    from borrow.papers.readers.recbole import AtomicFiles as AtomicFiles
    from borrow.papers.readers.recbole import read_recbole as read_recbole
    from borrow.papers.readers.recsys15 import Visits as Visits
    from borrow.papers.readers.recsys15 import read_recsys15 as read_recsys15
else:
    _HOMES = {
        "AtomicFiles": "papers.readers.recbole",
        "RatedFilms": "papers.readers.films",
        "Shop": "datasets.shop",
        "Visits": "papers.readers.recsys15",
        "download_movielens": "papers.readers.movielens",
        "generate_shop": "datasets.shop",
        "read_amazon": "papers.readers.amazon",
        "read_movielens": "papers.readers.movielens",
        "read_netflix": "papers.readers.netflix",
        "read_recbole": "papers.readers.recbole",
        "read_recsys15": "papers.readers.recsys15",
        "stream_amazon": "papers.readers.amazon",
        "stream_netflix": "papers.readers.netflix",
    }
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"borrow.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
