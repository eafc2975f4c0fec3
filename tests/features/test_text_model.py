"""Text encoded by real pretrained models. These tests skip where a model cannot be had."""

import subprocess
import sys

import polars as pl
import pytest

import borrow
from borrow.cli.app import status_of
from borrow.features import pretrained
from borrow.features.text_vectors import TEXT_VECTOR

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# No two titles share a word or a character, so spelling says nothing. The last of each has no rows.
TITLES = {
    ENGLISH: [
        "red apple|ripe banana|sweet mango|juicy peach|fresh strawberries|sour cherries|yellow pear",
        "claw hammer|power drill|hand saw|socket wrench|steel chisel|long pliers|flathead screwdriver",
        "grand piano|acoustic guitar|brass trumpet|old violin|snare drum|silver flute|jazz saxophone",
    ],
    MULTILINGUAL: [
        "苹果|香蕉|葡萄|西瓜|草莓|樱桃|橙子",
        "汽车|飞机|轮船|地铁|巴士|火箭|摩托",
        "老虎|熊猫|大象|狐狸|野狼|斑马|猎豹",
    ],
}
NEW = ["i0-6", "i1-6", "i2-6"]


def available(name):
    try:
        pretrained.TextEncoder.named(name).encode(pl.Series(["a trial"]))
    except borrow.BorrowError as error:
        pytest.skip(str(error))
    return name


def shop(name=ENGLISH):
    titles = [
        (f"i{g}-{n}", t) for g, group in enumerate(TITLES[name]) for n, t in enumerate(group.split("|"))
    ]
    rows = [(f"u{user}", f"i{user % 3}-{(user // 3 + n) % 6}") for user in range(180) for n in (0, 1, 3)]
    log = pl.DataFrame(rows, ["user", "item"], orient="row")
    return log, pl.DataFrame(titles, ["item", "title"], orient="row")


def first_new(model):
    return model.recommend(["u0", "u1", "u2"], 1, allow=NEW)["item"].to_list()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BORROW_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def encoded(monkeypatch):
    """The texts that reach the model."""
    model, texts = pretrained._loaded(pretrained.TextEncoder.named(available(ENGLISH))), []
    encode = model.encode
    monkeypatch.setattr(model, "encode", lambda given, **more: texts.extend(given) or encode(given, **more))
    return texts


@pytest.mark.slow
@pytest.mark.parametrize("name", [MULTILINGUAL, ENGLISH])
def test_new_items_are_matched_by_meaning(name):
    log, items = shop(name)
    model = borrow.fit(log, items=items, text_model=available(name), effort="quick")
    assert first_new(model) == NEW
    assert model.similar(NEW, 1, kind="alike", each=True)["item"].str.head(2).to_list() == ["i0", "i1", "i2"]


@pytest.mark.slow
def test_only_new_text_is_encoded_and_serving_needs_no_encoder(encoded, tmp_path):
    log, items = shop()
    items = items.with_columns(price=1.5, reference=pl.format("SKU-{}", "item"))
    old, new = items.filter(~pl.col("item").is_in(NEW)), items.filter(pl.col("item").is_in(NEW))
    for _ in range(2):
        model = borrow.fit(log, items=old, text_model=ENGLISH, effort="quick")
    assert sorted(encoded) == sorted(old["title"])

    model.save(path := tmp_path / "shop.borrow")
    model = borrow.load(path)
    assert model.data.reading.text_model.name == ENGLISH
    assert len(model.data.reading.text_model.revision) == 40
    encoded.clear()
    for _ in range(2):
        model = model.update({"items": items.with_columns(price=2.5)}, key="once")
    assert sorted(encoded) == sorted(new["title"])
    assert first_new(model) == NEW

    model.save(path)
    code = f"import borrow, sys; borrow.load({str(path)!r}).recommend('u0'); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_a_folder_that_changed_is_refused_only_for_new_text(tmp_path):
    log, items = shop()
    pretrained._loaded(pretrained.TextEncoder.named(available(ENGLISH))).save(
        str(folder := tmp_path / "mini")
    )
    items = items.with_columns(title=pl.when(pl.col("item") != "i0-0").then("title"))
    model = borrow.fit(log, items=items, text_model=folder, effort="quick")
    table = model.data.signals.attributes["items"].table
    assert table[TEXT_VECTOR].is_null().to_list() == table["title"].is_null().to_list()
    (folder / "config.json").write_text("{}")
    pretrained._loaded.cache_clear()
    assert model.update({"items": items.with_columns(price=3)}).last_update.changed
    with pytest.raises(borrow.BorrowError, match="is gone or has changed"):
        model.update({"items": pl.DataFrame({"item": ["i9"], "title": ["green kiwi"]})})


@pytest.fixture
def fit_command(tmp_path, capsys):
    def run(*options, items=None):
        log, usual = shop()
        log.write_csv(tmp_path / "log.csv")
        (usual if items is None else items).write_csv(tmp_path / "items.csv")
        files = [str(tmp_path / "log.csv"), "--items", str(tmp_path / "items.csv"), "-o", str(tmp_path / "m")]
        status = status_of(["fit", *files, "--effort", "quick", *options])
        assert (tmp_path / "m").exists() == (status == 0)
        return capsys.readouterr().err

    return run


def test_fit_mentions_the_option_where_many_items_have_few_rows(fit_command):
    assert "--text-model" not in fit_command()
    unsold = pl.DataFrame({"item": [f"x{n}" for n in range(9)], "title": [f"toy no {n}" for n in range(9)]})
    assert "--text-model" in fit_command(items=pl.concat([shop()[1], unsold]))


@pytest.mark.parametrize(
    ("trouble", "name", "cause"),
    [
        ("no extra", ENGLISH, "pip install '.[text]'"),
        ("no text", ENGLISH, "needs text to encode"),
        ("", "./nowhere", "there is no folder"),
        ("", "not a/model/name", "gives no such model"),
        ("offline", "nobody/nothing", "cannot be reached"),
    ],
)
def test_each_failure_is_one_line(trouble, name, cause, fit_command, monkeypatch):
    pytest.importorskip("huggingface_hub")
    monkeypatch.setattr(pretrained, "find_spec", lambda _: None if trouble == "no extra" else True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    items = shop()[1].with_columns(title=pl.col("item")) if trouble == "no text" else None
    (line,) = fit_command("--text-model", name, items=items).splitlines()
    assert cause in line


@pytest.mark.slow
def test_ratings_read_reviews_by_meaning_and_then_need_no_encoder(monkeypatch):
    """Each user writes one word, a fruit or an instrument, so spelling cannot group the users."""
    words = [
        ["apple", "banana", "mango", "peach", "pear", "cherry"],
        ["piano", "guitar", "trumpet", "violin", "flute", "cello"],
    ]
    rows = [
        (user, item, 1 + (user + item) % 3, words[user % 2][user // 2 % 6])
        for user in range(60)
        for item in range(6)
    ]
    log = pl.DataFrame(rows, ["user", "item", "rating", "text"], orient="row")
    model = borrow.fit(log, task="rate", effort="quick", text_model=available(ENGLISH))
    monkeypatch.setattr(pretrained, "_loaded", None)
    topics = model.model.state.rating.side_features.user_topics
    leading = dict(zip(topics.vocabulary.terms, topics.projection[:, 0] > topics.centre[0], strict=True))
    assert sorted(sum(leading[word] for word in kind) for kind in words) == [0, 6]
    history = log.filter(user=0).with_columns(user=99)
    assert model.predict(history.select("user", "item"), history=history)["prediction"].is_between(1, 3).all()


def reviewed_shop():
    """Titles become reviews. Each of `NEW` has one, by a user with no other, in words of its own."""
    log, items = shop()
    lone = pl.DataFrame({"user": ["x0", "x1", "x2"], "item": NEW})
    log = pl.concat([log, lone]).with_columns(rating=5)
    return log.join(items.rename({"title": "text"}), "item", maintain_order="left")


@pytest.mark.slow
def test_lists_match_reviews_by_meaning():
    log = reviewed_shop()
    assert first_new(borrow.fit(log, effort="quick", text_model=available(ENGLISH))) == NEW
    assert first_new(borrow.fit(log, effort="quick")) != NEW


@pytest.mark.slow
def test_an_update_encodes_new_reviews_alone_and_forgets_old_ones(encoded, tmp_path, monkeypatch):
    log, is_new = reviewed_shop(), pl.col("item").is_in(NEW)
    borrow.fit(log.filter(~is_new), effort="quick", text_model=ENGLISH).save(tmp_path / "shop.borrow")
    encoded.clear()
    model = borrow.load(tmp_path / "shop.borrow").update(log.filter(is_new))
    assert sorted(encoded) == sorted(log.filter(is_new)["text"])
    assert first_new(model) == NEW

    monkeypatch.setattr(pretrained.TextEncoder, "encode", None)
    unwritten = pl.DataFrame({"user": ["x3", "x3"], "item": [NEW[0], "i9"], "rating": 5})
    model = model.update(unwritten.with_columns(text=pl.lit(None, pl.String)), forget=["x1"])
    (reviews,) = (
        each for each in model.model.state.ranking.ranker.generator.retrievers if each.name == "review-map"
    )
    has_vector = reviews.vectors[model.data.ids.items.index(pl.Series([*NEW, "i9"]))].any(axis=1)
    assert has_vector.tolist() == [True, False, True, False]


@pytest.mark.slow
def test_a_shop_whose_only_reviews_are_its_latest_rows_fits():
    log = reviewed_shop().sample(fraction=1, shuffle=True, seed=0).with_row_index("day")
    log = log.with_columns(
        text=pl.when(pl.col("day") > 530).then("text"), timestamp=10**9 + 86_400 * pl.col("day")
    )
    lists = borrow.fit(log.drop("day"), effort="quick", text_model=available(ENGLISH)).recommend("u0", 3)
    assert lists["item"].str.starts_with("i0").all()
