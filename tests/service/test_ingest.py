"""Posting to one real daemon, in which each test has a stream of its own."""

import gzip
import json
import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.servers import daemon, program, request
from tests.service.pumps import START, pump_rows, write_csv

LEARNING = {"source": {"type": "http"}, "reference": {"rows": 100_000}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ingest")
    write_csv(folder / "normal.csv", pump_rows(0, 600))
    known = {"source": {"type": "http"}, "reference": {"file": "normal.csv"}}
    streams = dict.fromkeys(["mixed", "refused", "formats", "noisy", "crowded", "calm"], LEARNING)
    streams |= {"pump": known, "columns": known}
    streams["wide"] = LEARNING | {"reference": {"rows": 400}}
    streams["half"] = LEARNING | {"reference": {"rows": 400}}
    streams["replay"] = LEARNING | {"source": {"type": "file", "path": "normal.csv"}}
    with daemon(folder, {"state_dir": "state", "streams": streams}) as running:
        yield running
    assert running.process.returncode == 0
    assert "Traceback" not in running.log


def test_a_fault_fires_and_resolves_one_alert_that_names_the_sensor(server):
    server.post("pump", pump_rows(600, 300) + pump_rows(900, 100, fault=True))
    (alert,) = server.wait_for(lambda: server.alerts(stream="pump"))
    assert (alert["kind"], alert["state"], alert["channels"][0]) == ("anomaly", "firing", "flow")
    assert "2026-01-01T00:15:00Z" <= alert["started_at"] <= "2026-01-01T00:16:40Z"
    server.wait_until("pump", rows=400)
    assert server.metric("omega_alert_firing", stream="pump", kind="anomaly") == 1
    assert server.metric("omega_anomaly_score", stream="pump") > 1
    assert 0 <= server.metric("omega_subspace_score", stream="pump") <= 1
    assert "pump: anomaly alert FIRING" in server.log
    assert server.stream("pump")["firing"] == [alert]
    assert server.metric("omega_blame_ratio", stream="pump", channel="flow") > 0.5

    server.post("pump", pump_rows(1000, 1000))
    server.wait_until("pump", rows=1400)
    assert [(a["id"], a["state"]) for a in server.alerts(stream="pump")] == [
        (alert["id"], "resolved")
    ]
    assert server.metric("omega_alert_firing", stream="pump", kind="anomaly") == 0
    assert server.metric("omega_blame_ratio", stream="pump") is None
    assert server.metric("omega_anomaly_score", stream="pump") < 1
    assert server.metric("omega_anomaly_score_peak", stream="pump") >= alert["score"] > 1


def test_a_learning_stream_is_ready_and_shows_progress_but_no_score(server):
    server.post("half", pump_rows(0, 201))
    server.wait_until("half", state="learning", rows=201, score=None)
    assert server.metric("omega_learning_progress_ratio", stream="half") == pytest.approx(0.5, 0.01)
    assert server.metric("omega_anomaly_score", stream="half") is None
    assert server.get("/-/ready") == server.get("/-/healthy") == "OK\n"


def test_a_wide_stream_with_awkward_names_exports_at_most_40_valid_series(server):
    rows = [{} for _ in range(800)]
    for copy in range(10):
        for row, part in zip(rows, pump_rows(copy * 1000, 800), strict=True):
            row |= {f'{name} "°\\{copy}': part[name] for name in ("speed", "flow", "power")}
    for row in rows[-50:]:
        row['flow "°\\0'] += 3
    server.post("wide", rows)
    server.wait_until("wide", state="watching", rows=800, backlog=0)
    names = Counter(s.name for s in server.samples() if s.labels.get("stream") == "wide")
    assert names["omega_hsic"] >= 5
    assert names["omega_blame_ratio"] == 4
    assert names.total() <= 40
    argv = [program("promtool"), "check", "metrics"]
    lint = subprocess.run(argv, input=server.get("/metrics"), text=True, capture_output=True)
    assert (lint.returncode, lint.stdout + lint.stderr) == (0, "")


def test_bad_rows_are_rejected_by_index_and_repeats_count_once(server):
    rows = pump_rows(0, 5)
    rows[1], rows[3] = "text", rows[3] | {"time": "yesterday"}
    reply = server.post("mixed", rows)
    assert (reply.status, reply.body["accepted"], reply.body["duplicate"]) == (200, 3, 0)
    assert [bad["index"] for bad in reply.body["rejected"]] == [1, 3]
    assert "'yesterday'" in reply.body["rejected"][1]["reason"]
    reply = server.post("mixed", [rows[0], rows[4]])
    assert (reply.status, reply.body) == (200, {"accepted": 0, "duplicate": 2, "rejected": []})
    server.wait_until("mixed", rows=3)
    assert server.metric("omega_rows_total", stream="mixed") == 3


def test_rows_with_the_wrong_columns_are_refused(server):
    reply = server.post("columns", [{"time": START, "Durchfluss": 1.5}])
    assert (reply.status, reply.body["accepted"]) == (400, 0)
    assert "(Durchfluss) is in the reference (speed, flow, power)" in reply.body["error"]


@pytest.mark.parametrize(
    ("stream", "body", "headers", "status", "message"),
    [
        ("refused", b'[{"flow": 1', {}, 400, ""),
        ("refused", b"", {}, 400, ""),
        ("refused", bytes(range(256)), {}, 400, ""),
        ("refused", bytes(range(256)), {"Content-Type": "text/csv"}, 400, ""),
        ("refused", b"[" * 100_000, {}, 400, ""),
        ("refused", b'[{"time": "noon", "a": 1}]', {}, 400, "every row was rejected"),
        ("refused", b"plain text", {"Content-Encoding": "gzip"}, 400, "wrongly compressed"),
        ("refused", gzip.compress(b" " * 17 * 2**20), {"Content-Encoding": "gzip"}, 413, "16 MiB"),
        ("refused", b'[{"a": 1}]', {"Origin": "http://127.0.0.1:1"}, 403, "another origin"),
        ("refuse", b"[]", {}, 404, "did you mean 'refused'?"),
        ("replay", b"[]", {}, 409, "its source is not http"),
    ],
    ids=range(11),
)
def test_a_bad_request_gets_one_message(server, stream, body, headers, status, message):
    reply = server.post(stream, body, headers)
    assert reply.status == status
    assert reply.body["error"] and message in reply.body["error"]
    assert server.stream("refused")["rows"] == server.stream("refused")["backlog"] == 0


def test_every_format_gives_the_same_rows(server, tmp_path):
    """The duplicate check compares times and values, so it shows that they are the same."""
    rows = pump_rows(0, 50)
    assert server.post("formats", rows).body["accepted"] == 50
    table = write_csv(tmp_path / "rows.csv", rows).read_bytes()
    lines = "\n".join(map(json.dumps, rows)).encode()
    for body, headers in [
        (table, {"Content-Type": "text/csv"}),
        (table.replace(b",", b";").replace(b".", b","), {"Content-Type": "text/csv"}),
        (gzip.compress(table), {"Content-Type": "text/csv", "Content-Encoding": "gzip"}),
        (lines, {"Content-Type": "application/x-ndjson"}),
        (json.dumps(rows).encode(), {"Content-Type": "application/x-www-form-urlencoded"}),
    ]:
        reply = server.post("formats", body, headers)
        assert reply.body == {"accepted": 0, "duplicate": 50, "rejected": []}, headers
    reply = server.post("formats", table + b"noon,1,2,3\r\n", {"Content-Type": "text/csv"})
    assert [bad["index"] for bad in reply.body["rejected"]] == [51]


def test_malformed_messages_are_all_counted_but_rarely_logged(server):
    for _ in range(50):
        server.post("noisy", b"{")
    assert server.metric("omega_rejected_total", stream="noisy") == 50
    assert 1 <= server.log.count("WARNING noisy:") <= 3


def test_half_sent_bodies_are_bounded_and_cost_other_streams_nothing(server):
    head = "POST /api/v1/streams/crowded/rows HTTP/1.1\r\nHost: localhost\r\nContent-Length: "
    body = b'[{"a": 1}]' + b" " * 100
    with ExitStack() as stack:
        for _ in range(4):
            sender = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            sender.sendall(f"{head}{2**24}\r\n\r\n".encode() + b" " * (2**24 - 1))
        # A probe that overlapped the last bytes could have those refused instead.
        time.sleep(1)
        reply = server.post("crowded", body)
        assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
        assert server.post("calm", body).status == 200
    server.wait_for(lambda: server.post("crowded", body).status == 200)


def test_an_unknown_bucket_is_refused(server):
    reply = request(f"{server.url}/api/v2/write?bucket=pumpp", b"m a=1")
    assert (reply.status, "did you mean 'pump'?" in reply.body["error"]) == (404, True)
