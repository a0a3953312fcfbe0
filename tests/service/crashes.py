"""Kill the daemon at random moments while it is fed, and compare it with one left in peace."""

import json
import random
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from http.client import HTTPException

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from tests.feeds.test_mqtt import mosquitto
from tests.servers import daemon
from tests.service.pumps import pump_rows

REFERENCE, BATCH = 1000, 20


def batch(number):
    """After the reference, the last 10 batches of each 60 hold a fault."""
    first = number * BATCH
    return pump_rows(first, BATCH, fault=first >= REFERENCE and number % 60 >= 50 and number > 60)


class Sender(threading.Thread):
    """Sends batch after batch, each until it is acknowledged."""

    def __init__(self, send):
        super().__init__(daemon=True)
        self.send, self.sent, self.enough = send, 0, False

    def run(self):
        while not self.enough or self.sent < 200:
            while not self.send(batch(self.sent)):
                time.sleep(0.02)
            self.sent += 1
            time.sleep(0.01)


def crash(folder, transport, kills, seed):
    """Return how many rows were sent, how many alerts they raised, and the state at each kill."""
    chance, states = random.Random(seed), []
    with ExitStack() as stack:
        broker = stack.enter_context(mosquitto(folder)) if transport == "mqtt" else None
        server = stack.enter_context(daemon(folder, _config(broker, "killed")))
        server.wait_for(lambda: server.metric("omega_source_up"))
        sender = Sender(_publisher(broker, stack) if broker else partial(_post, server))
        stack.callback(setattr, sender, "enough", True)
        sender.start()
        for kill in range(kills):
            # The first kills fall while it collects, while it fits, and while it scores.
            if kill in (1, 2):
                server.wait_until(
                    "pump", **({"state": "watching"} if kill == 2 else {"progress": 1})
                )
            time.sleep(chance.uniform(0.05, 0.4 if kill < 2 else 3))
            record = server.stream("pump")
            states.append(record["reason"].partition(":")[0] or record["state"])
            server.kill_and_start()
        sender.enough = True
        server.wait_for(lambda: not sender.is_alive())
        rows = [row for number in range(sender.sent) for row in batch(number)]
        score, alerts = _outcome(server, len(rows))
        assert "Traceback" not in server.log
    with daemon(folder, _config(None, "spared")) as spared:
        for first in range(0, len(rows), 10_000):
            spared.wait_for(lambda first=first: _post(spared, rows[first : first + 10_000]))
        expected_score, expected = _outcome(spared, len(rows))
    assert alerts == expected
    assert score == pytest.approx(expected_score, rel=1e-6)
    assert alerts
    return len(rows), len(alerts), states


def _config(broker, state):
    source = {"type": "http"}
    if broker:
        source = {"type": "mqtt", "url": f"mqtt://127.0.0.1:{broker.port}", "topics": ["pump"]}
    stream = {"source": source, "reference": {"rows": REFERENCE}}
    return {"state_dir": state, "streams": {"pump": stream}}


def _post(server, rows):
    with suppress(OSError, HTTPException):
        return server.post("pump", rows).status == 200


def _publisher(broker, stack):
    client = Client(CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", broker.port)
    client.loop_start()
    stack.callback(client.loop_stop)
    stack.callback(client.disconnect)

    def publish(rows):
        for message in [client.publish("pump", json.dumps(row), qos=1) for row in rows]:
            message.wait_for_publish()
        return True

    return publish


def _outcome(server, rows):
    server.wait_for(lambda: server.stream("pump")["rows"] >= rows)
    server.wait_until("pump", state="watching", backlog=0)
    assert server.stream("pump")["rows"] == rows
    keys = ("id", "kind", "state", "row", "started_at", "onset_at", "ended_at", "channels")
    return server.stream("pump")["score"], [[a[key] for key in keys] for a in server.alerts()]
