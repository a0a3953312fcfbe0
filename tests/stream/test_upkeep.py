import numpy as np
import pytest

from monitor.engine.archive import Normal
from monitor.engine.packing import pack, unpack
from monitor.errors import InputError
from monitor.stream.block import Block
from monitor.stream.condition import code, parse_condition
from monitor.stream.durations import DAY, MINUTE
from monitor.stream.log import Adopt, Data, Relearn, Tick
from monitor.stream.quiet import Quiet
from monitor.stream.rows import Rows
from monitor.stream.runner import Runner
from monitor.stream.settings import ReferenceSettings, StreamSettings
from monitor.stream.upkeep import extended
from tests.plants import CHANNELS, pump

NEW_YEAR = 20_819 * DAY  # 2027-01-01


class Run:
    """Feeds rows a minute apart, and fits on the spot."""

    def __init__(self, reference=None, **settings):
        reference = ReferenceSettings(**reference or {"rows": 2000})
        self.runner = Runner("pump", StreamSettings(reference=reference, **settings))
        self.row, self.alerts, self.references, self.scores = 0, [], [], []
        self.alarms, self.changes = [], []

    def step(self, entry):
        out = self.runner.step([entry])
        self.alerts += [alert for alert in out.alerts if alert.state == "firing"]
        self.references += [out.reference] if out.reference else []
        self.scores += [part.score for part in out.verdicts]
        self.alarms += [alarm for part in out.verdicts for alarm in part.alarm]
        self.changes += out.alerts
        if out.fit:
            self.step(out.fit.run())

    def feed(self, values, size=10_000, restart=False):
        for part in np.split(values, range(size, len(values), size)):
            times = NEW_YEAR + (self.row + np.arange(len(part))) * MINUTE
            self.row += len(part)
            self.step(Data(Rows(CHANNELS, part, times), int(times[-1])))
            if restart:
                snapshot = unpack(pack(self.runner.snapshot()))
                self.runner = Runner.restore("pump", self.runner.settings, snapshot)
        return self

    def check_alarms(self):
        """A row is in alarm just when an alert is open."""
        spans = {alert.id: (alert.row, alert.end_row or np.inf) for alert in self.changes}
        rows = range(len(self.alarms))
        assert self.alarms == [any(a <= row < b for a, b in spans.values()) for row in rows]

    def learned(self, version):
        return (self.references[version - 1].times - NEW_YEAR) // MINUTE


def day_shifts(days):
    """Stopped from midnight to 8:00, then cold for a quarter of an hour."""
    x, minute = pump(days * 1440), np.arange(days * 1440) % 1440
    x[minute < 480] = 0
    x[(minute >= 480) & (minute < 495), 5] -= 8
    return x, minute


def test_a_machine_that_starts_every_day():
    x, minute = day_shifts(12)
    x[11 * 1440 + 900 :, 1] *= 0.9
    settings = {"pause_when": "Speed < 10", "settle": "15m"}
    run = Run(**settings).feed(x)
    assert list(run.learned(1)) == list(np.flatnonzero(minute >= 495)[:2000])
    assert list(np.flatnonzero(run.references[0].breaks)) == [0, 945, 1890]
    (alert,) = run.alerts
    assert 0 <= (alert.started_at - NEW_YEAR) // MINUTE - (11 * 1440 + 900) < 30
    assert alert.channels[0] == "flow"
    scores = np.concatenate(run.scores)
    assert np.isnan(scores[minute[-len(scores) :] < 495]).all()
    other = Run(**settings).feed(x, size=487, restart=True)
    assert other.alerts == run.alerts
    np.testing.assert_allclose(np.concatenate(other.scores), scores)


def test_silent_nights_raise_no_stale_alert_and_teach_no_patience():
    run, x = Run(pause_when="speed < 10"), pump(600)
    x[-1] = 0
    for _ in range(5):
        run.feed(x, size=1 if run.row < 600 else 5)
        run.row += 840
        for minutes in (run.row - 800, run.row - 1):
            run.step(Tick(NEW_YEAR + minutes * MINUTE))
        assert run.runner.status().state == "paused"
    run.feed(pump(5))
    assert not run.alerts
    run.step(Tick(NEW_YEAR + (run.row + 20) * MINUTE))
    assert [alert.kind for alert in run.alerts] == ["stale"]


def test_an_accepted_mode_is_quiet_while_a_fault_in_either_mode_is_caught():
    run = Run().feed(pump(2500)).feed(mode := pump(600, seed=1, load=6))
    assert len(run.alerts) == 1
    normal = extended(run.references[0], Block(CHANNELS, mode))
    assert list(np.flatnonzero(normal.breaks)) == [2000]
    run.step(Adopt(normal, 1, "accepted", run.alerts[0].id))
    run.feed(pump(2000, seed=2, load=6))
    assert len(run.alerts) == 1 and not run.runner.status().firing
    for load in (6, 0):
        run.feed(pump(1000, seed=3, load=load))
        assert not run.runner.status().firing
        run.feed(pump(200, seed=4, load=load) * [1, 0.9, 1, 1, 1, 1, 1, 1])
        assert run.runner.status().firing[0].channels[0] == "flow"


def test_a_schedule_follows_drift_but_leaves_out_alarms():
    x = pump(16_000)
    x[:, 7] += np.arange(len(x)) / 4000
    x[5000:5400, 1] *= 0.8
    run = Run(relearn_every="2d").feed(x)
    assert len(run.references) == 3
    assert run.learned(2)[0] == 2000 + 2880
    assert not np.isin(np.arange(5020, 5400), run.learned(2)).any()
    assert [alert.channels[0] for alert in run.alerts] == ["flow"]
    assert Run().feed(x).alerts[-1].channels[0] == "voltage"
    other = Run(relearn_every="2d").feed(x, size=701, restart=True)
    assert list(map(pack, other.references)) == list(map(pack, run.references))
    assert other.alerts == run.alerts


def test_a_schedule_keeps_what_was_accepted():
    run = Run(relearn_every=1000).feed(pump(2100))
    mode = pump(300, seed=1, load=6)
    run.step(Adopt(extended(run.references[0], Block(CHANNELS, mode)), 1, "accepted"))
    run.feed(pump(3500, seed=2))
    _, _, relearned = run.references
    np.testing.assert_array_equal(relearned.values[relearned.vouched], mode)


def test_a_reference_that_cannot_be_fitted_leaves_the_old_one_watching():
    run = Run().feed(pump(2100))
    run.step(Adopt(Normal(CHANNELS, pump(10)), 1, "too short"))
    assert (run.runner.status().state, run.runner.status().version) == ("watching", 1)
    run.step(Relearn("10h"))
    run.feed(pump(700, seed=1))
    assert list(run.learned(3)) == list(range(2100, 2700))


@pytest.mark.parametrize("size", [97, 10_000])
def test_ranges_with_a_stretch_excluded(size):
    ranges = ("2027-01-01 02:00", "2027-01-01 12:00"), ("2027-01-02", "2027-01-02T10:00Z")
    reference = {"ranges": ranges, "exclude": (("2027-01-01 05:00", "2027-01-01 05:10"),)}
    run = Run(reference, timezone="Europe/Berlin").feed(pump(2200), size)
    assert list(run.learned(1)) == [*range(60, 240), *range(250, 660), *range(1380, 2040)]
    assert list(np.flatnonzero(run.references[0].breaks)) == [0, 180, 590]
    assert sum(map(len, run.scores)) == 160


@pytest.mark.parametrize(
    ("condition", "paused"),
    [
        ("a < 2", [0, 1, 1, 0]),
        ("a != 1", [0, 0, 0, 1]),
        ("a>=3 or 'Mode [-]' = idle and a == 1", [0, 1, 0, 1]),
        ('mode [-] != "Idle"', [0, 0, 1, 1]),
    ],
)
def test_a_condition_holds_each_value_until_the_next(condition, paused):
    values = np.array([[np.nan, 1, np.nan, 3], list(map(code, ["IDLE", "", "run", None]))]).T
    settings = StreamSettings(reference=ReferenceSettings(rows=100), pause_when=condition)
    marked = Quiet().mark(Block(("a", "Mode [-] (for pause_when)"), values), settings)
    assert (marked.channels, list(marked.paused)) == (("a",), paused)


@pytest.mark.parametrize(
    "text", ["", "speed", "speed <", "speed < fast", "a < 1 and", "a < 1,5", "print('x') == 1"]
)
def test_what_is_no_condition_is_refused(text):
    with pytest.raises(InputError, match="pause_when: cannot read"):
        parse_condition(text)


@pytest.mark.parametrize("night", ["rows", "silence", "ticks"])
@pytest.mark.parametrize("lasting", [False, True])
def test_a_long_stop_ends_an_alert_and_only_a_lasting_fault_raises_another(night, lasting):
    low_flow = np.array([1, 0.7, 1, 1, 1, 1, 1, 1])
    run = Run(pause_when="speed < 10").feed(pump(2500)).feed(pump(60, seed=1) * low_flow)
    run.feed(np.zeros((5, 8))).feed(pump(60, seed=2) * low_flow).feed(np.zeros((2, 8)))
    assert len(run.alerts) == len(run.runner.status().firing) == 1
    if night == "rows":
        run.feed(np.zeros((600, 8)), size=7, restart=True)
    else:
        run.row += 600
    if night == "ticks":
        run.step(Tick(NEW_YEAR + (run.row - 300) * MINUTE))
    assert night == "silence" or not run.runner.status().firing
    morning = pump(1000, seed=3) * (low_flow if lasting else 1)
    assert not run.feed(morning[:2]).runner.status().firing
    run.feed(morning[2:])
    assert len({alert.id for alert in run.alerts}) == 1 + lasting
    assert [alert.channels[0] for alert in run.runner.status().firing] == ["flow"] * lasting
    run.check_alarms()


def test_rows_stay_in_alarm_while_an_alert_outlasts_a_refit():
    run = Run().feed(pump(2500)).feed(pump(100, seed=1, load=6))
    run.step(Adopt(run.references[0], 1, "the same again"))
    run.feed(pump(1000, seed=2), size=33)
    assert [alert.state for alert in run.changes] == ["firing", "resolved"]
    run.check_alarms()


def test_a_fault_that_outlasts_the_night_is_raised_though_each_run_is_short():
    low_flow = np.array([1, 0.7, 1, 1, 1, 1, 1, 1])
    run = Run(pause_when="speed < 10").feed(pump(2500)).feed(pump(60, seed=1) * low_flow)
    run.feed(np.zeros((600, 8)))
    for part in np.split(pump(1000, seed=2) * low_flow, 50):
        run.feed(part).feed(np.zeros((3, 8)))
    assert [alert.kind for alert in run.alerts] == ["anomaly"] * 2
    assert run.runner.status().firing == (run.alerts[1],)


def test_ranges_that_miss_the_data_are_named_as_the_cause():
    run = Run({"ranges": (("2025-01-01", "2025-02-01"),)}).feed(pump(200))
    assert "outside its time ranges" in run.runner.failure
