"""The daemon on three real Ray nodes, against the same daemon in one process."""

import json
import os
import signal
from contextlib import suppress

import pytest

from tests.cluster.nodes import add_node, kill_node, on_ray
from tests.servers import daemon, request
from tests.service.pumps import pump_rows
from tests.sinks.receivers import alertmanager, webhook

pytestmark = pytest.mark.cluster
JSON = {"Content-Type": "application/json"}
PUMPS = ("a", "b", "c", "d")
STREAMS = {"plant": {"source": {"type": "http", "split": "pump"}, "reference": {"rows": 1000}}}


class Plant:
    """Sends the same rows to a front on Ray and to a daemon on its own."""

    def __init__(self, *servers):
        self.servers, self.rows = servers, 0

    def send(self, count, faulty=()):
        rows = [r for p in PUMPS for r in pump_rows(self.rows, count, fault=p in faulty, pump=p)]
        for server in self.servers:
            assert server.post("plant", rows).body["accepted"] == len(rows)
        self.rows += count

    def assert_same(self):
        (scores, alerts), (expected_scores, expected) = map(self._outcome, self.servers)
        assert alerts == expected
        assert scores == pytest.approx(expected_scores, rel=1e-6)

    def _outcome(self, server):
        for pump in PUMPS:
            server.wait_until(pump, state="watching", backlog=0)
            assert server.metric("omega_rows_total", stream=pump) == self.rows
        assert "Traceback" not in server.log and "usable checkpoint" not in server.log
        keys = ("id", "kind", "state", "row", "started_at", "onset_at", "ended_at", "channels")
        alerts = sorted([alert[key] for key in keys] for alert in server.alerts())
        streams = server.streams()
        return [streams[pump]["score"] for pump in PUMPS], (alerts, streams["c"]["reference"])


def workers(front):
    return {worker["name"]: worker for worker in front.get("/api/v1/workers")}


def shares(front):
    return [worker["streams"] for worker in workers(front).values()]


@pytest.fixture
def alone(tmp_path):
    with daemon(tmp_path, {"streams": STREAMS}) as server:
        yield server


def test_a_node_dies_in_an_incident_and_then_all_do(tmp_path, nodes, alone):
    with webhook() as pager, alertmanager(tmp_path, pager) as am:
        sink = {"type": "alertmanager", "urls": am.url, "resend": "3s"}
        config = {"streams": STREAMS, "destinations": {"am": sink}}
        with on_ray(daemon(tmp_path, config), nodes) as front:
            plant = Plant(front, alone)
            plant.send(1100)
            plant.send(50, faulty="a")
            front.wait_for(lambda: pager.bodies)
            plant.send(30, faulty="a")  # Scored, but in no checkpoint.
            plant.assert_same()
            assert shares(front) == [2, 2]
            victim = workers(front)[front.stream("a")["worker"]]

            os.kill(victim["pid"], signal.SIGSTOP)
            plant.send(30, faulty="a")  # On its way when the node dies.
            front.wait_for(lambda: front.metric("omega_worker_lag_seconds", worker=victim["name"]))
            kill_node(nodes, victim)
            os.kill(victim["pid"], signal.SIGKILL)
            front.wait_until("a", state="failed", score=None)
            plant.send(30, faulty="a")
            plant.assert_same()
            assert len(am.alerts()) == 1

            front.wait_for(lambda: shares(front) == [2, 2])
            assert workers(front)[victim["name"]]["node"] != victim["node"]
            assert front.get("/api/v1/streams/a")["history"]["x"]

            kill_node(nodes, workers(front)[victim["name"]])
            for pump in PUMPS:
                front.wait_until(pump, state="failed", score=None)
            assert front.metric("omega_worker_up", worker=victim["name"]) == 0
            assert front.metric("omega_alert_firing", stream="a", kind="anomaly") == 1
            assert front.get("/api/v1/streams/a")["history"] is None
            plant.send(2000)
            add_node(nodes)
            add_node(nodes)
            plant.assert_same()
            front.wait_for(lambda: len(pager.bodies) > 1)
            pages = [
                (a["labels"]["stream"], a["status"]) for b in pager.bodies for a in b["alerts"]
            ]
            assert pages == [("a", "firing"), ("a", "resolved")]


def test_one_state_serves_any_workers_beside_another_front(tmp_path, nodes, alone):
    front = daemon(tmp_path, {"streams": STREAMS})
    plant, local = Plant(front, alone), list(front.argv)
    with on_ray(daemon(tmp_path, {"streams": STREAMS}), nodes, 1) as other:
        other.post("plant", pump_rows(0, 7, pump="a"))
        with on_ray(front, nodes, 1):
            plant.send(1100)
            plant.assert_same()
            plant.send(50, faulty="b")
            front.process.kill()
        with on_ray(front, nodes, 2):
            plant.send(50, faulty="bc")
            plant.assert_same()
            for server in plant.servers:
                body = json.dumps({"incident": server.alerts(stream="c")[0]["id"]}).encode()
                assert request(f"{server.url}/api/v1/streams/c/accept", body, JSON).status == 200
                server.wait_for(lambda server=server: server.alerts(stream="c", state="resolved"))
            plant.send(50)
            plant.assert_same()
            assert front.stop() == 0
        other.wait_until("a", rows=7, state="learning")
    front.argv = local
    with front:
        plant.send(2000)
        plant.assert_same()
        assert [alert["stream"] for alert in front.alerts(state="resolved")].count("b") == 1


def test_a_worker_that_hangs_is_given_up_and_not_heard_again(tmp_path, nodes, alone):
    with on_ray(daemon(tmp_path, {"streams": STREAMS}), nodes) as front:
        plant = Plant(front, alone)
        plant.send(1100)
        plant.assert_same()
        victim = workers(front)[front.stream("a")["worker"]]
        os.kill(victim["pid"], signal.SIGSTOP)
        plant.send(50, faulty="a")
        front.wait_for(lambda: front.alerts(state="firing"))
        with suppress(ProcessLookupError):
            os.kill(victim["pid"], signal.SIGCONT)  # It still has those rows to score.
        front.wait_for(lambda: shares(front) == [2, 2])
        plant.send(2000)
        plant.assert_same()
