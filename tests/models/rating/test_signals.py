"""Every kind of signal helps ratings when it says something, and costs next to nothing when it does not."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from planted_ratings import KINDS, World, as_stars, as_thumbs, fit, predict, rmse

import borrow

WORLD = World()
OPINIONS = WORLD.opinions(12_000)
TRAIN, TEST, SPARE = as_stars(OPINIONS[:1_500]), as_stars(OPINIONS[1_500:4_500]), OPINIONS[4_500:]
HARMLESS = 1.03  # on so few rows, the seed alone moves the error by about 1%
HELPFUL = 0.96


@cache
def alone(**options):
    return rmse(fit(TRAIN, options=options), TEST)


def ratio(**signals):
    return rmse(fit(TRAIN, **signals), TEST) / alone()


def books(seed=1, count=6_000):
    """The same users' ratings of other items, under the same item ids."""
    shelf = World(seed=seed)
    shelf.users = WORLD.users
    return shelf.stars(count)


def scrambled(rows):
    return rows.with_columns(user=np.random.default_rng(0).permutation(300)[rows["user"]])


def links(side):
    table = WORLD.table(side)
    alike = table.join(table.rename({side: "neighbour"}), on="group").sort(side, "neighbour")
    return alike.drop("group").sample(6 * len(table), seed=0)


def described(kind):
    """An attribute of each type that gives the item's kind away."""
    noise, number = np.random.default_rng(0).random(120), WORLD.item_kind
    column = {
        "category": [f"k{each}" for each in number],
        "list": [f"k{each}|x{int(9 * other)}" for each, other in zip(number, noise, strict=True)],
        "number": 1000 * (number + noise / 2),
        "date": (400 * (number + noise / 2)).astype("datetime64[D]"),
        "text": [
            f"第{n}号{['连衣裙', '水壶', '台灯', '球鞋', '钢笔', '雨伞'][each]}"
            for n, each in enumerate(number)
        ],
    }[kind]
    return borrow.ItemAttributes(pl.DataFrame({"item": np.arange(120), "about": column}))


def test_the_target_alone_beats_the_floor():
    assert alone() < HELPFUL * rmse(fit(TRAIN, "biases"), TEST)


USEFUL = {
    "attributes": lambda: {
        "people": borrow.UserAttributes(WORLD.table("user")),
        "goods": described("category"),
    },
    "links": lambda: {"friends": borrow.UserLinks(links("user")), "alike": borrow.ItemLinks(links("item"))},
    "thumbs": lambda: {"thumbs": borrow.Ratings(as_thumbs(SPARE))},
    "other scale": lambda: {"percent": borrow.Ratings(SPARE.with_columns(pl.col("rating") * 10 + 50))},
    "events": lambda: {"carts": borrow.Events(SPARE.filter(pl.col("rating") > 0.5).drop("rating"))},
    "domain": lambda: {"books": borrow.Ratings(books(), domain="books")},
    "partly shared domain": lambda: {
        "books": borrow.Ratings(books().filter(pl.col("user") >= 100), domain="books")
    },
    "two domains": lambda: {
        name: borrow.Ratings(books(seed, 2_000), domain=name) for seed, name in enumerate("ab", 1)
    },
}


@pytest.mark.parametrize("name", USEFUL)
def test_a_useful_signal_helps(name):
    assert ratio(**USEFUL[name]()) < HELPFUL


def noise_features():
    random = np.random.default_rng(0)
    tags = ["|".join(f"t{tag}" for tag in random.integers(3_000, size=100)) for _ in range(120)]
    columns = {f"c{n}": random.integers(10, size=120).astype(str) for n in range(20)}
    return pl.DataFrame({"item": np.arange(120), "tags": tags, **columns})


USELESS = {
    "shuffled attribute": lambda: borrow.UserAttributes(scrambled(WORLD.table("user"))),
    "thousands of noise features": lambda: borrow.ItemAttributes(noise_features()),
    "scrambled thumbs": lambda: borrow.Ratings(as_thumbs(scrambled(SPARE))),
    "scrambled events": lambda: borrow.Events(scrambled(SPARE).drop("rating")),
    "unrelated domain": lambda: borrow.Ratings(scrambled(books()), domain="books"),
    "domain without shared users": lambda: borrow.Ratings(
        books().with_columns(pl.col("user") + 1000), domain="books"
    ),
}


@pytest.mark.parametrize("name", USELESS)
def test_a_useless_signal_does_no_harm(name):
    runs = [{"rating_sweeps": 100, "seed": seed} for seed in range(2)]
    ratios = [rmse(fit(TRAIN, options=run, other=USELESS[name]()), TEST) / alone(**run) for run in runs]
    assert np.mean(ratios) < HARMLESS


def test_equal_attributes_do_not_make_equal_items():
    same_kind = np.flatnonzero(WORLD.item_kind == 0)
    pairs = pl.DataFrame({"item": same_kind}).with_columns(user=0)
    predicted = predict(fit(as_stars(SPARE), goods=described("category")), pairs)["prediction"]
    assert np.corrcoef(predicted, WORLD.items[same_kind] @ [1, *1.5 * WORLD.users[0, 1:]])[0, 1] > 0.5


def test_a_dislike_lowers_similar_items_and_differs_from_silence():
    shown, asked = np.array_split(np.flatnonzero(WORLD.item_kind == 0), 2)
    said = [
        pl.DataFrame({"item": shown}).select(user=user, item="item", rating=thumb)
        for user, thumb in ((900, 0), (902, 1))
    ]
    model = fit(TRAIN, thumbs=borrow.Ratings(pl.concat([as_thumbs(SPARE), *said], how="vertical_relaxed")))
    disliked, silent, liked = (
        predict(model, pl.DataFrame({"item": asked}).with_columns(user=user))["prediction"].mean()
        for user in (900, 901, 902)
    )
    assert disliked + 0.2 < silent < liked - 0.2


@pytest.mark.parametrize("kind", ["category", "list", "number", "date", "text"])
def test_items_known_only_from_an_attribute(kind):
    cold = pl.col("item") < 30
    train, test = as_stars(SPARE[:3_000]).filter(~cold), TEST.filter(cold)
    assert rmse(fit(train, goods=described(kind)), test) < 0.85 * rmse(fit(train, "biases"), test)


@pytest.mark.parametrize("name", ["attributes", "links", "thumbs", "domain"])
def test_users_known_only_from_a_signal(name):
    cold = pl.col("user") < 80
    train, test = TRAIN.filter(~cold), TEST.filter(cold)
    assert rmse(fit(train, **USEFUL[name]()), test) < 0.9 * rmse(fit(train, "biases"), test)


def test_users_known_only_from_what_they_wrote():
    cold = pl.col("user") < 80
    train, test = TRAIN.filter(~cold), TEST.filter(cold)
    themes = np.array([f"word{kind} term{kind}" for kind in range(KINDS)])
    posts = pl.DataFrame({"user": np.arange(900) % 300, "item": np.arange(900), "rating": 1})
    written = borrow.Ratings(posts.with_columns(text=themes[WORLD.user_kind[posts["user"]]]), domain="blog")
    assert rmse(fit(train, blog=written), test) < 0.85 * rmse(fit(train, "biases"), test)


def test_held_out_reviews_do_not_flatter_the_validation():
    noise = TRAIN.with_columns(pl.col("rating").shuffle(seed=0))
    (validation,) = fit(
        noise.with_columns(text=pl.format("stars{}", pl.col("rating").cast(int)))
    ).model.validation
    assert validation.scores["auto"] > 0.95 * noise["rating"].std()


def regulars_and_strangers():
    """Regulars rate once in each domain, and higher than the many who rate in one. Items are sparse too."""
    random, regulars = np.random.default_rng(0), np.arange(1_000)

    def rated(first_stranger, lead):
        user = np.append(regulars, first_stranger + np.arange(2_000))
        rating = lead * (user < len(regulars)) + 0.5 * random.normal(size=len(user))
        return pl.DataFrame({"user": user, "item": random.integers(2_000, size=len(user)), "rating": rating})

    films = rated(10_000, 1)
    return films[300:], films[:300], rated(20_000, 0)


def test_offsets_across_domains_are_blended_in_where_they_add_and_outlast_an_update(tmp_path):
    train, cold, elsewhere = regulars_and_strangers()
    model = fit(train, options={"rating_scale": "linear"}, books=borrow.Ratings(elsewhere, domain="books"))
    model.update({"books": elsewhere[:1].with_columns(user=-1)}, forget=[999]).save(tmp_path / "model")
    blended, updated = rmse(model, cold), rmse(borrow.load(tmp_path / "model"), cold)
    object.__setattr__(model.model.state.rating, "blend", None)
    assert blended < 0.97 * rmse(model, cold)
    assert updated == pytest.approx(blended, rel=0.01)
    assert fit(TRAIN, books=borrow.Ratings(books(), domain="books")).model.state.rating.blend is None
