import numpy as np
import polars as pl
import pytest

from borrow.datasets.shop import generate_shop
from borrow.recommender import Recommender


@pytest.fixture(scope="session")
def small_shop():
    return generate_shop(users=500, items=150)


@pytest.fixture(scope="session")
def small_data(small_shop):
    return small_shop.dataset()


@pytest.fixture(scope="session")
def stars():
    """Ratings from 1 to 5 that users' and items' offsets explain, with a random fifth marked as test."""
    random = np.random.default_rng(0)
    user, item = np.divmod(random.permutation(200 * 60)[:4000], 60)
    score = 3.2 + random.normal(0, 0.7, 200)[user] + random.normal(0, 0.7, 60)[item]
    rating = np.clip(np.round(random.normal(score, 0.6)), 1, 5)
    part = np.where(random.random(len(user)) < 0.2, "test", "train")
    return pl.DataFrame({"user": user, "item": item, "rating": rating, "part": part})


@pytest.fixture
def fitted(monkeypatch):
    """Every recommender that is fitted during a test."""
    found, fit = [], Recommender.fit

    def recording(*arguments, **options):
        found.append(fit(*arguments, **options))
        return found[-1]

    monkeypatch.setattr(Recommender, "fit", recording)
    return found
