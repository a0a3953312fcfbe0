import json
import os
import signal
import time
from datetime import UTC, datetime

import pytest

from monitor.service.upkeep import LEAD_IN
from tests.servers import command, daemon, request
from tests.service.pumps import START, pump_rows, write_csv


def act(server, action, stream="pump", **body):
    return request(f"{server.url}/api/v1/streams/{stream}/{action}", json.dumps(body).encode())


def versions(server):
    return [(v["why"], v["rows"]) for v in server.get("/api/v1/streams/pump/versions")]


def when(row):
    return datetime.fromtimestamp(START + row, UTC).isoformat()


def crash(server):
    os.killpg(server.process.pid, signal.SIGKILL)
    server.process.wait()
    server.start()


class Pump:
    def __init__(self, server):
        self.server, self.row = server, 0

    def send(self, count, change=dict, **options):
        """Post the next rows, and return the kinds of alert that then fire."""
        rows = [change(row) for row in pump_rows(self.row, count, **options)]
        assert self.server.post("pump", rows).body["accepted"] == count
        self.row += count
        self.server.wait_until("pump", rows=self.row, backlog=0)
        return [alert["kind"] for alert in self.server.stream("pump")["firing"]]


def pump_daemon(folder, **settings):
    block = {"source": {"type": "http"}, "reference": {"rows": 1000}} | settings
    return daemon(folder, {"streams": {"pump": block}})


def overload(row):
    return row | {"power": row["power"] + 1}


def test_an_accepted_incident_stops_alerting_until_it_is_rolled_back(tmp_path):
    with pump_daemon(tmp_path) as server:
        pump, config = Pump(server), server.argv[-1]
        assert act(server, "rollback").status == 409
        assert pump.send(1200) == []
        assert pump.send(400, fault=True) == ["anomaly"]
        (incident,) = server.alerts()
        crash(server)
        done = command("reference", config, "pump", "accept", incident["id"])
        accepted = 600 - incident["onset_row"] + LEAD_IN
        why = f"accepted {accepted} rows of incident {incident['id']}"
        assert done.stdout == f"Version 2: {why}.\n", done.stderr
        crash(server)
        server.wait_for(lambda: server.alerts(state="resolved"))
        assert versions(server) == [("learned", 1000), (why, 1000 + accepted)]
        assert act(server, "accept", incident=incident["id"]).status == 409
        assert pump.send(600, fault=True) == []
        assert len(server.alerts()) == 1
        assert pump.send(600) == []
        assert pump.send(200, overload) == ["anomaly"]
        assert pump.send(600) == []

        assert act(server, "rollback").body == {"message": "Version 3: rolled back to version 1."}
        assert pump.send(300, fault=True) == ["anomaly"]
        assert "in force: 3" in command("reference", server.url, "pump").stdout
        span = {"from": when(pump.row - 250), "to": when(pump.row - 50)}
        assert act(server, "accept", **span).status == 200
        assert versions(server)[-1][1] == 1200
        assert pump.send(600, fault=True) == []

        for action, body, status, words in [
            ("accept", {}, 400, "give either"),
            ("accept", {"incident": "none"}, 404, "no incident"),
            ("accept", {"from": "soon", "to": "later"}, 400, "not a time"),
            ("accept", {"from": when(-9), "to": when(-5)}, 400, "no rows"),
            ("rollback", {"version": 2**70}, 400, ""),
            ("rollback", {"version": 9}, 400, "it has 1, 2, 3, 4"),
            ("relearn", {"length": 5}, 400, "at least 100"),
            ("pause", {"for": "1h"}, 400, "unknown field"),
        ]:
            refused = act(server, action, **body)
            assert refused.status == status and words in refused.body["error"]
        refused = command("pause", config, "pumb", "--end")
        assert refused.returncode == 2 and "did you mean 'pump'" in refused.stderr
    assert "no daemon answers" in command("reference", config, "pump").stderr


@pytest.mark.parametrize("new_setting", [False, True])
def test_the_old_model_watches_while_relearning_outlasts_a_restart(tmp_path, new_setting):
    write_csv(tmp_path / "normal.csv", pump_rows(9000, 1000))
    with pump_daemon(tmp_path, reference={"file": "normal.csv"}) as server:
        pump = Pump(server)
        pump.send(100)
        assert command("reference", server.url, "pump", "relearn", "--length", "800").stdout
        assert pump.send(300, fault=True) == ["anomaly"]
        if new_setting:
            with open(server.argv[-1]) as file:
                text = file.read().replace("    source:", "    for: 2\n    source:")
            with open(server.argv[-1], "w") as file:
                file.write(text)
        crash(server)
        server.wait_until("pump", state="watching", reason="relearning: 300 rows of 800")
        assert pump.send(1200, fault=True) == []
        assert versions(server)[1:] == [("relearned on request", 800)]
        assert pump.send(200) == ["anomaly"]


def test_a_stopped_machine_and_one_under_maintenance_raise_nothing(tmp_path):
    settings = {"pause_when": 'state == "STOPPED"', "settle": "20s", "stale_after": "2s"}
    with pump_daemon(tmp_path, **settings) as server:
        pump = Pump(server)
        pump.send(500, state="RUNNING")
        pump.send(50, fault=True, state="stopped")
        pump.send(20, fault=True, state="RUNNING")
        pump.send(800, state="RUNNING")
        pump.send(300, fault=True, state="STOPPED")
        assert versions(server) == [("learned", 1000)]
        assert server.stream("pump")["channels"] == ["speed", "flow", "power"]
        earlier = server.alerts()
        assert {alert["kind"] for alert in earlier} <= {"stale"}
        crash(server)
        time.sleep(4)
        server.wait_until("pump", state="paused", reason='stopped: state == "STOPPED"', score=None)
        assert server.metric("omega_stream_state", state="paused") == 1
        assert server.alerts() == earlier

        assert command("pause", server.url, "pump", "--for", "1h").stdout.startswith("Paused until")
        crash(server)
        assert pump.send(300, fault=True, state="RUNNING") == []
        assert server.stream("pump")["reason"].startswith("maintenance until")
        assert act(server, "pause", duration="1s").status == 200
        server.wait_until("pump", state="stale")
        assert "anomaly" in pump.send(300, fault=True, state="RUNNING")


def test_readings_on_a_grid_with_a_token_and_an_odd_name(tmp_path):
    (tmp_path / "token").write_text("open sesame\n")
    block = {"source": {"type": "http", "split": "pump"}, "reference": {"rows": 600}}
    block |= {"pause_when": "state != running"}
    config = {"token": {"file": "token"}, "streams": {"plant": block}}
    name, headers = "hall/{1} ä", {"Authorization": "Bearer open sesame"}

    def send(first, count, **options):
        readings = [
            {"time": row["time"], "pump": name, "name": key, "value": value}
            for row in pump_rows(first, count, **{"state": "Running"} | options)
            for key, value in row.items()
            if key != "time"
        ]
        assert not server.post("plant", readings, headers).body["rejected"]

    with daemon(tmp_path, config) as server:
        send(0, 800)
        send(800, 100, state="Off")
        send(900, 300, fault=True)
        span = ["--from", when(700), "--to", when(1100)]
        done = command("reference", server.argv[-1], name, "accept", *span)
        assert done.stdout.startswith("Version 2: accepted 300 rows"), done.stderr
        assert "send the token" in command("reference", server.url, name).stderr


def test_machines_in_unsplit_json_stay_apart_after_a_restart(tmp_path):
    def rows(first, count):
        ones, twos = pump_rows(first, count, pump="P1"), pump_rows(first, count, pump="P2")
        return [row for pair in zip(ones, twos, strict=True) for row in pair]

    with pump_daemon(tmp_path, reference={"rows": 400}) as server:
        server.post("pump", rows(0, 600))
        server.wait_until("pump", state="watching")
        assert server.stream("pump")["channels"][::3] == ["P1.speed", "P2.speed"]
        crash(server)
        for row in rows(600, 10):
            assert server.post("pump", [row]).body["accepted"] == 3
        server.wait_until("pump", backlog=0, new_channels=[])
        assert not server.alerts()
