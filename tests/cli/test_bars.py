from collections import defaultdict

import numpy as np
from planted import tastes

import borrow
from borrow._utils.execution import reports_to
from borrow.cli.bars import Clock


def test_the_clock_counts_down_at_the_pace_so_far():
    clock = Clock(0)
    clock.report(0, 10, now=5)
    assert clock.reading(8) == "0:00:03 so far"
    clock.report(2, 10, now=25)
    assert [clock.reading(now) for now in (25, 45, 125)] == ["0:01:20 left", "0:01:00 left", "0:02:00 so far"]


def test_another_count_or_a_step_without_one_starts_the_clock_again():
    clock = Clock(0)
    for done, total, now in [(0, 10, 0), (9, 10, 900), (1, 10, 1000), (2, 10, 1001)]:
        clock.report(done, total, now)
    assert clock.reading(1001) == "0:00:08 left"
    clock.report(0, 0, now=2000)
    assert clock.reading(2004) == "0:00:04 so far"


def test_a_fit_and_one_items_audience_are_each_one_rising_count(monkeypatch):
    monkeypatch.setattr("borrow.recommender.audiences._USERS_AT_ONCE", 50)
    of_fit, of_audience = [], []
    model = borrow.fit(tastes(8), effort="quick", progress=lambda _, *count: of_fit.append(count))
    model.audience("i3", progress=lambda _, *count: of_audience.append(count))
    for done, totals in (np.array(counts).T for counts in (of_fit, of_audience)):
        assert len(set(totals)) == 1
        assert len(set(done)) > 5
        assert (np.diff([*done, totals[0]]) >= 0).all()


def test_an_update_counts_its_retrievers():
    counts, model = [], borrow.fit(tastes(8), effort="quick")
    model.update(borrow.Events(tastes(1, seed=1)), progress=lambda _, *count: counts.append(count))
    assert counts == [(done, len(counts)) for done in range(1, len(counts) + 1)] != []


def test_reading_saving_and_loading_count_their_work(tmp_path):
    rows, counts = tastes(8), defaultdict(list)
    for number, part in enumerate(rows.iter_slices(len(rows) // 2 + 1)):
        part.write_csv(tmp_path / f"{number}.csv")
    with reports_to(lambda step, *count: counts[step].append(count)):
        borrow.fit(tmp_path, "popular", views=borrow.Events(rows)).save(tmp_path / "model")
        borrow.load(tmp_path / "model")
    assert list(counts) == ["Reading", "Reading columns", "Indexing", "Saving", "Loading", "Verifying"]
    for (start, total), *_, (last, _) in counts.values():
        assert start == 0 < last <= total
