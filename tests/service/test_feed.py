"""One source with many streams, and what silence means."""

import time

from influxdb_client import InfluxDBClient, Point
from influxdb_client.client.write_api import SYNCHRONOUS

from tests.servers import daemon, request
from tests.service.pumps import pump_rows, write_csv

SPLIT = {"source": {"type": "http", "split": "pump"}, "reference": {"rows": 400}}
CSV = {"Content-Type": "text/csv"}


def write_points(server, rows):
    points = [
        Point.from_dict(
            row | {"name": "motor"},
            "s",
            record_measurement_key="name",
            record_tag_keys=["pump"],
            record_field_keys=["speed", "flow", "power"],
        )
        for row in rows
    ]
    with InfluxDBClient(server.url, token="unused", org="plant", enable_gzip=True) as client:
        assert client.ping()
        client.write_api(SYNCHRONOUS).write("telegraf", record=points)


def test_an_influx_client_feeds_two_pumps_across_a_restart(tmp_path):
    history = pump_rows(0, 500, pump="P7") + pump_rows(1, 500, fault=True, pump="P8")
    write_csv(tmp_path / "normal.csv", sorted(history, key=lambda row: row["time"]))
    server = daemon(tmp_path, {"streams": {"pumps": SPLIT | {"reference": {"file": "normal.csv"}}}})
    with server:
        write_points(server, pump_rows(600, 100, pump="p7"))
        server.wait_until("p7", state="watching", rows=100)
    with server:
        # What is a fault in one pump is normal for the other.
        write_points(server, pump_rows(700, 200, pump="p7"))
        for pump in ("p7", "p8"):
            write_points(server, pump_rows(900, 200, fault=True, pump=pump))
        server.wait_until("p7", state="watching", rows=500, backlog=0)
        server.wait_until("p8", state="watching", rows=200, backlog=0)
        assert [(a["stream"], a["channels"][0]) for a in server.alerts()] == [("p7", "flow")]
        assert server.metric("omega_alert_firing", stream="p7", pump="p7", kind="anomaly") == 1

        assert request(f"{server.url}/query", b"q=CREATE+DATABASE+telegraf").status == 200
        line = b"motor,pump=p9 flow=1.5 1767225600\nnonsense"
        assert request(f"{server.url}/write?db=telegraf&precision=s", line).status == 204
        server.wait_until("p9", state="learning", rows=1)
        assert server.metric("omega_rejected_total", stream="pumps") == 1
        assert request(f"{server.url}/write", b"nonsense").status == 400


def test_streams_are_capped_and_go_stale_and_retire(tmp_path):
    block = SPLIT | {"max_streams": 2, "stale_after": "2s", "retire_after": "4s"}
    with daemon(tmp_path, {"streams": {"pumps": block}}) as server:
        reply = server.post("pumps", b"pump,flow\na,1.5\nb,2.5\nc,3.5\n,4.5\n", CSV).body
        assert reply["accepted"] == 2
        assert [(bad["index"], bad["reason"]) for bad in reply["rejected"]] == [
            (3, "no room for pump 'c': max_streams is 2"),
            (4, "nothing says which pump this is from"),
        ]

        def only_a_reports(probe):
            return lambda: server.post("pumps", b"pump,flow\na,1.5\n", CSV) and probe()

        server.wait_for(only_a_reports(lambda: server.alerts(stream="b", state="firing")))
        server.wait_for(only_a_reports(lambda: list(server.streams()) == ["a"]))
        assert [(a["stream"], a["kind"], a["state"]) for a in server.alerts()] == [
            ("b", "stale", "resolved")
        ]
        assert server.metric("omega_rows_total", stream="b") is None
        assert server.post("pumps", b"pump,flow\nc,1.5\n", CSV).status == 200


def test_a_dead_sender_raises_one_alert_and_retires_nothing(tmp_path):
    block = SPLIT | {"stale_after": "2s", "retire_after": "3s"}
    body = b"pump,flow\na,1.5\nb,2.5\nc,3.5\n"
    with daemon(tmp_path, {"streams": {"pumps": block}}) as server:
        server.post("pumps", body, CSV)
        server.wait_for(server.alerts)
        time.sleep(2.5)
        assert [(a["stream"], a["kind"]) for a in server.alerts()] == [("pumps", "stale")]
        firing = [s for s in server.samples() if s.name == "omega_alert_firing" and s.value]
        assert [s.labels for s in firing] == [{"stream": "pumps", "kind": "stale"}]
        assert [stream["state"] for stream in server.streams().values()] == ["stale"] * 3
        server.post("pumps", body, CSV)
        server.wait_for(lambda: server.alerts(stream="pumps", state="resolved"))
        assert not server.alerts(state="firing")


def test_keys_that_two_sources_share_make_separate_streams(tmp_path):
    with daemon(tmp_path, {"streams": {"north": SPLIT, "south": SPLIT}}) as server:
        for site in ("north", "south"):
            server.post(site, b"pump,flow\np7,1.5\n", CSV)
        assert {name: stream["labels"]["pump"] for name, stream in server.streams().items()} == {
            "p7": "p7",
            "south/p7": "p7",
        }
