import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from live_shop import DAY, ITEMS, LOG, START, shop
from planted import lists_by_user, tastes
from polars.testing import assert_frame_equal

import borrow
from borrow.cli import main

USERS = ["u1", "u2", "u3", "stranger"]


def test_a_filter_on_attributes_is_an_allow_list():
    meeting = ITEMS.filter(pl.col("stock") > 2, pl.col("shelf").is_in(["s1", "s2"]))
    lists = shop().recommend(USERS, 100, item_where="Stock > 2 and shelf in ('s1', 's2')")
    assert_frame_equal(lists, shop().recommend(USERS, 100, allow=meeting))
    assert shop().recommend(USERS, item_where="stock > 99").is_empty()


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("stok > 0", "no attribute 'stok'; did you mean 'stock'"),
        ("stock +", "cannot be applied"),
        ("stock", "not true or false"),
        ("stock IN (SELECT 1 FROM read_csv('items.csv'))", "more than columns"),
        ("repeat(title, 9) = 'x'", "more than columns"),
        ("stock" + " BETWEEN 1 AND 2" * 6, "too many steps"),
        ("stock" + "+1" * 41 + " > 0", "too many steps"),
        ('stock IN ("stock", 1)', "list of values"),
        ("CASE stock WHEN 1 THEN true END", "more than columns"),
        ("stock > 0 " + "AND stock > 0 " * 200, "at most 2,000"),
    ],
)
def test_a_bad_filter_names_its_fix(condition, message):
    with pytest.raises(borrow.SettingError, match=message):
        shop().recommend("u1", item_where=condition)


@pytest.mark.parametrize(
    ("caps", "length"), [({"shelf": 2}, 12), ({"shelf": 1, "stock": 1}, 5), ({"title": 1}, 100)]
)
def test_caps_hold_lists_are_as_full_as_they_allow_and_a_short_list_starts_a_long_one(caps, length):
    lists = shop().recommend(USERS, 100, max_per=caps, exclude="none", max_repeats=1)
    described = lists.drop("title").join(ITEMS, on="item")
    assert lists.group_by("user").len()["len"].to_list() == [length] * 4
    assert all(described.group_by("user", column).len()["len"].max() == most for column, most in caps.items())
    assert lists.group_by("user").agg(pl.sum("is_repeat"))["is_repeat"].max() <= 1
    assert lists.select(pl.col("score").diff().over("user").max()).item() <= 0
    short = shop().recommend(USERS, 3, max_per=caps, exclude="none", max_repeats=1)
    assert_frame_equal(short, lists.filter(pl.col("rank") <= 3))


def test_a_cap_counts_every_entry_of_a_list_and_spares_items_without_a_value():
    rows = pl.DataFrame({"item": list("aaaaabbbbcccdde")}).with_row_index("user")
    genres = pl.DataFrame({"item": list("abc"), "genres": ["jazz|rock", "rock|pop", "pop"]})
    model = borrow.fit(borrow.Dataset.from_log(rows, items=borrow.ItemAttributes(genres)), "popular")
    assert model.recommend(anonymous=True, max_per={"genres": 1})["item"].to_list() == list("acde")
    assert model.recommend(anonymous=True, item_where="'rock' = ANY(genres)")["item"].to_list() == list("ab")


def test_candidates_are_all_ranked_even_those_that_the_user_has():
    had = LOG.filter(user="u1", behaviour="purchase")["item"][0]
    candidates = {had, *(f"i{number}" for number in range(24))}
    ranked = shop().recommend("u1", candidates=candidates)
    assert set(ranked["item"]) == candidates
    assert {"i1", "i7", "i13", "i19"} <= set(ranked["item"][:5])
    assert had not in shop().recommend("u1", candidates=candidates, exclude="target")["item"]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"max_per": {"shelf": 0}}, "1 or more"),
        ({"max_per": {"aisle": 1}}, "no attribute 'aisle'"),
        ({"max_repeat": 1}, "did you mean 'max_repeats'"),
        ({"candidates": pl.DataFrame({"item": ["sku"]})}, "names no item"),
        ({"anonymous": True}, "nobody in particular"),
    ],
)
def test_a_bad_rule_names_its_fix(rules, message):
    with pytest.raises(borrow.BorrowError, match=message):
        shop().recommend("u1", **rules)


def test_wide_gives_one_row_a_user_even_where_a_list_is_short():
    allow = LOG.filter(user="u1", behaviour="purchase")["item"][:3]
    long = shop().recommend(USERS, 3, allow=allow, explain=True)
    wide = shop().recommend(USERS, 3, allow=allow, explain=True, wide=True)
    assert wide.columns[:6] == ["user", "source", "item_1", "title_1", "reason_1", "item_2"]
    listed = wide.select("user", pl.concat_list("^item_.*$").list.drop_nulls())
    assert dict(listed.rows()) == lists_by_user(long) | {"u1": []}


@pytest.mark.parametrize(("fashion_lasts", "windows"), [(2, {1, 3}), (10_000, {30, 90, 365, None})])
def test_the_anonymous_list_looks_back_as_far_as_proves_useful(fashion_lasts, windows):
    random = np.random.default_rng(0)
    day = random.random(6_000) * 100
    item = 20 * (day // fashion_lasts).astype(int) + random.geometric(0.05, len(day))
    rows = pl.DataFrame({"item": item, "timestamp": (START + day * DAY).astype(int)}).with_row_index("user")
    model = borrow.fit(borrow.Dataset.from_log(rows), "popular")
    assert model.recent_days in windows
    assert model.recommend(anonymous=True).columns == ["item", "rank", "score", "source"]


def test_without_timestamps_the_anonymous_list_is_the_best_sellers():
    model = borrow.fit(borrow.Dataset.from_log(tastes(4)), "popular")
    assert_frame_equal(model.recommend(anonymous=True), model.recommend("stranger").drop("user"))


PER_USER = pl.DataFrame(
    {"user": ["u1", "u1", "u2", "stranger", None], "item": ["i1", "i7", "i2", "i3", "i4"]}
)


@pytest.mark.parametrize("caps", [None, {"title": 1}])
@pytest.mark.parametrize("rule", ["allow", "candidates", "deny"])
def test_a_table_with_a_user_column_holds_each_users_own_items(rule, caps):
    users = [f"u{number}" for number in range(40, 0, -1)] + ["stranger", "other stranger"]
    lists = shop().recommend(users, 6, exclude="none", max_per=caps, **{rule: PER_USER})
    for user in ["u1", "u2", "u3", "stranger", "other stranger"]:
        own = ["i4", *PER_USER.filter(user=user)["item"]]
        alone = shop().recommend(user, 6, exclude="none", max_per=caps, **{rule: own})
        assert_frame_equal(lists.filter(user=user), alone)


def test_a_list_for_nobody_takes_only_the_rows_without_a_user():
    assert_frame_equal(shop().similar("i13", deny=PER_USER), shop().similar("i13", deny=["i4"]))
    with pytest.raises(borrow.SettingError, match="per user"):
        shop().recommend(anonymous=True, allow=PER_USER)


def test_the_command_reads_a_user_column_unless_told_not_to(tmp_path):
    shop().save(tmp_path / "model")
    PER_USER.write_csv(tmp_path / "own.csv")
    line = f"recommend {tmp_path}/model --user u2 --candidates {tmp_path}/own.csv -o {tmp_path}/lists.csv"
    for more, expected in [("", {"i2", "i4"}), (" --column user=", set(PER_USER["item"]))]:
        with pytest.raises(SystemExit, match="0"):
            main((line + more).split())
        assert set(pl.read_csv(tmp_path / "lists.csv")["item"]) == expected


def test_an_unknown_user_gets_the_anonymous_list():
    assert_frame_equal(shop().recommend(anonymous=True), shop().recommend("stranger").drop("user"))
    trending = borrow.fit(shop().data, "trending").recommend("stranger")
    assert_frame_equal(trending, shop().recommend("stranger"))


NEW_RULE = """
from borrow.rules.base import Effect, rule
from borrow.rules.values import Count

@rule(Count(least=1), "Only items with this much stock.", needs_catalogue=True)
def least_stock(least, catalogue):
    return Effect(mask=catalogue.meeting(f"stock >= {least}"))
"""
USES_NEW_RULE = """
import sys
from borrow.cli.app import run
run(["recommend", "--help"])
assert "numpy" not in sys.modules
run(["recommend", "model", "--anonymous", "--least-stock", "4", "-o", "lists.csv"])
from borrow.serving.schemas.requests import UserQuery
assert UserQuery(least_stock=4).rules().least_stock == 4
assert UserQuery.model_json_schema()["properties"]["least_stock"]["anyOf"][0]["minimum"] == 1
"""


def test_a_new_rule_is_one_file(tmp_path):
    package = Path(borrow.__file__).parent
    shutil.copytree(package / "rules", tmp_path / "extended/rules")
    (tmp_path / "extended/rules/stock.py").write_text(NEW_RULE)
    shop().save(tmp_path / "model")
    program = "import borrow; borrow.__path__.insert(0, 'extended')" + USES_NEW_RULE
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert "Only items with this much stock." in done.stdout
    assert done.returncode == 0, done.stderr
    expected = shop().recommend(anonymous=True, item_where="stock >= 4")["item"]
    assert pl.read_csv(tmp_path / "lists.csv")["item"].equals(expected)
