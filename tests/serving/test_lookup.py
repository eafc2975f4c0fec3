from live_shop import LOG, shop

from borrow.serving import lookup


def test_a_page_can_find_users_items_and_histories():
    engine = shop().engine
    assert lookup.describe(engine)["signals"]["books"] == "domains"
    assert lookup.find_items(engine, "thing12", 20)[0].keys() == {"item", "title"}
    assert len(lookup.find_items(engine, "thing12", 20)) == 7
    assert lookup.find_users(engine, "u2", 3)[0] == "u2"
    latest = LOG.filter(user="u1").sort("timestamp").row(-1, named=True)
    assert [(row["item"], row["signal"]) for row in lookup.history(engine, "u1", 1)] == [
        (latest["item"], latest["behaviour"])
    ]
