"""What is learned from a reference, what is not, and what the budget then buys."""

import numpy as np
import pytest

import monitor
from monitor.engine import calibrate
from tests.engine.drive import FLOW, fired
from tests.plants import CHANNELS, DAY, HABITS, pump, wander

WEEK = 7 * DAY
# The weather of "seasons" walks away for good, and is rightly reported when it has.
STEADY = [habit for habit in HABITS if habit != "seasons"]


def alerts(habit, learn, watch, seed=0, **settings):
    x = pump(learn + watch, seed, habit)
    return len(fired(monitor.Monitor(**settings).fit(x[:learn]).process(x[learn:])))


def test_healthy_plants_of_every_habit_stay_within_the_budget():
    counts = {habit: alerts(habit, WEEK, 50_000, seed) for seed, habit in enumerate(STEADY)}
    assert sum(counts.values()) <= 1.5 * len(STEADY) / 2, counts


@pytest.mark.parametrize("every", [500, 3000])
def test_a_loose_budget_is_met_from_both_sides(every):
    count = sum(alerts("plain", WEEK, 20 * every, s, false_alarm_every=every) for s in range(3))
    assert 0.33 <= count / 60 <= 1.5


def test_a_short_reference_gets_wider_limits_and_says_so():
    x = pump(WEEK)
    short, long = (monitor.Monitor().fit(x[:rows]) for rows in (400, WEEK))
    assert (short._model.alerts.limits > long._model.alerts.limits).all()
    assert "limits are wide" in " ".join(short.report.notes)
    assert long.report.notes == []


@pytest.mark.parametrize(("rows", "size"), [(1, 1e6), (3, 30), (400, 1.5)])
def test_a_glitch_or_incident_in_the_reference_is_reported_and_not_learned(rows, size):
    x = pump(WEEK + 1000)
    x[5000 : 5000 + rows, FLOW] += size
    x[WEEK + 500 :, FLOW] += 0.5
    m = monitor.Monitor().fit(x[:WEEK], CHANNELS)
    ((start, end),) = m.report.abnormal
    assert (start, end) == pytest.approx((5000, 5000 + rows), abs=20)
    (event,) = fired(m.process(x[WEEK:]))
    assert (event.channels[0], 500 <= event.row < 525) == ("flow", True)


def test_many_glitches_blind_nothing():
    x = pump(WEEK + 1000)
    x[700:WEEK:1100, FLOW] = -9999
    x[WEEK + 500 :, FLOW] += 0.5
    (event,) = fired(monitor.Monitor().fit(x[:WEEK], CHANNELS).process(x[WEEK:]))
    assert (event.channels[0], 500 <= event.row < 540) == ("flow", True)


@pytest.mark.parametrize("learn", [WEEK, 20 * WEEK])
def test_a_nightly_job_is_normal_even_in_an_excerpt_of_a_long_reference(learn):
    x = pump(learn + WEEK, habit="nightly")
    m = monitor.Monitor().fit(x[:learn])
    assert (m.report.rows, m.report.abnormal) == (learn, [])
    assert not m.process(x[learn:]).events


def test_the_report_names_what_is_special():
    x = pump(3000, habit="odd")
    x[:, 0], x[:, 2] = np.nan, x[:, 2].cumsum() % 4000
    report = monitor.Monitor().fit(x, CHANNELS).report
    assert list(report.set_aside) == ["speed", "vibration"]
    assert report.notes[0] == "flow and inlet are the same signal."
    assert report.notes[1].endswith("counters: pressure.")


@pytest.mark.parametrize("memory", [2, 20, 200])
def test_effective_rows_match_the_theory(memory):
    rng, keep = np.random.default_rng(0), np.exp(-1 / memory)
    x = np.column_stack([wander(rng, 20_000, memory) for _ in range(30)])
    exact = 20_000 * (1 - keep) / (1 + keep)
    assert np.median(calibrate.effective_rows(x)) == pytest.approx(exact, rel=0.25)


@pytest.mark.parametrize("rows", [60, 300, 3000])
@pytest.mark.parametrize("mode", ["offset", "faster"])
def test_a_mode_that_the_user_vouches_for_is_learned_and_other_faults_still_show(mode, rows):
    t = np.arange(WEEK + 2 * rows + 2000)
    in_mode = (t >= WEEK) & (t < len(t) - 1000)
    x = pump(len(t), seed=2, load=7 * in_mode * (mode == "faster"))
    x[in_mode, FLOW] += 3 * (mode == "offset")
    x[-300:, 5] += 1
    vouched = np.arange(WEEK + rows) >= WEEK
    m = monitor.Monitor().fit(x[: WEEK + rows], CHANNELS, vouched=vouched)
    assert m.report.abnormal == []
    assert not m.process(x[WEEK + rows : WEEK + 2 * rows]).events
    (event,) = fired(m.process(x[-900:], breaks=np.arange(900) == 0))
    assert (event.channels[0] in ("inlet", "outlet"), event.row >= rows + 600) == (True, True)
