from dataclasses import replace

import polars as pl
import pytest
from planted import shop_of, starred, tastes
from served import client_of

import borrow
from borrow.datasets.shop import generate_shop


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    def save(model):
        path = tmp_path_factory.mktemp("served") / "model.borrow"
        model.save(path)
        return path

    return save


@pytest.fixture(scope="session")
def shop_file(saved):
    """Every kind of signal, with times and titles."""
    shop = generate_shop(users=300, items=120)
    shop = replace(shop, items=shop.items.with_columns(stock=pl.int_range(pl.len()) % 4))
    return saved(borrow.fit(shop.dataset(), effort="quick", threads=1))


@pytest.fixture(scope="session")
def stars_file(saved):
    data = borrow.Dataset(borrow.Ratings(starred(tastes(12, users=120, items=60, loyalty=0.5))))
    return saved(borrow.fit(data, effort="quick", threads=1))


@pytest.fixture(scope="session")
def shop(shop_file):
    return client_of(shop_file)


@pytest.fixture(scope="session")
def two_models():
    """Cheap models, all of whose items start with `a` and with `b`."""
    return [borrow.fit(shop_of(purchase=tastes(5, prefix=prefix)), "popular") for prefix in "ab"]


@pytest.fixture
def small_file(two_models, saved):
    return saved(two_models[0])
