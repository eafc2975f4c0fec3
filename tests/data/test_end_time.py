import numpy as np
import pytest

from borrow._utils.durations import DAY
from borrow.data.end_time import end_of, last_regular_second, latest, rows_by_day

START = 20_000 * DAY
LOG = START + np.random.default_rng(0).integers(200 * DAY, size=60_000)
"""300 rows a day."""
END = int(LOG.max())


@pytest.mark.parametrize("days_ahead", [4, 30, 365, 20_000])
@pytest.mark.parametrize("count", [1, 8])
def test_a_handful_of_rows_does_not_move_the_end(days_ahead, count):
    assert end_of([LOG, np.full(count, END + days_ahead * DAY)]) == END


def test_nor_do_rows_scattered_over_years_or_a_shared_placeholder():
    scattered = END + np.random.default_rng(1).integers(3 * DAY, 3_000 * DAY, 200)
    assert end_of([LOG, scattered]) == END
    assert end_of([LOG, np.full(1_000, 4_102_358_400)]) == END


@pytest.mark.parametrize("pause", [0, 3, 60, 400])
def test_a_days_traffic_after_a_pause_moves_it(pause):
    traffic = END + pause * DAY + np.random.default_rng(1).integers(DAY, size=300)
    assert end_of([LOG, traffic]) == traffic.max()
    assert end_of([LOG, traffic, np.array([END + 900 * DAY])]) == traffic.max()


@pytest.mark.parametrize("grain", [3_600, DAY, 7 * DAY, 30 * DAY])
def test_coarse_times_end_with_their_last_period(grain):
    coarse = LOG // grain * grain
    assert end_of([coarse]) == end_of([coarse, np.array([END + 90 * DAY])]) == coarse.max()


def test_a_log_with_a_row_every_few_days_ends_with_its_last():
    thin = START + np.random.default_rng(0).integers(2_000 * DAY, size=400)
    assert end_of([thin]) == thin.max()


def test_shards_agree_with_one_machine():
    parts = [LOG[:100], np.append(LOG[100:], END + 40 * DAY)]
    assert latest(parts, last_regular_second(rows_by_day(parts[:1]) + rows_by_day(parts[1:]))) == END
