import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from monitor.stream.align import Aligner
from monitor.stream.durations import SECOND
from monitor.stream.log import Data, Tick
from monitor.stream.reference import align
from tests.stream import naive
from tests.stream.drive import T0, aligned, at, readings, rows, seconds_of


def singly(triples):
    return [readings(triple) for triple in triples]


def ramp(seconds):
    return [(t, "a", t) for t in seconds]


def test_values_reported_on_change_are_held():
    block, _, _ = aligned([readings((0, "a", 4.2), (60, "a", 4.4), (0, "b", 1))])
    assert seconds_of(block) == [0, 60]
    assert block.values.tolist() == [[4.2, 1], [4.4, 1]]
    assert block.held.tolist() == [[False, False], [False, True]]


def test_a_bad_reading_is_missing_and_not_held():
    feed = readings((0, "a", 1), (0, "b", 5), (1, "a", 2), (1, "b", nan), (2, "a", 3))
    block, _, _ = aligned([feed], "1s")
    assert_array_equal(block.values, [[1, 5], [2, nan], [3, nan]])
    assert not block.held.any()


@pytest.mark.parametrize(("aggregate", "expected"), [("last", [9, 19]), ("mean", [4.5, 14.5])])
def test_an_interval_puts_wide_rows_on_the_grid(aggregate, expected):
    result = align([rows(range(20), range(20))], "10s", aggregate)
    assert (seconds_of(result), result.values.ravel().tolist()) == ([0, 10], expected)


def test_the_interval_is_the_typical_channels_despite_jitter():
    rng = np.random.default_rng(0)
    paces = {"fast": 1, "a": 5, "b": 5, "slow": 60}
    feed = [(t + rng.normal(0, 0.05), c, t) for c, p in paces.items() for t in range(0, 600, p)]
    block, _, _ = aligned(singly(sorted(feed)))
    assert seconds_of(block) == list(range(0, 600, 5))
    assert block.onto(("a",)).values.ravel().tolist() == list(range(0, 600, 5))


@pytest.mark.parametrize("aggregate", ["last", "mean"])
@pytest.mark.parametrize("seed", range(10))
def test_it_agrees_with_its_naive_twin(seed, aggregate):
    rng = np.random.default_rng(seed)
    seconds = np.cumsum(rng.integers(0, 5, 300)) - rng.choice([0, 3, 14], 300, p=[0.8, 0.1, 0.1])
    values = np.where(rng.random(300) < 0.1, nan, rng.normal(size=300))
    feed = list(zip(seconds.tolist(), rng.choice(list("abc"), 300).tolist(), values, strict=True))
    block, counters, _ = aligned(singly(feed), "4s", "5s", aggregate)
    table = naive.grid(feed, 4, 5, aggregate == "mean")
    cells = [[row.get(name, (nan, False)) for name in block.channels] for row in table.values()]
    assert seconds_of(block) == [4 * slot for slot in table]
    assert_allclose(block.values, np.array(cells)[..., 0])
    assert_array_equal(block.held, np.array(cells)[..., 1])
    assert counters.late > 0


def test_late_repeated_and_out_of_order_readings_are_counted():
    feed = [*ramp([0, 1, 3, 2]), (3, "a", 33), *ramp([4, 5, 6, 7]), (1, "a", -1), *ramp([8])]
    block, counters, _ = aligned(singly(feed), "1s", "2s")
    assert block.values.ravel().tolist() == [0, 1, 2, 33, 4, 5, 6, 7, 8]
    assert (counters.out_of_order, counters.repeated, counters.late) == (1, 1, 1)


def test_a_channel_that_is_always_late_is_still_seen():
    feed = [triple for t in range(100, 140) for triple in [(t, "a", t), (t - 60, "b", t)]]
    block, counters, _ = aligned(singly(feed), "1s", "0s")
    assert block.values.tolist() == [[t, t] for t in range(100, 140)]
    assert (counters.late, counters.wild_time) == (40, 0)


@pytest.mark.parametrize("wild", [100, 10**9, -(10**8)])
@pytest.mark.parametrize("place", [0, 1, 20])
def test_one_wild_time_neither_stalls_nor_floods(wild, place):
    feed = ramp(range(40))
    feed.insert(place, (wild, "b", 7))
    block, _, _ = aligned(singly(feed), "1s")
    own = block.onto(("a",))
    assert len(block) <= 45  # A late reading goes to the oldest open slot, five seconds back.
    assert seconds_of(own[-40:]) == own.values[-40:].ravel().tolist() == list(range(40))


def test_a_short_gap_is_held_and_an_outage_is_a_break():
    block, _, _ = aligned([readings(*ramp([*range(10), 13, 14, 500, 501]))], "1s")
    assert seconds_of(block) == [*range(15), 500, 501]
    assert block.values[9:14].ravel().tolist() == [9, 9, 9, 9, 13]
    assert np.flatnonzero(block.breaks).tolist() == [15]


def test_long_gaps_that_are_the_feeds_habit_are_no_outages():
    block, _, _ = aligned([readings(*ramp(range(0, 3000, 100)))], "1s")
    assert (len(block), block.breaks.any()) == (2901, False)


@pytest.mark.parametrize("back", [3600, 0])
def test_a_clock_that_goes_back_or_stops_does_not_stall_it(back):
    clock = [t if t < 100 else t - back if back else 99 for t in range(400)]
    feed = [Data(readings((c, "a", t)), int(at(t))) for t, c in enumerate(clock)]
    block, _, _ = aligned(feed, "1s")
    assert block.values[-1, 0] == 399
    assert block.breaks.any()
    assert len(block) > (300 if back else 102)


def test_a_tick_closes_the_last_slot_but_invents_no_rows():
    aligner = Aligner.new("1s", "2s", "last")
    assert seconds_of(aligner.add(Data(readings(*ramp(range(5))), T0), [])[0]) == [0, 1]
    assert not aligner.tick(Tick(T0 + 3 * SECOND))
    assert seconds_of(aligner.tick(Tick(T0 + 5 * SECOND))[0]) == [2, 3, 4]
    assert not aligner.tick(Tick(T0 + 500 * SECOND))


@pytest.mark.parametrize("seed", range(5))
def test_readings_within_lateness_give_the_same_rows_live_and_from_a_file(seed):
    rng = np.random.default_rng(seed)
    seconds = [*range(0, 300, 2), *range(900, 1200, 2)]
    feed = [
        (t + rng.random(), c, rng.normal()) for t in seconds for c in "abc" if rng.random() < 0.9
    ]
    log = [(t + rng.uniform(0, 4.9), readings((t, *rest))) for t, *rest in feed]
    log = sorted(log + [(t, None) for t in range(1300)], key=lambda entry: entry[0])
    live, counters, _ = aligned([Data(b, int(at(t))) if b else Tick(int(at(t))) for t, b in log])
    recorded = aligned([readings(*feed)])[0].onto(live.channels)
    for field in ("times", "values", "held", "breaks"):
        assert_array_equal(getattr(live, field), getattr(recorded, field))
    assert counters.late == 0 < counters.out_of_order


def test_one_batch_fills_only_so_many_values(monkeypatch):
    monkeypatch.setattr("monitor.stream.slots.MOST_CELLS_FILLED", 10_000)
    block, _, _ = aligned([readings(*ramp(range(0, 10**6, 1000)))], "1s")
    assert len(block) < 15_000
    assert np.count_nonzero(~block.held) == 1000


def test_lateness_grows_to_cover_gateways_that_send_in_turn():
    feed = [
        readings(*[(t, name, t) for t in range(start, start + 30)])
        for start in range(0, 600, 30)
        for name in "ab"
    ]
    block, _, _ = aligned(feed, "1s")
    assert block.values[90:].tolist() == [[t, t] for t in range(90, 600)]
