import polars as pl
import pytest
from live_shop import DAY, LOG, START, events
from planted import lists_by_user
from polars.testing import assert_frame_equal

import borrow
from borrow.cli import main

EVERYTHING = {"k": 1_000, "exclude": "none"}
WITH_RETURNS = pl.concat(
    [
        LOG,
        events("u1", ["i1", "i7"], day=97),
        events("u1", ["i1", "i7", "i13"], "Return", day=98),
        events("u1", ["i7"], day=99),
        events("u1", ["i13"], "view", day=99),
        events("grump", ["i2"], "Return", day=98),
    ],
    how="diagonal",
)


def read(log=WITH_RETURNS, **conventions):
    return borrow.Dataset.from_log(log, "purchase", conventions=borrow.Conventions(**conventions))


def left_out(model, user, **asked):
    listed = model.recommend(user, **EVERYTHING, **asked)["item"]
    return set(model.data.ids.items.ids) - set(listed)


@pytest.mark.parametrize("name", ["auto", "ease", "touched", "popular"])
def test_a_returned_item_stays_out_until_it_is_bought_again(name, tmp_path):
    borrow.fit(read(), name, effort="quick").save(tmp_path / "model")
    model = borrow.load(tmp_path / "model")
    assert left_out(model, "u1") == {"i1", "i13"}
    assert left_out(model, "u2") == set()
    assert left_out(model, "grump") == {"i2"}
    assert set(model.recommend("grump")["source"]) == {"fallback"}
    assert model.unused_signals == ["view"] * (name == "popular")


@pytest.mark.parametrize("name", ["ease", "touched"])
def test_a_return_is_no_sign_of_interest(name):
    returns = LOG.filter(pl.col("user") != "u2", behaviour="view").with_columns(behaviour=pl.lit("refund"))
    plain, given = (borrow.fit(read(log), name) for log in (LOG, pl.concat([LOG, returns])))
    assert_frame_equal(given.recommend("u2"), plain.recommend("u2"))
    assert_frame_equal(given.similar("i1"), plain.similar("i1"))
    history = events("new", ["i1", "i7"], "refund")
    assert set(given.recommend(history=history)["source"]) == {"fallback"}


def test_histories_requests_and_updates_follow_the_same_rule():
    model = borrow.fit(read(), "touched")
    fresh = pl.concat([events("u1", ["i1"]), events("u1", ["i19"], "return")])
    assert left_out(model, "u1", history=fresh) == left_out(model.update(fresh), "u1") == {"i13", "i19"}
    rows = [{"item": "i1"}, {"item": "i19", "signal": "return", "weight": -1}]
    answer = model.requests.recommend("u1", borrow.Rules(**EVERYTHING), history=rows)
    assert set(model.data.ids.items.ids) - {entry["item"] for entry in answer["items"]} == {"i13", "i19"}


@pytest.mark.parametrize("name", ["auto", "touched"])
def test_a_model_fitted_without_dislikes_takes_them_later(name, tmp_path):
    model, fresh = borrow.fit(read(LOG), name, effort="quick"), events("u1", ["i1"], "dislike")
    assert left_out(model, "u1", history=fresh) == {"i1"}
    row = {"item": "i1", "signal": "dislike"}
    answer = model.requests.recommend("u1", borrow.Rules(allow=["i1", "i2"]), history=[row], explain=True)
    assert [entry["item"] for entry in answer["items"]] == ["i2"]
    for updated in (model.update(fresh), model.requests.update([row | {"user": "u1"}])):
        updated.save(tmp_path / "model")
        assert left_out(loaded := borrow.load(tmp_path / "model"), "u1") == {"i1"}
        assert left_out(loaded.update(events("u1", ["i1"], day=102)), "u1") == set()


def test_returns_with_negative_weights_also_cancel_their_purchases():
    def weighted(rows):
        return rows.with_columns(weight=pl.when(behaviour="Return").then(-1).otherwise(1))

    model = borrow.fit(read(weighted(WITH_RETURNS)), "repeat")
    assert len(model.data.signals.target) < len(read().signals.target)
    assert left_out(model, "u1") == {"i1", "i13"}
    updated = model.update(weighted(events("u1", ["i7"], "Return")))
    assert len(updated.data.signals.target) == len(model.data.signals.target) - 1
    assert left_out(updated, "u1") == {"i1", "i7", "i13"}


@pytest.mark.parametrize(("behaviour", "out"), [("Return", {"b", "c"}), ("dislike", {"a", "b", "c"})])
def test_without_times_more_purchases_than_returns_bring_an_item_back(behaviour, out):
    log = pl.concat(
        [events("ann", list("aabbd")), events("ann", list("abbc"), behaviour), events("bo", ["c"])]
    )
    model = borrow.fit(read(log.drop("timestamp")), "repeat")
    assert left_out(model, "ann") == out
    again = events("ann", ["b"]).drop("timestamp")
    expected = out - {"b"} if behaviour == "Return" else out
    assert left_out(model, "ann", history=again) == left_out(model.update(again), "ann") == expected


def test_a_split_in_time_knows_only_the_returns_before_it():
    assert left_out(borrow.fit(read().before(START + 99 * DAY), "repeat"), "u1") == {"i1", "i7", "i13"}


def test_a_table_of_its_own_is_negative_by_its_name():
    dislikes = borrow.Events(pl.DataFrame({"user": ["u1"], "item": ["i5"]}))
    assert left_out(
        borrow.fit(borrow.Dataset.from_log(LOG, "purchase", dislikes=dislikes), "ease"), "u1"
    ) == {"i5"}


def test_the_user_has_the_last_word(tmp_path):
    assert read(not_negative="return").signals.kinds["return"] == "events"
    with pytest.raises(borrow.DataError, match="did you mean 'view'"):
        read(negative=["veiw"])
    with pytest.raises(borrow.DataError, match="besides the target"):
        read(negative=["purchase"])
    WITH_RETURNS.with_columns(pl.col("behaviour").replace("Return", "Retoure")).write_csv(
        tmp_path / "log.csv"
    )
    line = f"fit {tmp_path}/log.csv --target purchase --negative retoure --model repeat -o {tmp_path}/model"
    with pytest.raises(SystemExit, match="0"):
        main(line.split())
    assert {"i1", "i13"}.isdisjoint(
        lists_by_user(borrow.load(tmp_path / "model").recommend(**EVERYTHING))["u1"]
    )


def test_without_times_a_return_with_a_negative_weight_counts_once(tmp_path):
    def untimed(*rows):
        return pl.concat(rows).drop("timestamp").with_columns(weight=pl.when(behaviour="return").then(-1))

    bought, returned = events("ann", list("aabd")), events("ann", list("ab"), "return")
    others = events("bo", list("abc"))
    borrow.fit(read(untimed(bought, returned, others)), "repeat").save(tmp_path / "model")
    model, earlier = borrow.load(tmp_path / "model"), borrow.fit(read(untimed(bought, others)), "repeat")
    assert left_out(model, "ann") == left_out(earlier.update(untimed(returned)), "ann") == {"b"}
    assert left_out(model.update(untimed(events("ann", ["b"]))), "ann") == set()
    assert left_out(model.update(untimed(events("ann", ["a"], "return"))), "ann") == {"a", "b"}
    assert left_out(model, "ann", history=events("ann", ["d"], "return").drop("timestamp")) == {"b", "d"}


@pytest.mark.parametrize(("option", "out"), [("negative", {"b"}), ("dislikes", {"a", "b"})])
def test_a_name_of_ones_own_is_a_return_unless_it_is_called_a_dislike(option, out):
    log = pl.concat([events("ann", list("aab")), events("ann", list("ab"), "zurück")]).drop("timestamp")
    assert left_out(borrow.fit(read(log, **{option: "zurück"}), "repeat"), "ann") == out


@pytest.mark.parametrize(("name", "conventions"), [("impression", {}), ("mailed", {"impressions": "mailed"})])
def test_what_was_passed_over_sinks_and_is_no_interest(name, conventions):
    plain = borrow.fit(read(LOG), "ease")
    ranking = plain.recommend("u1", 200, exclude="all")["item"].to_list()
    often, once, long_ago = ranking[:3]
    shown = [events("u1", [often] * 4 + [once], name, day=99), events("u1", [long_ago] * 9, name, day=5)]
    model = borrow.fit(read(pl.concat([LOG, *shown], how="diagonal"), **conventions), "ease")
    assert_frame_equal(model.recommend("u7"), plain.recommend("u7"))
    found = model.recommend("u1", 200, exclude="all")["item"].to_list()
    assert found == [*ranking[1:7], often, *ranking[7:]]
    clicked = model.recommend("u1", 3, history=events("u1", [often], "view"), exclude="target")
    assert often in clicked["item"]


def test_impressions_may_come_after_the_fit():
    model = borrow.fit(read(LOG), "popular")
    ranking = model.recommend("u1", 200)["item"].to_list()
    shown = pl.concat(events("u1", ranking[:70], "shown", day=day) for day in range(91, 100))
    assert model.recommend("u1", history=shown)["item"].to_list() == ranking[70:80]
    assert model.update(shown).recommend("u1")["item"].to_list() == ranking[70:80]
    mailed = read(pl.concat([events("u1", ["i2"]), events("u1", ["i1"], "mailed")]), impressions="mailed")
    with pytest.raises(borrow.DataError, match="only a fit"):
        model.update(mailed)
