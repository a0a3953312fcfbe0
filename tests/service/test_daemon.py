"""The daemon as a whole: with Prometheus, under load, and on the way out."""

import csv
import json
import os
import signal
from pathlib import Path

import pytest

from tests.servers import daemon, prometheus, wait_for
from tests.service.pumps import pump_rows, write_csv

HTTP = {"source": {"type": "http"}, "reference": {"rows": 400}}


def test_prometheus_sees_the_alert_during_a_real_pump_fault(tmp_path, recordings):
    path = recordings / "skab" / "valve1" / "14.csv"
    with path.open() as file:
        rows = list(csv.DictReader(file, delimiter=";"))
    fault = [i for i, row in enumerate(rows) if float(row["anomaly"])]
    stream = {
        "source": {"type": "file", "path": str(path), "rate": 60},
        "ignore": ["anomaly", "changepoint"],
        "reference": {"rows": 400},
    }
    # The first fit on a machine compiles the engine, which would outlast the replay.
    with daemon(tmp_path, {"streams": {"warm": HTTP}}) as server:
        server.post("warm", pump_rows(0, 800))
        server.wait_until("warm", state="watching", backlog=0)
    server = daemon(tmp_path, {"streams": {"pump": stream}})
    with prometheus(tmp_path, [f"127.0.0.1:{server.port}"]) as scraper:
        scraper.wait_for(lambda: scraper.query("up"))
        with server:
            server.wait_until("pump", rows=len(rows), state="watching")
            channels, alert = server.stream("pump")["channels"], server.alerts()[0]
        counts, firing = (
            dict(scraper.query(f"{series}[5m]")[0]["values"])
            for series in ('omega_rows_total{stream="pump"}', 'omega_alert_firing{kind="anomaly"}')
        )
    during = [firing[at] for at, count in counts.items() if fault[0] < int(count) <= fault[-1]]
    before = [firing[at] for at, count in counts.items() if int(count) <= fault[0]]
    assert "1" in during
    assert set(before) == {"0"}
    assert len(channels) == 8
    assert "Volume Flow RateRMS" in alert["channels"]


def test_overload_is_a_429_that_loses_nothing_and_holds_up_no_other_stream(tmp_path):
    with daemon(tmp_path, {"streams": {"busy": HTTP, "calm": HTTP}}) as server:
        server.post("busy", [untimed(row) for row in pump_rows(0, 400)])
        fitter = server.wait_for(lambda: fit_processes(server))[0]
        os.kill(fitter, signal.SIGSTOP)
        body = json.dumps([untimed(row) for row in pump_rows(400, 50_000)]).encode()
        replies = [server.post("busy", body) for _ in range(9)]
        assert [reply.status for reply in replies] == [200] * 7 + [429] * 2
        assert replies[-1].headers["Retry-After"] == "1"

        server.post("calm", pump_rows(0, 300))
        server.wait_until("calm", rows=300)
        assert server.metric("omega_backlog_rows", stream="busy") == 350_000

        os.kill(fitter, signal.SIGKILL)
        server.wait_until("busy", state="watching", rows=350_400, backlog=0)
        assert server.post("busy", [untimed(pump_rows(0, 1)[0])]).status == 200


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly_once_acknowledged_rows_are_scored(tmp_path, number):
    with daemon(tmp_path, {"streams": {"pump": HTTP}}) as server:
        # As CSV, because the table library handles SIGINT too, once it is loaded.
        rows = pump_rows(0, 700) + pump_rows(700, 100, fault=True)
        server.post(
            "pump", write_csv(tmp_path / "r", rows).read_bytes(), {"Content-Type": "text/csv"}
        )
        fitter = server.wait_for(lambda: fit_processes(server))[0]
        # A terminal and systemd both signal the whole group.
        os.killpg(server.process.pid, number)
        assert server.process.wait(60) == 0
    wait_for(lambda: not Path(f"/proc/{fitter}").exists())
    assert "Traceback" not in server.log
    assert "anomaly alert FIRING" in server.log
    assert server.log.endswith("INFO stopped\n")


def test_a_broken_source_raises_one_alert_and_stops_no_other(tmp_path):
    (tmp_path / "noise").write_bytes(bytes(range(256)) * 9)
    broken = HTTP | {"source": {"type": "stdin"}, "stale_after": "1s"}
    config = {"streams": {"broken": broken, "pump": HTTP}}
    with (tmp_path / "noise").open() as noise, daemon(tmp_path, config, stdin=noise) as server:
        server.wait_for(server.alerts)
        server.post("pump", pump_rows(0, 500))
        server.wait_until("pump", state="watching")
        (alert,) = server.alerts(kind="stale")
        assert (alert["stream"], "The source has been down" in alert["summary"]) == ("broken", True)
        assert server.metric("omega_source_up", stream="broken") == 0
        assert server.metric("omega_alert_firing", stream="broken", kind="stale") == 1
        assert server.stream("broken")["state"] == "stale"
    assert "Traceback" not in server.log


def untimed(row):
    return {name: value for name, value in row.items() if name != "time"}


def fit_processes(server):
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children")
    if not children.exists():
        pytest.skip("this system does not list a process's children in /proc")
    commands = {
        int(c): Path(f"/proc/{c}/cmdline").read_text() for c in children.read_text().split()
    }
    return [child for child, line in commands.items() if "spawn_main" in line]
