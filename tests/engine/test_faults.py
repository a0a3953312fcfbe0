"""Faults are caught, named and explained, and the operator's settings do what they say."""

import re

import numpy as np
import pytest

import monitor
from monitor.engine.settings import DETECTORS
from tests.engine.drive import (
    FLOW,
    INLET,
    LEAD,
    LEARN,
    PRESSURE,
    VIBRATION,
    VOLTAGE,
    fired,
    fitted,
)  # fmt: skip
from tests.plants import CHANNELS, pump, wander


def test_an_offset_inside_the_usual_range_is_named_measured_and_dated():
    m, x = fitted()
    x[LEAD:, FLOW] -= 0.5
    result = m.process(x)
    (event,) = result.events
    assert LEAD <= event.row < LEAD + 25
    assert abs(event.start - LEAD) <= 3
    blame = event.blame[0]
    assert (blame.channel, blame.share > 0.5) == ("flow", True)
    assert blame.expected - blame.observed == pytest.approx(0.5, abs=0.2)
    assert re.match(r"flow is 1% below what \w+ and \w+ imply \([\d.]+ against", event.summary)
    assert all("flow" in pair for pair in event.pairs)
    assert event.pairs
    assert result.alarm[event.row :].all()
    assert m.status().alerts == {"anomaly": "firing", "sensor": "quiet"}
    assert m.status().blame.argmax() == FLOW


def test_a_lasting_fault_is_never_learned_as_normal():
    m, x = fitted()[0], pump(30_000, seed=1)
    x[:, FLOW] += 0.4
    result = m.process(x)
    assert len(result.events) == 1
    assert result.alarm[100:].all()


@pytest.mark.parametrize("size", [0.6, 3, 300])
def test_an_alert_ends_soon_after_its_fault(size):
    m, x = fitted()
    x[LEAD:500, FLOW] += size
    firing, resolved = m.process(x).events
    assert (firing.channels[0], resolved.state) == ("flow", "resolved")
    assert 500 <= resolved.row < 540


def test_a_fitful_fault_settles_into_one_alert():
    m, x = fitted()[0], pump(5000, seed=1)
    x[np.arange(5000) % 40 < 6, FLOW] += 3
    result = m.process(x)
    assert len(fired(result)) <= 5
    assert result.alarm[300:].all()


def test_a_worse_incident_scores_higher():
    peaks = []
    for size in 1, 10, 100:
        m, x = fitted()
        x[LEAD:, FLOW] += size
        peaks.append(m.process(x).score[-100:].mean())
    assert 1 < peaks[0] < peaks[1] < peaks[2]


@pytest.mark.parametrize("name", [name for name in DETECTORS if name != "hsic"])
def test_each_detector_raises_the_alert_alone(name):
    m, x = fitted(detectors=[name])
    x[LEAD:, FLOW] += 9
    event = fired(m.process(x))[0]
    assert (event.detectors, event.channels[0]) == ((name,), "flow")
    assert LEAD <= event.row < LEAD + 128


def test_hsic_sees_a_new_coupling_that_changes_no_mean_spread_or_correlation():
    m, x = fitted()
    # Voltage now strays as far as the speed does, to either side; so does the vibration.
    sign = np.sign(x[LEAD:, VOLTAGE] - 400)
    x[LEAD:, VOLTAGE] = 400 + 2.06 * sign * np.abs(x[LEAD:, 0] - 1450) / 40.3
    event = fired(m.process(x))[0]
    assert event.detectors == ("hsic",)
    assert LEAD < event.row < LEAD + 200
    change = event.pair_changes[0]
    assert (set(change.channels), change.change) == ({"vibration", "voltage"}, "gained")
    assert change.now > 3 * change.usual
    assert event.summary == "vibration and voltage have begun to move together"


def test_hsic_watches_only_the_listed_pairs():
    m, x = fitted(detectors=["hsic"], pairs=[("flow", "speed"), ("inlet", "outlet")])
    assert set(m.watched_pairs) == {("speed", "flow"), ("inlet", "outlet")}
    x[:, PRESSURE] = x[::-1, PRESSURE]
    x[600:, FLOW] = x[:400, FLOW]
    event = fired(m.process(x))[0]
    assert event.row > 600
    assert event.summary == "speed and flow no longer move together"


def test_a_fixed_limit_applies_to_the_subspace_score_itself():
    m, x = fitted(detectors=["subspace"], subspace_limit=0.8)
    x[LEAD:, FLOW] += 3
    result = m.process(x)
    assert fired(result)[0].row == result.windows.row[result.windows.subspace >= 0.8][0] > LEAD


def test_for_rows_waits_and_ignores_what_is_brief():
    m, x = fitted(for_rows=50)
    x[100:130, FLOW] += 3
    x[500:, FLOW] += 3
    assert not m.process(x[:520]).events
    assert m.status().alerts["anomaly"] == "pending"
    assert 550 <= fired(m.process(x[520:]))[0].row <= 552


@pytest.mark.parametrize(
    ("flow", "pressure", "culprit"), [(2.5, 0, None), (5, 0, "flow"), (1, 0.4, "pressure")]
)
def test_min_change_forgives_one_channel_and_no_other(flow, pressure, culprit):
    m, x = fitted(min_change={"flow": 3})
    x[LEAD:, FLOW] += flow
    x[LEAD:, PRESSURE] += pressure
    assert [e.channels[0] for e in fired(m.process(x))] == [culprit] * bool(culprit)


@pytest.mark.parametrize(("value", "summary"), [(41.0, "is stuck at 41,"), (np.nan, "is missing,")])
def test_a_dead_sensor_is_one_sensor_alert_and_the_rest_are_still_watched(value, summary):
    m, x = fitted()
    x[LEAD:900, FLOW] = value
    x[700:, PRESSURE] += 0.15
    result = m.process(x)
    (sensor,), anomaly = fired(result, "sensor"), fired(result, "anomaly")[-1]
    assert (sensor.channels, sensor.start) == (["flow"], LEAD)
    assert sensor.summary.startswith(f"flow {summary}")
    assert anomaly.channels[0] == "pressure"
    assert 700 <= anomaly.row < 730
    assert [e.row < 910 for e in result.events if e.state == "resolved" and e.kind == "sensor"] == [
        True
    ]


@pytest.mark.parametrize("habit", ["plain", "slow", "restless"])
@pytest.mark.parametrize("lost", [1, 2, 5, 8])
def test_an_outage_of_some_or_all_sensors_is_no_anomaly(habit, lost):
    x = pump(4500, 1, habit)
    x[3500:3900, :lost] = np.nan
    result = monitor.Monitor().fit(x[:3000], CHANNELS).process(x[3000:])
    assert [(e.kind, e.state) for e in result.events] == [
        ("sensor", "firing"),
        ("sensor", "resolved"),
    ]


def test_pairs_without_a_dead_sensor_are_still_watched_and_named():
    m, x = fitted(detectors=["hsic"])
    x[100:, FLOW] = np.nan
    x[500:, PRESSURE] = np.random.default_rng(0).permutation(x[500:, PRESSURE])
    (anomaly,) = fired(m.process(x), "anomaly")
    assert 500 < anomaly.row < 500 + m.window
    assert all("pressure" in pair and "flow" not in pair for pair in anomaly.pairs)
    assert anomaly.pairs
    assert np.isnan(m.status().hsic).tolist() == ["flow" in pair for pair in m.watched_pairs]


def test_values_that_were_carried_forward_are_not_stuck():
    m, x = fitted()
    held = np.zeros(x.shape, bool)
    held[LEAD + 1 :, INLET], x[LEAD:, INLET] = True, x[LEAD, INLET]
    assert not m.process(x, held=held).events


def test_a_channel_may_rest_at_zero_as_it_did_but_not_freeze_while_running():
    x = pump(LEARN + 1000)
    x[:, VOLTAGE] *= np.arange(len(x)) % 300 < 200
    m = monitor.Monitor().fit(x[:LEARN], CHANNELS)
    x[LEARN + 620 : LEARN + 660, VOLTAGE] = x[LEARN + 620, VOLTAGE]
    (event,) = fired(m.process(x[LEARN:]))
    assert (event.kind, event.channels, event.start) == ("sensor", ["voltage"], 620)


def test_a_constant_channel_that_moves_is_reported():
    x = pump(3000, habit="odd")
    m = monitor.Monitor().fit(x[:2500], CHANNELS)
    assert "constant" in m.report.set_aside["vibration"]
    x[2600:2700, VIBRATION] = np.float32(3.5000001)
    x[2800:, VIBRATION] = 3.6
    (event,) = fired(m.process(x[2500:]))
    assert (
        event.summary == "vibration was constant in the reference and has moved (3.6 against 3.5)"
    )


def test_a_counter_is_judged_by_its_rate():
    x = pump(LEARN + 1000, habit="counter")
    m = monitor.Monitor().fit(x[:LEARN], CHANNELS)
    x[LEARN + LEAD :, VOLTAGE] += 2 * np.arange(700)
    event = fired(m.process(x[LEARN:]))[0]
    assert event.summary.startswith("the rate of voltage is")
    assert event.blame[0].observed - event.blame[0].expected == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(
    ("change", "how"),
    [
        (lambda x: x * [1, 1, 100, 1, 1, 1, 1, 1], "pressure has read about .* .other units"),
        (lambda x: x.round(0), "fewer decimals"),
        (lambda x: x + 0.6 * x.std(0) * np.random.default_rng(0).normal(size=x.shape), "averaging"),
    ],
)
def test_a_feed_unlike_its_reference_from_the_start_says_so(change, how):
    m, x = fitted()
    assert re.search(f"The reference may not fit: .*{how}", fired(m.process(change(x)))[0].summary)


def test_a_fault_that_comes_later_is_not_blamed_on_the_reference():
    x = pump(LEARN + 600, habit="patchy").round(2)
    x[LEARN + 100 :] += x[:500] - np.nanmean(x, axis=0)
    events = fired(monitor.Monitor().fit(x[:LEARN]).process(x[LEARN:]))
    assert 100 <= events[0].row < 120
    assert "may not fit" not in events[0].summary


def test_expected_values_follow_the_healthy_plant_through_a_fault():
    m, x = fitted()
    faulty = x + np.eye(8)[FLOW]
    observed, expected = m.expected(faulty)
    np.testing.assert_allclose(observed, faulty)
    assert np.abs(expected - x)[:, FLOW].mean() < 0.25


def test_a_wide_stream_is_watched_in_groups():
    rng = np.random.default_rng(0)
    drivers = np.column_stack([wander(rng, 1700, 3) for _ in range(30)])
    x = drivers[:, rng.permutation(150) % 30] + 0.2 * rng.normal(size=(1700, 150))
    x[1600:, 77] += 1
    m = monitor.Monitor(min_change={"c3": 0.1}).fit(x[:1500])
    assert len(m.watched_pairs) == 3 * 50 * 49 // 2
    (event,) = fired(m.process(x[1500:]))
    assert (event.channels[0], 100 <= event.row < 110) == ("c77", True)
