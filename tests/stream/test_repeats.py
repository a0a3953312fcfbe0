import numpy as np
import pytest
from numpy import nan

from monitor.engine.packing import pack, unpack
from monitor.stream.repeats import REMEMBERED, Repeats
from tests.stream.drive import T0, at, readings, rows


def test_a_row_sent_again_counts_once_whatever_the_order_of_its_columns():
    repeats = Repeats()
    repeats.admit(rows([0, 1], [[1, 2], [3, 4]], "ab"), T0)
    again = repeats.admit(rows([0, 1, 2], [[2, nan, 1], [3, nan, 4], [2, nan, 1]], "bca"), T0)
    assert again.duplicate == 1
    assert again.batch.times.tolist() == at([1, 2]).tolist()


def test_equal_rows_in_one_batch_and_rows_without_times_are_kept():
    repeats = Repeats()
    assert len(repeats.admit(rows([0, 0], [1, 1]), T0).batch) == 2
    assert [len(repeats.admit(rows(None, [1]), T0).batch) for _ in range(2)] == [1, 1]


def test_readings_are_known_one_by_one_and_after_a_restore():
    repeats = Repeats()
    repeats.admit(readings((0, "a", 1), (0, "b", nan)), T0)
    resent = readings((0, "b", nan), (0, "c", 1), (0, "a", 1))
    again = unpack(pack(repeats.trimmed()), Repeats).admit(resent, T0)
    assert (again.duplicate, again.batch.index.tolist()) == (2, [1])


def test_a_batch_larger_than_the_memory_can_be_retried():
    repeats, batch = Repeats(), rows(range(3 * REMEMBERED), range(3 * REMEMBERED))
    repeats.admit(batch, T0)
    assert repeats.admit(batch, T0).duplicate == len(batch)


def _long_lived(size=500):
    repeats = Repeats()
    for seconds in np.arange(50_000).reshape(-1, size):
        repeats.admit(rows(seconds, seconds), T0)
    return repeats


@pytest.mark.parametrize("size", [500, 1000])
def test_forgotten_rows_are_refused_and_never_counted_twice(size):
    repeats, latest = _long_lived(size), range(50_000 - REMEMBERED, 50_000)
    assert repeats.admit(rows(latest, latest), T0).duplicate == REMEMBERED
    assert repeats.memory.shape[1] < 1.2 * REMEMBERED
    for batch, seconds in enumerate(np.arange(50_000).reshape(-1, 500)):
        again = repeats.admit(rows(seconds, seconds), int(at(batch)))
        assert again.duplicate + len(again.too_old) == 500


def test_a_clock_set_far_back_is_followed_after_a_minute():
    repeats = _long_lived()
    taken = [len(repeats.admit(rows([t], [0.5]), int(at(t))).batch) for t in range(100)]
    assert taken == [0] * 60 + [1] * 40


def test_what_was_admitted_before_a_restart_is_known_again():
    batches = [rows([i], [[i, 2]], names) for i, names in enumerate(["ab", "ab", "ac"])]
    batches += [rows(None, [[1, 2]], "ac")]
    batches += [readings((i, "a", i), (i, "b", 1)) for i in (4, 5)]
    repeats = Repeats()
    repeats.recall(batches)
    assert [repeats.admit(batch, T0).duplicate for batch in batches] == [1, 1, 1, 0, 2, 2]


def test_single_rows_are_known_at_once_and_across_a_checkpoint():
    repeats = Repeats()
    for second in range(100):
        assert repeats.admit(rows([second], [second]), T0).duplicate == 0
        if second % 41 == 40:
            assert repeats.admit(rows([second - 1], [second - 1]), T0).duplicate == 1
    for known in (unpack(pack(repeats.trimmed()), Repeats), repeats):
        assert known.admit(rows(range(101), range(101)), T0).duplicate == 100


def test_fingerprints_stay_those_that_are_stored():
    repeats = Repeats()
    repeats.admit(rows([0, 1], [[1.5, nan], [3, 4]], "ab"), T0)
    assert repeats.trimmed().memory[1].tolist() == [-2484317606198564788, -15107769491604262]
