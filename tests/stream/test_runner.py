import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from monitor.stream.durations import MINUTE, SECOND
from monitor.stream.log import Data, End, Reference, Swap, Tick
from monitor.stream.runner import Runner
from monitor.stream.settings import ReferenceSettings, StreamSettings
from tests.stream.drive import NAMES, T0, Driver, at, pump, readings, rows


def driver(reference=None, **settings):
    reference = ReferenceSettings(**reference or {"rows": 400})
    return Driver(Runner("p7", StreamSettings(reference=reference, **settings)))


def wide(seconds, values):
    return Data(rows(seconds, values, NAMES), int(at(seconds[-1])))


def long(seconds, values, names=NAMES):
    cells = zip(seconds, values, strict=True)
    return [(t, name, v) for t, row in cells for name, v in zip(names, row, strict=True)]


def through_json(snapshot):
    arrays = []

    def put_away(array):
        assert isinstance(array, np.ndarray) and not array.dtype.hasobject
        arrays.append(array)
        return {"array": len(arrays) - 1}

    text = json.dumps(snapshot, default=put_away, allow_nan=False)
    return json.loads(text, object_hook=lambda d: arrays[d["array"]] if "array" in d else d)


def test_it_learns_waits_for_the_fit_and_alerts_with_the_datas_times():
    run, values = driver(), pump(1400, fault=(700, 800))
    status = run.step(wide(range(100), values[:100])).runner.status()
    assert (status.state, status.progress, status.engine) == ("learning", 0.25, None)
    status = run.step(wide(range(100, 1400), values[100:]), fit=False).runner.status()
    assert (status.state, status.rows, status.waiting) == ("learning", 1400, 1000)

    status = run.step(pickle.loads(pickle.dumps(run.runner.fit_request)).run()).runner.status()
    assert (status.state, status.waiting, status.interval) == ("watching", 0, SECOND)
    assert status.false_alarm_every == 30 * 86_400
    assert_array_equal(run.all("times"), at(range(400, 1400)))
    fired, resolved = run.alerts
    assert (fired.id, fired.channels[0], resolved.state) == (resolved.id, "flow", "resolved")
    assert 300 <= fired.row < 330
    assert (fired.started_at, fired.onset_at) == (at(400 + fired.row), at(400 + fired.onset_row))
    assert resolved.ended_at == at(400 + resolved.end_row)


@pytest.mark.parametrize("form", ["wide", "long"])
def test_batching_restores_and_a_slow_fit_change_nothing(form):
    rng = np.random.default_rng(1)
    seconds, values = np.r_[0:550, 5000:5550], pump(1100, fault=(700, 780))
    values[rng.random(values.shape) < 0.01] = np.nan
    log = []
    for part in np.split(np.arange(1100), np.unique(rng.integers(1, 1100, 150))):
        data = wide(seconds[part], values[part])
        if form == "long":
            data = Data(readings(*long(seconds[part], values[part])), data.arrival)
        log += [data, Tick(data.arrival + 1)]
    whole, steps = driver().step(*log, End()), driver()
    for count, entry in enumerate([*log, End()]):
        steps.step(entry, fit=False)
        if count % 9 == 0:
            snapshot = through_json(steps.runner.snapshot())
            steps.runner = Runner.restore("p7", steps.runner.settings, snapshot)
        if count % 40 == 0 and steps.runner.fit_request:
            steps.step(steps.runner.fit_request.run())
    assert steps.story() == whole.story() != []
    assert_allclose(steps.all("score"), whole.all("score"), rtol=1e-6)
    assert steps.runner.status().counters == whole.runner.status().counters
    assert whole.runner.status().counters["outages"] == 1


def test_a_reference_file_is_matched_by_name_and_a_new_channel_is_reported_once():
    run, values = driver({"file": "normal.csv"}), pump(700)
    run.step(Reference((rows(range(400), values[:400], NAMES),)))
    for part in (range(400, 550), range(550, 700)):
        run.step(Data(rows(part, np.c_[values[part, ::-1], part], [*NAMES[::-1], "oil"])))
    assert_array_equal(run.all("values"), values[400:])
    assert (run.alerts, run.runner.status().new_channels, len(run.notices)) == ([], ("oil",), 1)


def test_a_reference_by_duration_is_not_used_up_by_an_outage():
    run = driver({"duration": "10m"}).step(wide(np.r_[0:200, 9000:9800], pump(1000)), fit=False)
    assert len(run.runner.fit_request.values) == 571  # The outage counts for 30 s.
    assert np.flatnonzero(run.runner.fit_request.breaks).tolist() == [200]


def test_a_duration_takes_the_feeds_interval_if_the_reference_has_no_times():
    run = driver({"file": "normal.csv"}, false_alarm_every="1d")
    run.step(Reference((rows(None, pump(400), NAMES),)), wide(range(0, 400, 10), pump(40, seed=1)))
    assert run.runner.status().false_alarm_every == 8640


def test_a_failed_fit_is_shown_and_the_next_rows_are_learned():
    run = driver().step(wide(range(400), np.full((400, 3), np.nan)), End())
    assert (run.runner.status().state, run.runner.failure) == (
        "failed",
        "the reference has no values to learn from",
    )
    assert run.step(wide(range(400, 800), pump(400))).runner.status().state == "watching"


def test_a_model_for_another_version_is_ignored():
    run = driver().step(wide(range(400), pump(400)), Swap(7, {}), fit=False)
    assert run.runner.status().state == "learning"


def test_slow_channels_hold_quietly_until_silent_far_longer_than_ever():
    rng = np.random.default_rng(2)
    feed = [*long(range(2500), pump(2500)), (0, "valve", 1)]
    feed += [(t, "oil", 60 + rng.normal()) for t in range(0, 2000, 20)]
    run = driver({"rows": 1000}).step(Data(readings(*feed)), End())
    values = dict(zip(run.runner.status().channels, run.all("values").T, strict=True))
    assert (values["valve"] == 1).all()
    assert np.flatnonzero(np.isnan(values["oil"])).tolist() == list(range(1081, 1500))
    assert [(alert.kind, alert.channels) for alert in run.alerts] == [("sensor", ("oil",))]
    assert run.alerts[0].row >= 1081


def test_silence_raises_one_stale_alert_and_data_resolves_it():
    run = driver(stale_after="1m").step(wide(range(450), pump(450)))
    run.step(*(Tick(int(at(t))) for t in range(450, 600)))
    status = run.runner.status()
    assert (status.state, status.reason, status.engine) == ("stale", "no data for 2m 30s", None)
    assert run.step(wide([600], pump(1))).runner.status().state == "watching"
    assert [(a.kind, a.started_at, a.ended_at) for a in run.alerts] == [
        ("stale", at(510), None),
        ("stale", at(510), at(600)),
    ]


def test_a_dead_source_makes_a_stream_stale_without_an_alert_of_its_own():
    run = driver().step(wide([0], pump(1)), Tick(T0 + 60 * MINUTE, listening=False))
    assert (run.runner.status().state, run.alerts) == ("stale", [])
    assert not run.step(Tick(T0 + 64 * MINUTE)).alerts
    assert run.step(Tick(T0 + 66 * MINUTE)).alerts[0].kind == "stale"


def test_a_senders_habitual_pause_stops_raising_stale():
    run = driver()
    for t in range(0, 9000, 900):
        run.step(Tick(int(at(t))), wide([t], pump(1)))
    assert [alert.state for alert in run.alerts] == ["firing", "resolved"] * 3


def test_a_feed_far_slower_than_its_reference_is_reported():
    run = driver().step(wide(range(400), pump(400)), wide(range(400, 6400, 60), pump(100, seed=1)))
    assert ["more slowly" in notice for notice in run.notices] == [True]
