import numpy as np
import polars as pl
import pytest

import borrow
from borrow.data.splits import Split
from borrow.evaluation.protocols import replay


def walks(users=400, steps=8, items=60):
    """Each user's next item is the one numbered after their last."""
    user, position = np.divmod(np.arange(users * steps), steps)
    start = np.random.default_rng(0).integers(items, size=users)
    return pl.DataFrame({"user": user, "item": (start[user] + position) % items, "position": position})


DATA = borrow.Dataset.from_log(walks())


def test_next_item_trains_on_neither_of_the_last_two_steps():
    fold, position = replay("next-item", Split(), DATA.signals, 0), DATA.signals.target.position
    assert set(position[fold.test]) == {7}
    assert set(position[fold.given[DATA.signals.target_name]]) == {6}
    assert fold.training_data(DATA).signals.target.position.max() == 5


def test_a_held_out_session_is_not_trained_on():
    fold = replay("session", Split(), DATA.signals, 0)
    assert len(fold.training_data(DATA).signals.target) == 8 * (400 - fold.test.sum()) < 8 * 350


@pytest.mark.parametrize("protocol", ["next-item", "session"])
def test_the_audit_finds_what_order_is_worth(protocol):
    result = borrow.evaluate(DATA, protocol=protocol, effort="quick", k=1)
    assert result.models["hit_rate"][0] > 0.9
    assert result.result["audit"]["order"]["verdict"] == "helps"
    assert any(finding.startswith("The order of events helps") for finding in result.findings)


def test_a_protocol_needs_an_order_and_takes_no_split():
    with pytest.raises(borrow.DataError, match="needs timestamps or positions"):
        borrow.evaluate(borrow.Dataset.from_log(walks().drop("position")), protocol="session")
    with pytest.raises(borrow.SettingError, match="makes its own split"):
        borrow.evaluate(DATA, protocol="next-item", split="random")
