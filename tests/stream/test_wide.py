import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from monitor.stream.align import Aligner
from monitor.stream.durations import SECOND
from monitor.stream.log import Data, Tick
from monitor.stream.rows import Rows
from tests.stream.drive import T0, aligned, at, rows, seconds_of


def test_rows_faster_than_their_clock_all_pass_in_order():
    block, _, _ = aligned([rows([0, 0, 0, 1], [1, 2, 2, 3])])
    assert seconds_of(block) == [0, 0, 0, 1]
    assert block.values.ravel().tolist() == [1, 2, 2, 3]


def test_parts_of_a_row_merge_across_messages():
    parts = [rows([t], [10 * t + i], [name]) for t in range(3) for i, name in enumerate("abc")]
    block, _, _ = aligned(parts)
    assert block.values.tolist() == [[0, 1, 2], [10, 11, 12], [20, 21, 22]]


def test_a_part_that_would_overwrite_starts_a_new_row():
    block, _, _ = aligned([rows([0, 0, 0], [[1, nan], [nan, 2], [3, nan]], "ab")])
    assert_array_equal(block.values, [[1, 2], [3, nan]])


def test_a_complete_row_leaves_at_once_and_a_partial_one_at_a_tick():
    aligner = Aligner.new(None, None, "last")
    assert len(aligner.add(Data(rows([0, 1], [[1, 2], [3, 4]], "ab"), T0), [])[0]) == 2
    assert not aligner.add(Data(rows([2], [5]), T0), [])[0]
    assert not aligner.tick(Tick(T0 + SECOND // 2))
    assert_array_equal(aligner.tick(Tick(T0 + 2 * SECOND))[0].values, [[5, nan]])


def test_rows_out_of_order_are_kept_and_counted():
    block, counters, _ = aligned([rows([0, 2, 1, 3], [0, 2, 1, 3])])
    assert (seconds_of(block), counters.out_of_order) == ([0, 2, 1, 3], 1)


def test_lateness_sorts_them():
    order = np.argsort(np.arange(200) + np.random.default_rng(0).uniform(0, 5, 200))
    block, _, _ = aligned([rows([t], [t]) for t in order], lateness="5s")
    assert block.values.ravel().tolist() == list(range(200))


def test_a_wild_time_is_mended_but_an_outage_is_believed():
    seconds = [0, 1, 10**8, 3, 90_000, 90_001]
    block, counters, _ = aligned([rows([t], [i]) for i, t in enumerate(seconds)])
    assert seconds_of(block) == [0, 1, 1, 3, 90_000, 90_001]
    assert (counters.wild_time, block.values.ravel().tolist()) == (1, list(range(6)))


def test_a_clock_never_set_gives_arrival_times_and_one_warning():
    unset = [Rows(("a",), np.array([[t]]), np.array([(250 + t) * SECOND])) for t in range(4)]
    block, counters, notices = aligned([Data(row, int(at(10 * i))) for i, row in enumerate(unset)])
    assert (seconds_of(block), counters.unset_clock, len(notices)) == ([0, 10, 20, 30], 4, 1)
    assert "1970-01-01T00:04:10Z" in notices[0]
    assert aligned([Data(unset[0], T0, recorded=True)])[0].times.tolist() == [250 * SECOND]


def test_rows_without_times_get_their_arrival_unless_recorded():
    assert aligned([Data(rows(None, [1, 2]), T0)])[0].times.tolist() == [T0, T0]
    assert aligned([Data(rows(None, [1, 2]), T0, recorded=True)])[0].times is None


@pytest.mark.parametrize("lateness", [None, "3s"])
@pytest.mark.parametrize("seed", range(20))
def test_the_size_of_batches_makes_no_difference(seed, lateness):
    rng = np.random.default_rng(seed)
    seconds = np.cumsum(rng.choice([0, 1, -2, 9000], 300, p=[0.45, 0.5, 0.04, 0.01]))
    seconds[rng.integers(5, 300, 3)] += 10**7
    values = np.where(rng.random((300, 3)) < 0.55, nan, rng.normal(size=(300, 3)))
    whole, counted, _ = aligned([rows(seconds, values, "abc")], lateness=lateness)
    singly = [rows([t], v, "abc") for t, v in zip(seconds, values, strict=True)]
    block, counters, _ = aligned(singly, lateness=lateness)
    assert_array_equal(block.values, whole.values)
    assert_array_equal(block.times, whole.times)
    assert counters == counted
    assert np.isfinite(block.values).sum() == np.isfinite(values).sum()
