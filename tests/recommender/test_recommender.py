import polars as pl
import pytest
from planted import shop_of, starred, tastes

import borrow

DAY = 86_400


@pytest.fixture(scope="module")
def numbered():
    rows = tastes(5).select(pl.all().str.slice(1).cast(pl.Int32))
    return borrow.fit(borrow.Dataset.from_log(rows))


@pytest.fixture(scope="module")
def regulars():
    bought = tastes(6)
    # Uneven, since the same number of copies of every row is read as a repeated export.
    return borrow.fit(shop_of(purchase=pl.concat([bought] * 3 + [bought[::2]])))


def test_ids_come_back_in_the_type_that_they_had(numbered):
    lists = numbered.recommend(["7"])
    assert lists.schema["user"] == lists.schema["item"] == pl.Int32
    assert lists.equals(numbered.recommend(7))
    assert set(lists["source"]) == {"personal"}


def test_an_integer_finds_the_text_that_spells_it():
    rows = tastes(5).select(pl.all().str.slice(1))
    model = borrow.fit(borrow.Dataset.from_log(rows), "ease")
    assert model.recommend([1]).equals(model.recommend(["1"]))


def test_007_is_not_7(numbered):
    assert numbered.recommend(["007", "7"], k=1).select("user", "source").rows() == [
        ("007", "fallback"),
        ("7", "personal"),
    ]


def test_users_come_once_each_in_the_order_asked(numbered):
    assert numbered.recommend([9, 2, 9, 5], k=1)["user"].to_list() == [9, 2, 5]


def test_no_users_give_an_empty_frame(numbered):
    assert numbered.recommend([]).schema == numbered.recommend([1]).schema
    assert numbered.recommend([]).is_empty()


def test_every_form_of_input_gives_the_same_scores(tmp_path):
    rows = tastes(5)
    rows.write_csv(tmp_path / "log.csv")
    rows.write_parquet(tmp_path / "log.parquet")
    rows.write_ndjson(tmp_path / "log.jsonl")
    expected = borrow.fit(borrow.Dataset.from_log(rows)).recommend()
    for source in (rows.reverse().to_pandas(), rows.to_arrow(), *tmp_path.iterdir()):
        assert borrow.fit(borrow.Dataset.from_log(source)).recommend().equals(expected)


def test_where_people_reorder_lists_hold_repeats_and_say_so(regulars):
    lists = regulars.recommend()
    owned = lists.join(tastes(6), on=["user", "item"], how="semi")
    assert regulars.exclude == "none"
    assert len(owned) == owned["is_repeat"].sum() == lists["is_repeat"].sum() > 0.4 * len(lists)
    assert "is_repeat" not in regulars.recommend(exclude="target").columns


@pytest.mark.parametrize("most", [0, 2])
def test_a_cap_on_repeats_keeps_the_best_ones_and_a_full_list(regulars, most):
    free, capped = regulars.recommend(), regulars.recommend(max_repeats=most)
    assert len(capped) == len(free)
    best = free.filter("is_repeat", pl.col("is_repeat").cum_sum().over("user") <= most)
    assert capped.filter("is_repeat").select("user", "item").equals(best.select("user", "item"))


def test_active_within_keeps_what_sold_lately():
    rows = pl.DataFrame(
        {"user": list("abc"), "item": ["old", "mid", "new"], "timestamp": [0, 80 * DAY, 100 * DAY]}
    )
    model = borrow.fit(borrow.Dataset.from_log(rows.with_columns(pl.col("timestamp") + 1_700_000_000)))
    assert set(model.recommend("a", exclude="none", active_within="30d")["item"]) == {"mid", "new"}


def test_titles_come_from_the_attributes():
    names = pl.DataFrame({"item": ["i1", "i2"], "Product Name": ["Teapot", "Mug"]})
    model = borrow.fit(
        borrow.Dataset(borrow.Events(tastes(3)), items=borrow.ItemAttributes(names)), "popular"
    )
    lists = model.recommend("nobody", allow=["i1", "i2", "i3"])
    assert dict(lists.select("item", "title").rows()) == {"i1": "Teapot", "i2": "Mug", "i3": None}


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"k": 0}, "k is 0"),
        ({"k": 2.5}, "whole number"),
        ({"exclude": "seen"}, "choose from 'target', 'all', 'none'"),
        ({"max_repeats": -1}, "0 or more"),
        ({"active_within": "soon"}, "like 12h, 30d"),
        ({"active_within": "3d"}, "needs timestamps"),
        ({"allow": ["sku-1"]}, "names no item"),
        ({"threads": 0}, "1 or more"),
    ],
)
def test_a_bad_rule_names_its_fix(numbered, rules, message):
    with pytest.raises(borrow.BorrowError, match=message):
        numbered.recommend(**rules)


def test_a_task_that_cannot_be_done_says_why(numbered):
    rated = borrow.Dataset.from_log(starred(tastes(5, loyalty=0.5)))
    with pytest.raises(borrow.SettingError, match="a target with ratings"):
        numbered.predict(tastes(1))
    with pytest.raises(borrow.SettingError, match="needs a target with ratings"):
        borrow.fit(numbered.data, "biases")
    with pytest.raises(borrow.SettingError, match="ease cannot rate"):
        borrow.fit(rated, "ease", task="rate")
    with pytest.raises(borrow.SettingError, match="again with the task 'both'"):
        borrow.fit(rated, task="rate").recommend()


@pytest.mark.parametrize("model", ["auto", "biases"])
@pytest.mark.parametrize("levels", [(-1, 1), (1, 5)])
def test_likes_are_predicted_as_probabilities_however_they_are_written(model, levels):
    rows = starred(tastes(10, loyalty=0.5))

    def predicted(dislike, like):
        coded = rows.with_columns(rating=pl.when(pl.col("rating") > 3).then(like).otherwise(dislike))
        return borrow.fit(borrow.Dataset.from_log(coded), model, task="rate").predict(rows)["prediction"]

    assert (predicted(*levels) - predicted(0, 1)).abs().max() < 0.01


def test_a_bare_source_named_items_is_their_attributes():
    data = borrow.Dataset.from_log(tastes(3), items=pl.DataFrame({"item": ["i1"], "title": ["Teapot"]}))
    assert data.signals.kinds == {"items": "attributes"}
