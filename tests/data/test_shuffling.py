import numpy as np
import polars as pl

from borrow.data.dataset import Dataset
from borrow.data.shuffling import shuffled
from borrow.data.tables import Events, Ratings, UserAttributes, UserLinks


def test_a_shuffled_signal_keeps_its_shape_and_loses_its_meaning():
    random = np.random.default_rng(0)
    rows = pl.DataFrame({name: random.integers(60, size=200) for name in ("user", "item", "rating")})
    rows = rows.with_columns(text=pl.format("worth {}", "rating"))
    data = Dataset(
        Events(pl.DataFrame({"user": range(100), "item": range(100)})),
        stars=Ratings(rows),
        people=UserAttributes(pl.DataFrame({"user": range(60), "age": range(60)})),
        friends=UserLinks(pl.DataFrame({"user": range(30), "neighbour": range(1, 31)})),
    ).signals
    control = shuffled(data, data.kinds, seed=0)
    control.check()
    assert control.target is data.target
    assert (control.known_from_signals == data.known_from_signals).all()
    real, fake = data.interactions["stars"], control.interactions["stars"]
    assert sorted(np.diff(fake.indptr)) == sorted(np.diff(real.indptr))
    assert sorted(zip(fake.rating, fake.text, strict=True)) == sorted(
        zip(real.rating, real.text, strict=True)
    )
    assert (np.diff(fake.pair_key) >= 0).all()
    assert np.isin(fake.pair_key, real.pair_key).mean() < 0.2
    assert (control.attributes["people"].table["age"] == data.attributes["people"].table["age"]).mean() < 0.2
    real, fake = (one.links["friends"].neighbours.to_scipy(100) for one in (data, control))
    assert fake.nnz == real.nnz > 5 * fake.multiply(real).nnz
