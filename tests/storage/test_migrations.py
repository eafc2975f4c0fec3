from formats.make import FOLDER

import borrow
from borrow.storage.migrations import migrated_outline


def test_format_1_gets_the_encoders_that_format_2_stored():
    old, new = (borrow.load(FOLDER / name / "auto.borrow").model.state.rating.side_features for name in "12")
    assert [(each.name, each.n_columns) for each in old.items.attributes] == [
        (each.name, each.n_columns) for each in new.items.attributes
    ]


def test_a_signal_that_is_named_like_a_renamed_field_keeps_its_name():
    outline = {"likelihoods": {"floor": 1, "doubt": 2}, "users": {"vectors": "0", "doubt": "1"}}
    assert migrated_outline("state", outline, {}, 2) == outline | {
        "users": {"vectors": "0", "uncertainty": "1"}
    }
