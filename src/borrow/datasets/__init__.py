"""Data to try things on: public data sets in their original files, and a generated shop.

Each name is imported on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from borrow.datasets.amazon import read_amazon as read_amazon
    from borrow.datasets.amazon import stream_amazon as stream_amazon
    from borrow.datasets.films import RatedFilms as RatedFilms
    from borrow.datasets.movielens import download_movielens as download_movielens
    from borrow.datasets.movielens import read_movielens as read_movielens
    from borrow.datasets.netflix import read_netflix as read_netflix
    from borrow.datasets.netflix import stream_netflix as stream_netflix
    from borrow.datasets.recbole import AtomicFiles as AtomicFiles
    from borrow.datasets.recbole import read_recbole as read_recbole
    from borrow.datasets.recsys15 import Visits as Visits
    from borrow.datasets.recsys15 import read_recsys15 as read_recsys15
    from borrow.datasets.shop import Shop as Shop
    from borrow.datasets.shop import generate_shop as generate_shop
else:
    _HOMES = {
        "AtomicFiles": "recbole",
        "RatedFilms": "films",
        "Shop": "shop",
        "Visits": "recsys15",
        "download_movielens": "movielens",
        "generate_shop": "shop",
        "read_amazon": "amazon",
        "read_movielens": "movielens",
        "read_netflix": "netflix",
        "read_recbole": "recbole",
        "read_recsys15": "recsys15",
        "stream_amazon": "amazon",
        "stream_netflix": "netflix",
    }
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
