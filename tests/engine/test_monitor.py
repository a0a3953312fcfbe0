"""The contract of `Monitor`: batching, causality, storage, frames and bad input."""

import copy
import doctest
import gc
import io
import pickle
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

import monitor
from monitor.engine import monitor as module
from monitor.engine.settings import DETECTORS
from tests.engine.drive import FLOW, LEAD, LEARN, VOLTAGE, fired, fitted, outline
from tests.plants import CHANNELS, pump

EVERYTHING = {"detectors": DETECTORS, "min_change": {"inlet": 0.3}}


def eventful(x):
    x = x.copy()
    x[LEAD : LEAD + 150, FLOW] += 1.5
    x[600:700, VOLTAGE] = x[600, VOLTAGE]
    x[np.random.default_rng(0).random(x.shape) < 0.01] = np.nan
    return x


def test_the_example_in_the_docstring():
    assert doctest.testmod(module) == (0, 6)


@pytest.mark.parametrize("settings", [{}, EVERYTHING])
@pytest.mark.parametrize("largest", [1, 7, 300])
def test_any_batching_gives_the_same_results(settings, largest):
    m, x = fitted(**settings)
    x, breaks, other = eventful(x), np.arange(len(x)) == 800, pickle.loads(pickle.dumps(m))
    whole = m.process(x, breaks=breaks)
    cuts = np.random.default_rng(1).integers(0, largest + 1, 3 * len(x)).cumsum()
    cuts = cuts[cuts < len(x)]
    batches = zip(np.split(x, cuts), np.split(breaks, cuts), strict=True)
    parts = [other.process(rows, breaks=marks) for rows, marks in batches]
    assert {e.kind for e in whole.events} == {"anomaly", "sensor"}
    assert outline(e for part in parts for e in part.events) == outline(whole.events)
    np.testing.assert_allclose(np.concatenate([p.score for p in parts]), whole.score, atol=1e-6)
    np.testing.assert_array_equal(np.concatenate([p.alarm for p in parts]), whole.alarm)
    subspace = np.concatenate([p.windows.subspace for p in parts])
    np.testing.assert_allclose(subspace, whole.windows.subspace, atol=1e-6)


def test_later_rows_change_no_earlier_verdict():
    (m, x), (other, _) = fitted(), fitted()
    changed = np.vstack([x[:500], x[500:] * 3])
    before, after = m.process(x), other.process(changed)
    np.testing.assert_allclose(after.score[:500], before.score[:500], atol=1e-9)
    assert after.alarm[505:].all()
    assert not after.alarm[:500].any()


@pytest.mark.parametrize("habit", ["plain", "rounded", "odd", "counter"])
def test_order_and_units_of_the_channels_change_nothing(habit):
    x, rng = pump(LEARN + 1000, habit=habit), np.random.default_rng(0)
    x[LEARN + LEAD :, 2] += 0.3
    order, scale = rng.permutation(8), 10.0 ** rng.uniform(-6, 6, 8)
    other = ((x + rng.uniform(-300, 300, 8)) * scale)[:, order]
    plain = monitor.Monitor().fit(x[:LEARN], CHANNELS).process(x[LEARN:])
    moved = monitor.Monitor().fit(other[:LEARN], np.array(CHANNELS)[order]).process(other[LEARN:])
    np.testing.assert_allclose(moved.score, plain.score, rtol=2e-3)
    np.testing.assert_array_equal(moved.alarm, plain.alarm)
    assert fired(moved)[0].channels[0] == fired(plain)[0].channels[0] == "pressure"


@pytest.mark.parametrize("settings", [{}, EVERYTHING])
def test_a_restored_state_carries_on_mid_incident(settings):
    m, x = fitted(**settings)
    x, stored = eventful(x), io.BytesIO()
    assert m.process(x[:350]).alarm[-1]
    np.savez(stored, **m.state())
    stored.seek(0)
    restored = monitor.Monitor.from_state(np.load(stored, allow_pickle=False))
    one, two = m.process(x[350:]), restored.process(x[350:])
    np.testing.assert_array_equal(one.score, two.score)
    assert one.events == two.events


@pytest.mark.parametrize("settings", [{}, EVERYTHING])
def test_peek_gives_the_next_score_and_changes_nothing(settings):
    (m, x), (other, _) = fitted(**settings), fitted(**settings)
    x, peeked, scores = eventful(x)[150:700], [], []
    for row in x:
        m.peek(row * 2)
        peeked.append(m.peek(row))
        scores.append(m.process(row).score[0])
    whole = other.process(x)
    np.testing.assert_allclose(scores, whole.score, atol=1e-6)
    np.testing.assert_array_equal(peeked, scores)


@pytest.mark.parametrize("settings", [{}, EVERYTHING, {"window": 32, "stride": 16}])
def test_a_peek_at_a_row_that_never_comes_leaves_no_trace(settings):
    (m, x), (other, _) = fitted(**settings), fitted(**settings)
    x, rng = eventful(x)[200:650], np.random.default_rng(0)
    for row in x[:, None]:
        marks = {"held": rng.random(row.shape) < 0.5, "breaks": rng.random(1) < 0.005}
        marks = marks if rng.random() < 0.5 else {}
        m.peek(row if marks else row * 2)
        if rng.random() < 0.3:
            assert repr(m.status()) == repr(other.status())
        one, two = m.process(row, **marks), other.process(row, **marks)
        np.testing.assert_array_equal(one.score, two.score)
        assert one.events == two.events
    m.peek(x[0])
    np.testing.assert_equal(m.state(), other.state())


def test_a_copy_shares_nothing_and_outlives_its_original():
    (m, x), (other, _) = fitted(), fitted()
    m.process(x[:200])
    copied = copy.deepcopy(m)
    m.process(x[200:] * 3)
    del m
    litter = [np.full(size, np.nan) for size in range(1, 20_000, 50)]
    np.testing.assert_allclose(copied.process(x[200:]).score, other.process(x).score[200:])
    assert all(np.isnan(array).all() for array in litter)


def test_any_layout_or_type_of_array_gives_the_same_scores():
    (m, x), marks = fitted(), np.zeros((2, 400, 16), int)
    x, marks[0, 100, 0] = x[:200].astype(np.float32), 1
    wanted = m.process(x.astype(float), breaks=np.arange(200) == 50).score
    unaligned = np.ndarray(x.shape, float, bytearray(x.size * 8 + 1), 1)
    unaligned[:] = x
    for rows in x, np.asfortranarray(x, float), x.repeat(2, 1)[:, ::2], x.astype(">f8"), unaligned:
        result = fitted()[0].process(rows, held=marks[1, ::2, ::2], breaks=marks[0, ::2, 0])
        np.testing.assert_array_equal(result.score, wanted)


@pytest.mark.parametrize(("settings", "pumps"), [({}, 1), (EVERYTHING, 1), ({}, 17)])
def test_no_memory_is_left_behind_by_rows_peeks_or_alerts(settings, pumps):
    x = np.hstack([pump(1400, seed) for seed in range(pumps)])
    names = [*CHANNELS, *range(len(CHANNELS), x.shape[1])]
    m, x = monitor.Monitor(**settings).fit(x[:700], names), eventful(x[700:])

    def held_after(rounds):
        for _ in range(rounds):
            assert m.process(x, breaks=np.arange(len(x)) == 0).events
            for row in x[:100]:
                m.peek(row)
                m.process(row)
        gc.collect()
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        return tracemalloc.get_traced_memory()[0]

    held_after(1)
    tracemalloc.start()
    try:
        before = held_after(2)
        assert held_after(4) - before < 5_000
    finally:
        tracemalloc.stop()


def test_the_state_does_not_grow_with_the_stream_or_the_reference():
    def size(m):
        return sum(array.nbytes for array in m.state().values())

    (m, _), x = fitted(), pump(150_000)
    m.process(x[LEARN : LEARN + 2000])
    before = size(m)
    m.process(x[LEARN + 2000 : 40_000])
    assert size(m) == pytest.approx(before, rel=0.01)
    assert size(monitor.Monitor().fit(x)) == pytest.approx(before, rel=0.05)


def test_windows_count_from_the_first_row_and_restart_at_a_break():
    m, x = fitted(window=50, stride=20, detectors=["subspace", "hsic"])
    result = m.process(x[:200], breaks=np.arange(200) == 100)
    assert result.windows.row.tolist() == [49, 69, 89, 149, 169, 189]
    assert ((result.windows.subspace > 0) & (result.windows.subspace < 1)).all()
    assert np.flatnonzero(np.isnan(result.score)).tolist() == [*range(49), *range(100, 149)]
    assert m.process(x[200:230]).windows.row.tolist() == [209, 229]


def test_a_row_with_no_reading_has_no_score():
    m, x = fitted(detectors=["level", "relation"])
    x[5], x[6] = np.nan, np.inf
    assert np.flatnonzero(np.isnan(m.process(x).score)).tolist() == [5, 6]


@pytest.mark.parametrize("wild", [1e30, -1e308, 5e-324])
def test_a_wild_value_leaves_no_trace(wild):
    (m, x), (clean, healthy) = fitted(), fitted()
    x[100, FLOW] = wild
    result = m.process(x)
    assert np.isfinite(result.score).all()
    assert np.isfinite(result.windows.subspace).all()
    assert not result.alarm[130:].any()
    np.testing.assert_allclose(result.score[-100:], clean.process(healthy).score[-100:], atol=0.02)


def test_frames_are_matched_by_name_and_answered_on_their_own_times():
    (m, rows), x = fitted(), pump(LEARN + 1000)
    times = pd.date_range("2027-01-05", periods=len(x), freq="min", tz="Europe/Berlin")
    frame = pd.DataFrame(x, columns=CHANNELS, index=times).assign(note="text")
    expected = m.process(rows).score
    by_pandas = monitor.Monitor().fit(frame[:LEARN]).process(frame[LEARN:].iloc[:, ::-1]).to_frame()
    assert by_pandas.index.equals(times[LEARN:])
    np.testing.assert_allclose(by_pandas["score"], expected, atol=1e-6)
    polars = pl.DataFrame(x, schema=list(CHANNELS)).with_columns(
        time=pl.Series(times.asi8).cast(pl.Datetime)
    )
    by_polars = (
        monitor.Monitor().fit(polars[:LEARN]).process(polars[LEARN:].select(polars.columns[::-1]))
    )
    assert by_polars.to_frame()["time"].equals(polars["time"][LEARN:])
    np.testing.assert_allclose(by_polars.to_frame()["score"], expected, atol=1e-6)
    assert m.process(rows[:3]).to_frame()["row"].to_list() == [1000, 1001, 1002]


def test_rows_given_by_name_or_with_a_mask_mean_what_they_say():
    m, x = fitted()
    named = dict(reversed(list(zip(CHANNELS, x[0], strict=True))))
    assert m.peek(named) == m.peek(pd.Series(named)) == m.peek(x[0])
    assert m.peek(np.ma.masked_greater(x[0], 1000)) == m.peek(named | {"speed": None})
    columns = dict(zip(CHANNELS, x[:8].T, strict=True))
    np.testing.assert_array_equal(m.process(columns).score, fitted()[0].process(x[:8]).score)
    with pytest.raises(monitor.InputError, match="none of the channels"):
        m.process({"Speed": 1450})


def test_the_callers_arrays_are_left_alone():
    x = pump(1200, habit="counter")
    x[500, 1], x[700, 2] = 1e6, np.inf
    given = x.copy()
    monitor.Monitor().fit(x[:1000]).process(x[1000:])
    np.testing.assert_array_equal(x, given)


@pytest.mark.parametrize(
    "reference", [pump(400)[:, 0], pump(100), np.ones((400, 3)), pump(400) * [1, np.nan, *[1] * 6]]
)
def test_meagre_references_still_see_a_gross_fault(reference):
    m = monitor.Monitor().fit(reference)
    assert not m.process(reference[:80]).alarm.any()
    assert m.process(reference[80:100] * 30).alarm[-1]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: monitor.Monitor().fit(pump(20)), "20 rows with readings, too few"),
        (lambda: monitor.Monitor().fit(np.full((500, 2), np.nan)), "0 rows with readings"),
        (lambda: monitor.Monitor().fit([["a", "b"]]), "must be numbers"),
        (lambda: monitor.Monitor().fit(np.ones((100, 2001))), "2,001 channels"),
        (lambda: monitor.Monitor().fit(pump(400), ["a"]), "8 columns, but 1 channels"),
        (lambda: monitor.Monitor().fit(pump(400), ["a"] * 8), "'a' is named twice"),
        (lambda: monitor.Monitor().fit(pump(400), breaks=np.ones(400)), "too many gaps"),
        (lambda: monitor.Monitor(window=1000).fit(pump(400)), "needs a reference of 2,000"),
        (lambda: monitor.Monitor(window=2.5), "window must be a whole number"),
        (lambda: monitor.Monitor(gamma=-1), "gamma must be a number above 0"),
        (lambda: monitor.Monitor(detectors=["hisc"]), "did you mean 'hsic'"),
        (lambda: monitor.Monitor(detectors=[]), "at least one"),
        (lambda: monitor.Monitor(false_alarm_every="30d"), "at least 10 rows"),
        (lambda: monitor.Monitor(detectors=["pca"], subspace_limit=0.5), "needs 'subspace'"),
        (lambda: fitted(min_change={"flwo": 1}), "min_change: .* did you mean 'flow'"),
        (lambda: fitted(pairs=[("flow", "sped")]), "pairs: .* did you mean 'speed'"),
        (lambda: monitor.Monitor().process(pump(5)), "call fit first"),
        (lambda: fitted()[0].process(pump(5)[:, :3]), "rows of 8 channels"),
        (lambda: fitted()[0].process(pd.DataFrame({"Speed": [1]})), "no column 'speed'.*'Speed'"),
    ],
)
def test_bad_input_gets_a_clear_error(attempt, message):
    with pytest.raises(monitor.InputError, match=message):
        attempt()
