"""Fitted encoders give new rows the columns that the first ones got."""

import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from borrow._utils.execution import Serial
from borrow._utils.shards import Held
from borrow.arrays import NONE, SparseRows
from borrow.data.signals import Attributes, Interactions, Signals
from borrow.errors import ModelFileError
from borrow.features.encoders import Encoders, attributes_of, fitted_attributes, fitted_reviews, link_block
from borrow.features.topics import ReviewCounts, Topics
from borrow.models.auto.rating.sampler.feature_matrices import _sample_attributes, user_encoders
from borrow.models.sharding import Shard
from borrow.storage.packing import Unpacker, pack

USERS = 60
EVERYONE = np.arange(USERS, dtype=np.int32)


def people():
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "age": random.uniform(18, 80, USERS),
            "floor": random.integers(4, size=USERS),
            "city": random.choice(["Oslo", "Lima", "a|b"], USERS),
            "tags": [list(random.choice(list("abcde"), 2, replace=False)) for _ in EVERYONE],
            "motto": [" ".join(random.choice(list("fghijklm"), 6)) for _ in EVERYONE],
        }
    )
    rows = pl.DataFrame(
        {
            "user": np.arange(3 * USERS) % USERS,
            "item": np.arange(3 * USERS) % 7,
            "rating": random.integers(1, 6, 3 * USERS),
            "text": [" ".join(random.choice(list("nopqrstuvw"), 3)) for _ in range(3 * USERS)],
        }
    )
    stars = {"stars": Interactions.from_rows(rows, USERS, 7)}
    return Signals(USERS, 0, "stars", stars, {"people": Attributes("user", EVERYONE, table)})


DATA = people()


def part(users):
    users = np.asarray(users, np.int32)
    rows = {"stars": DATA.target.of_users(users)}
    return Signals(len(users), 0, "stars", rows, attributes_of(DATA.attributes, users))


def dense(blocks):
    return np.hstack([block.to_scipy().toarray() for block in blocks])


def encoded(encoders, data):
    given = encoders.attribute_blocks(data.attributes, data.n_users)
    return dense(given + encoders.review_blocks(data.interactions, data.n_users))


def saved(value):
    arrays = {}
    return Unpacker(arrays, earlier=False).unpack(type(value), pack(value, arrays))


@pytest.mark.parametrize("travel", [saved, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_row_alone_is_encoded_as_it_was_among_all(travel):
    whole = dense(
        [block for _, block in fitted_attributes(DATA, "user")]
        + [block for _, block in fitted_reviews(DATA, "user")]
    )
    encoders = travel(Encoders.of(DATA, "user"))
    encoders.check()
    assert_array_equal(encoded(encoders, part([7, NONE, 3])), [whole[7], 0 * whole[0], whole[3]])


def one_user(**values):
    table = Attributes("user", EVERYONE[:1], pl.DataFrame({name: [value] for name, value in values.items()}))
    return dense(Encoders.of(DATA, "user").attribute_blocks({"people": table}, 1))


def test_a_new_value_may_have_another_type_than_its_column():
    usual = one_user(age=30.0, floor=2, city="a|b", tags=["a", "c"])
    assert np.sum(usual**2) == pytest.approx(4)
    assert_array_equal(one_user(age="30", floor=2.0, city=["a", "b"], tags="a|c"), usual)


def test_what_is_unknown_or_missing_leaves_a_row_empty():
    assert not one_user(age="old", floor=None, city="Kyiv", tags=["z"], other=1).any()
    assert not dense(Encoders.of(DATA, "user").attribute_blocks({}, 2)).any()


def test_the_samples_of_shards_give_the_encoders_of_the_whole():
    shards = Held([Shard(part(users), 0, Serial()) for users in (EVERYONE[:25], [], EVERYONE[25:])])
    whole = Encoders.of(DATA, "user", reviews=False)
    assert_array_equal(encoded(user_encoders(shards, 3 * USERS), DATA), encoded(whole, DATA))
    assert _sample_attributes(Shard(DATA, 0, Serial()), 25)[0] == 20


def test_a_newcomers_links_weigh_as_a_members_do():
    neighbours = SparseRows(np.array([0, 2, 4]), np.int32([1, 2, 1, 2]), np.float32([3, 4, 3, 4]))
    rows = dense([link_block("friends", neighbours, np.int32([0, NONE]), 3)])
    assert_allclose(rows * 41**0.5, [[4, 3, 4], [0, 3, 4]], rtol=1e-6)


def test_topics_of_a_row_alone_and_of_shards():
    reviews = ReviewCounts.of(DATA.interactions, "user")
    topics = saved(Topics.of(reviews, 4))
    topics.check()
    whole = topics.encode(reviews)
    parts = [
        ReviewCounts.of(part(users).interactions, "user", topics.standards) for users in ([9], [NONE, 2])
    ]
    assert_allclose(topics.encode(ReviewCounts.stacked(parts)), [whole[9], np.zeros(4), whole[2]], atol=1e-6)
    assert_allclose(reviews.mean_rating.T @ whole, 0, atol=1e-4)


def test_a_damaged_encoder_is_refused():
    encoders = Encoders.of(DATA, "user")
    for encoder in encoders.attributes:
        with pytest.raises(ModelFileError):
            replace(encoder, numbers=np.zeros(1)).check()
