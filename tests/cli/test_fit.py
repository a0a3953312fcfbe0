"""One model format, from `fit` and `Monitor.save` to `scan`, the daemon and `Monitor.load`."""

import numpy as np
import pytest
from msgspec.structs import replace

from monitor import InputError, Monitor
from monitor.cli.main import main
from monitor.engine import archive
from monitor.stream.outputs import FitRequest
from tests.servers import daemon
from tests.service.pumps import pump_rows, write_csv

NAMES = ["speed", "flow", "power"]
FEED = pump_rows(500, 200) + pump_rows(700, 100, fault=True)


def table(rows):
    return np.array([[row[name] for name in NAMES] for row in rows])


def test_a_fitted_model_scans_and_deploys_as_its_reference_would(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "normal.csv", pump_rows(0, 500))
    write_csv(tmp_path / "feed.csv", FEED)
    budget = ["--false-alarm-every", "1d"]
    assert main(["fit", "normal.csv", "-o", "normal.csv"]) == 2
    assert main(["fit", "normal.csv", "-o", "pump.model", *budget]) == 0
    assert main(["scan", "feed.csv", "--reference", "normal.csv", "--scores", "a", *budget]) == 0
    monkeypatch.delattr(FitRequest, "run")
    assert main(["scan", "feed.csv", "--model", "pump.model", "--scores", "b"]) == 0
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()

    event = Monitor.load("pump.model").process(table(FEED)).events[0]
    stream = {"source": {"type": "http"}, "reference": {"model": "pump.model"}}
    with daemon(tmp_path, {"streams": {"pump": stream}}) as server:
        server.post("pump", FEED)
        assert server.wait_for(server.alerts)[0]["row"] == event.row
        assert server.stream("pump")["false_alarm_every"] == 86_400


def test_a_saved_monitor_carries_on_and_outlives_its_version(tmp_path):
    path, feed = tmp_path / "m", table(FEED)
    monitor = Monitor(window=32, pairs=[("speed", "flow")]).fit(table(pump_rows(0, 500)), NAMES)
    first = monitor.process(feed[:150]).score
    monitor.save(path)
    loaded = Monitor.load(path)
    np.testing.assert_array_equal(*(m.process(feed[150:]).score for m in (loaded, monitor)))

    archive.write(replace(archive.read(path), engine="older"), path)
    with pytest.warns(UserWarning, match="fitted anew"):
        np.testing.assert_array_equal(Monitor.load(path).process(feed[:150]).score, first)

    sound = path.read_bytes()
    harmed = {"damaged": sound[:-9], "not a model": b"a,b", "newer": sound.replace(b"1", b"2", 1)}
    for message, content in harmed.items():
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            Monitor.load(path)
