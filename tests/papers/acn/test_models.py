"""ACN, CATN and ANR as models: what they read, what they gain from it, and whom they serve."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from planted_reviews import SMALL, dataset, reviews
from polars.testing import assert_frame_equal

import borrow
from borrow.data.signals import Interactions
from borrow.models.baselines.offsets import mean_of_others
from borrow.models.queries import Queries, QueryPairs
from borrow.models.registry import model_type
from borrow.papers.acn.models.acn import Acn, AcnSettings
from borrow.papers.acn.models.documents import Lenders, padded, shared_out, without_own
from borrow.papers.acn.models.training_set import EncodedReviews, ReviewTrainingSet
from borrow.papers.common.documents import Texts

pytest.importorskip("torch")

ROWS = reviews()
IS_COLD = (pl.col("domain") == "films") & (pl.col("user") >= 120)
TRAIN, COLD = ROWS.filter(~IS_COLD), ROWS.filter(IS_COLD)
WARM = (
    reviews(seed=1)
    .filter(pl.col("domain") == "films", pl.col("user") < 120)
    .join(TRAIN, on=["domain", "user", "item"], how="anti")
)
NAMES = ["acn", "catn", "anr"]
STRANGERS = pl.lit(pl.Series(np.random.default_rng(0).permutation(150))).gather(pl.col("user"))


def fit(rows, name, **options):
    # Aspects as small as these do not survive ANR's dropout of a half.
    options = {"dropout": 0.1, "epochs": 6} | options if name == "anr" else options
    return borrow.fit(
        dataset(rows),
        name,
        **{"task": "rate", "threads": 1, "device": "cpu"} | SMALL | {"epochs": 4} | options,
    )


@cache
def fitted(name, **settings):
    return fit(TRAIN, name, **settings)


def predict(model, rows, **options):
    return model.predict(rows.select("user", "item"), **options)


def rmse(model, rows):
    return ((predict(model, rows)["prediction"] - rows["rating"]) ** 2).mean() ** 0.5


def baseline(rows):
    return rmse(borrow.fit(dataset(TRAIN), "biases"), rows)


def listed(texts):
    return [each.tolist() for each in np.split(texts.words, texts.indptr[1:-1])]


def texts_of(*lists):
    return Texts(
        np.cumsum([0, *map(len, lists)]), np.array([word for each in lists for word in each], np.int32)
    )


def without_network(model, rows):
    """The error of the model's own offsets: the ablation that reads no review."""
    silent = type(model.model)(model.model.settings, replace(model.model.state, scale=0), model.model.data)
    return rmse(borrow.Recommender(silent, model.data, model.fitting), rows)


@pytest.mark.parametrize("name", ["acn", "catn"])
def test_cold_users_gain_from_their_source_reviews_and_not_from_scrambled_ones(name):
    assert rmse(fitted(name), COLD) < 0.7 * min(baseline(COLD), without_network(fitted(name), COLD))
    scrambled = fit(TRAIN.with_columns(user=pl.when(domain="books").then(STRANGERS).otherwise("user")), name)
    assert rmse(scrambled, COLD) > 0.95 * max(baseline(COLD), without_network(scrambled, COLD))


@pytest.mark.parametrize("literal", [False, True])
def test_anr_beats_its_offsets_unless_the_reviews_are_scrambled(literal):
    model = fitted("anr", literal=literal)
    assert rmse(model, WARM) < 0.8 * without_network(model, WARM)
    scrambled = fit(TRAIN.with_columns(pl.col("text").shuffle(seed=0)), "anr", literal=literal)
    assert rmse(scrambled, WARM) > 0.95 * without_network(scrambled, WARM)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize(
    ("name", "settings"), [("catn", {}), ("acn", {"encoder": "cnn"})], ids=["catn", "cnn"]
)
@pytest.mark.slow
def test_no_plateau_outlasts_even_a_patience_of_one(name, settings, seed):
    assert rmse(fit(TRAIN, name, seed=seed, patience=1, **settings), COLD) < 0.8 * baseline(COLD)


def test_a_cold_user_is_as_generous_as_in_the_source_unless_the_model_is_literal():
    rows = ROWS.with_columns(
        rating=1 + pl.col("user") % 4 + pl.col("item") % 2, text=pl.format("w{}", "item")
    )
    train, cold = rows.filter(~IS_COLD), rows.filter(IS_COLD)
    ours, literal = (fit(train, "acn", epochs=1, literal=each) for each in (False, True))
    assert rmse(ours, cold) < 0.4 < 1 < rmse(literal, cold)
    history = train.filter(domain="books", user=143).with_columns(user=999)
    new = predict(ours, cold.filter(user=143).with_columns(user=999), history=history)
    np.testing.assert_allclose(new["prediction"], predict(ours, cold.filter(user=143))["prediction"], 1e-5)


def test_an_items_reviews_give_it_an_offset_that_its_few_ratings_cannot():
    random, item = np.random.default_rng(0), np.arange(900) // 2
    rating = 3 + 2 * (item % 3 == 0) + random.integers(-2, 3, len(item))
    rows = pl.DataFrame({"domain": "films", "user": range(900), "item": item, "rating": rating})
    model = fit(rows.with_columns(text=pl.format("kind{}", pl.col("item") % 3)), "anr")
    truth = rows.with_columns(user=-1, rating=3 + 2 * (pl.col("item") % 3 == 0))
    assert rmse(model, truth) < 0.8 * without_network(model, truth)


@pytest.mark.parametrize("name", NAMES)
def test_literal_turns_off_exactly_the_settings_that_are_ours(name):
    kind = model_type(name).settings_type()
    ours = {key for key, field in kind.model_fields.items() if field.description.startswith("Ours")}
    usual, literal = kind().model_dump(), kind.parse(name, {"literal": "true"}).model_dump()
    assert {key for key in usual if usual[key] != literal[key]} == ours | {"literal"}


@pytest.mark.parametrize("name", NAMES)
def test_warm_users_gain_too(name):
    assert rmse(fitted(name), WARM) < 0.8 * baseline(WARM)
    (validation,) = fitted(name).model.validation
    assert validation.scores[name] < validation.scores["biases"]


@pytest.mark.parametrize(
    "variant",
    [
        {"start": "learned"},
        {"encoder": "cnn"},
        {"attention": False},
        {"flows": "forward"},
        {"offsets": "trained", "train_words": True},
        {"literal": True},
    ],
    ids=str,
)
@pytest.mark.slow
def test_every_variant_learns_something_else(variant):
    assert rmse(fitted("acn"), COLD) != rmse(fitted("acn", **variant), COLD) < 0.8 * baseline(COLD)


def test_anr_as_published_gives_every_cold_user_the_items_offset():
    model = fitted("anr", literal=True, epochs=1)
    state, items = model.model.state, model.data.ids.items.index(COLD["item"])
    expected = state.offsets.mean + state.offsets.item[items] + state.item_shift[items]
    np.testing.assert_allclose(predict(model, COLD)["prediction"], expected, 1e-6)


def test_each_of_two_sources_serves_its_own_users():
    music = (pl.col("domain") == "books") & (pl.col("user") % 2 == 0)
    model = fit(TRAIN.with_columns(domain=pl.when(music).then(pl.lit("music")).otherwise("domain")), "acn")
    for (_,), rows in COLD.group_by(pl.col("user") % 2):
        assert rmse(model, rows) < 0.7 * baseline(rows)


@pytest.mark.parametrize(
    ("settings", "differ"), [({}, True), ({"start": "learned"}, True), ({"literal": True}, False)]
)
def test_capsules_differ_unless_routing_starts_from_zero(settings, differ):
    model = fitted("acn", **settings).model
    words = padded(model.documents(Queries.of(model.data, np.arange(40, dtype=np.int32))))[:, 0]
    capsules = model.network.capsules("forward_user", words)
    gaps = np.linalg.norm(capsules - np.roll(capsules, 1, axis=1), axis=-1).mean(axis=0)
    assert (gaps > 0.05).all() if differ else (gaps < 1e-5).all()


@pytest.mark.parametrize("name", NAMES)
def test_no_pair_reads_its_own_review(name):
    marker = pl.format("{}x{}x{}", "domain", "user", "item")
    rows = reviews(users=30, items=12).with_columns(text=marker)
    data, kind = (
        dataset(pl.concat([rows, rows.with_columns(pl.col("text") + " again")])).signals,
        model_type(name),
    )
    settings = kind.settings_type()(word_size=2, length=9)
    encoded = EncodedReviews.of(data, settings)
    flows = ReviewTrainingSet(encoded, kind.network_type, settings).flows()
    assert len(flows) == (1 if name == "anr" else 2)
    for examples, signal in zip(flows.values(), data.interactions, strict=False):
        assert len(examples) == 120
        own = encoded.corpus.reviews[signal].take(data.interactions[signal].pairs.last_row).padded(1)
        assert own.all()
        for side in (examples.users, examples.items):
            assert not (padded(side.parts)[side.index] == own[:, None]).any()


@pytest.mark.parametrize("side", ["user", "item"])
@pytest.mark.parametrize("seed", range(4))
def test_a_pairs_document_is_the_others_reviews_cut_to_length(side, seed):
    random = np.random.default_rng(seed)
    rows = Interactions.from_rows(
        pl.DataFrame({name: random.integers(5, size=30) for name in ("user", "item")}), 6, 6
    )
    written = [random.integers(1, 99, size=random.integers(4)).tolist() for _ in range(30)]
    chosen, owner = random.random(len(rows.pairs)) < 0.8, getattr(rows, side)
    documents = without_own(rows, texts_of(*written), side, chosen, 5)
    others = [
        (owner == owner[row]) & (rows.pair_key != rows.pair_key[row]) for row in rows.pairs.last_row[chosen]
    ]
    expected = [[word for row in np.flatnonzero(mask) for word in written[row]][:5] for mask in others]
    assert listed(documents.parts[0].take(documents.index)) == expected


def test_sources_share_a_document_evenly_and_waste_none_of_it():
    books, music = texts_of([1] * 9, [1], [], []), texts_of([2] * 9, [2] * 9, [2] * 9, [])
    assert listed(shared_out([books, music], 4)) == [[1, 1, 2, 2], [1, 2, 2, 2], [2] * 4, []]


def test_a_borrowed_review_is_a_non_overlapping_strangers_with_the_nearest_rating():
    frame = pl.DataFrame({"user": range(7), "item": 0, "rating": [1, 2, 3, 3, 3, 4, 5], "text": "words"})
    rows = Interactions.from_rows(frame, 7, 1)
    lenders = Lenders.of(rows, np.isin(range(7), [1, 2]))
    assert lenders.rows_for(rows, np.arange(7)).tolist() == [-1, 3, 3, 4, 3, 6, 5]


def test_an_offset_never_holds_the_rating_that_it_predicts():
    assert mean_of_others(np.array([0, 0, 0, 1]), np.array([3.0, 6, 0, 9]), 1).tolist() == [2, 1, 3, 0]


def test_a_rating_is_the_match_plus_the_three_offsets(monkeypatch):
    model = fitted("acn").model
    data = model.data
    offsets = replace(
        model.state.offsets, mean=3, item=np.full(data.n_items, -0.2), user_shrinkage=1, sources=None
    )
    model = Acn(model.settings, replace(model.state, offsets=offsets, scale=1), data)
    monkeypatch.setattr(type(model.network), "score", lambda self, users, items: 1.75)
    history = Interactions.from_rows(
        pl.DataFrame({"user": [0], "item": [1], "rating": [4.75]}), 1, data.n_items
    )
    queries = Queries.of(data, np.zeros(1, np.int32))
    queries = replace(queries, history=queries.history | {"films": history})
    assert model.score_pairs(queries, QueryPairs(np.array([0]), np.array([0]))) == pytest.approx(4.65)


@pytest.mark.parametrize("name", NAMES)
def test_row_order_threads_and_batches_change_nothing(name):
    shuffled = fit(TRAIN.sample(fraction=1, shuffle=True, seed=1), name, threads=3, epochs=2)
    assert_frame_equal(predict(shuffled, ROWS), predict(fitted(name, epochs=2), ROWS), check_exact=True)
    assert_frame_equal(predict(shuffled, ROWS[5:6]), predict(shuffled, ROWS)[5:6])


@pytest.mark.parametrize("name", ["acn", "catn"])
def test_a_new_user_is_served_from_their_reviews(name):
    history = TRAIN.filter(domain="books", user=141).with_columns(user=999)
    films = pl.DataFrame({"user": 999, "item": range(30)})
    predicted = predict(fitted(name), films, history=history)["prediction"].to_numpy().reshape(10, 3)
    assert predicted[:, 0].mean() > predicted[:, 1:].mean() + 1


def test_an_update_reads_a_new_items_reviews():
    new = pl.DataFrame({"domain": "films", "user": [1, 2, 3], "item": 99, "rating": 3})
    updated = fitted("acn").update(new.with_columns(text=pl.format("taste{} genre0", pl.col("user") % 3)))
    fan, other = predict(updated, pl.DataFrame({"user": [141, 142], "item": 99}))["prediction"]
    assert fan > other + 0.5


@pytest.mark.slow
def test_a_saved_model_needs_neither_the_file_of_vectors_nor_pytorch(tmp_path):
    words = [f"{stem}{kind}" for stem in ("taste", "genre") for kind in range(3)]
    vectors = tmp_path / "vectors.parquet"
    pl.DataFrame({"word": words, "vector": np.eye(6)}).write_parquet(vectors)
    model = fit(TRAIN, "acn", word_vectors=str(vectors))
    assert rmse(model, COLD) < 0.7 * baseline(COLD)
    model.save(tmp_path / "model.borrow")
    vectors.unlink()
    script = (
        "import sys; sys.modules['torch'] = None; import borrow, polars as pl;"
        "print(borrow.load(sys.argv[1]).predict(pl.DataFrame({'user': [141], 'item': [3]}))['prediction'][0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.borrow"])
    assert float(printed) == pytest.approx(
        predict(model, pl.DataFrame({"user": [141], "item": [3]}))["prediction"][0]
    )


@pytest.mark.parametrize("name", ["catn", "anr"])
def test_answers_the_same_after_saving(name, tmp_path):
    fitted(name).save(tmp_path / "model.borrow")
    assert_frame_equal(predict(borrow.load(tmp_path / "model.borrow"), ROWS), predict(fitted(name), ROWS))


def test_weights_of_another_shape_are_refused():
    model = fitted("acn").model
    with pytest.raises(borrow.ModelFileError, match="shape"):
        Acn(AcnSettings(**SMALL | {"aspects": 4}), model.state, model.data)


def test_says_so_when_there_are_no_reviews():
    with pytest.warns(UserWarning, match="acn found no reviews to learn from"):
        fit(TRAIN.drop("text"), "acn")


@pytest.mark.filterwarnings("ignore:.*found no reviews")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "rows",
    [
        TRAIN.filter(pl.col("user") < 6),
        TRAIN.with_columns(text=pl.when(domain="books").then("text")),
        TRAIN.with_columns(text=pl.when(domain="films").then("text")),
        TRAIN.with_columns(rating=pl.when(domain="films").then("rating")),
        TRAIN.with_columns(pl.col("user") + 1000 * (pl.col("domain") == "books")),
    ],
    ids=["six users", "silent target", "silent source", "unrated source", "nobody shared"],
)
def test_awkward_data_gets_answers_on_the_scale(name, rows):
    assert predict(fit(rows, name, epochs=1), ROWS)["prediction"].is_between(2, 5).all()
