"""What the daemon keeps across a restart, a reload and an upgrade, and what it will not touch."""

import gzip
import resource
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from tests.servers import command, daemon
from tests.service.pumps import pump_rows, write_csv

HTTP = {"source": {"type": "http"}, "reference": {"rows": 400}}
# Never write this anew: it stands for the state that users already have.
KEPT = Path(__file__).parent / "state-format-1.sqlite.gz"
KEPT_STREAMS = {"pump": HTTP, "fans": HTTP | {"source": {"type": "http", "split": "fan"}}}


def start(folder, **streams):
    return daemon(folder, {"state_dir": "state", "streams": streams})


def kept_state(folder):
    (folder / "state").mkdir()
    path = folder / "state" / "state.sqlite"
    path.write_bytes(gzip.decompress(KEPT.read_bytes()))
    return path


def reload(server, **streams):
    path = Path(server.argv[-1])
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"streams": streams}))
    count = server.log.count("reloaded")
    server.process.send_signal(signal.SIGHUP)
    server.wait_for(lambda: server.log.count("reloaded") > count)


def test_the_first_format_still_opens(tmp_path):
    """It holds a pump in alarm, 50 rows in its log, a half-learned fan and an unsent alert."""
    kept_state(tmp_path)
    destinations = {"ops": {"type": "file", "path": "sent.jsonl"}}
    config = {"state_dir": "state", "destinations": destinations, "streams": KEPT_STREAMS}
    with daemon(tmp_path, config) as server:
        server.wait_until("pump", rows=750, backlog=0)
        assert server.post("pump", pump_rows(700, 50, fault=True)).body["duplicate"] == 50
        server.post("pump", pump_rows(750, 1500, fault=True))
        server.post("fans", pump_rows(250, 150, fan="f1"))
        server.wait_until("pump", rows=2250, backlog=0)
        server.wait_until("f1", state="watching", rows=400)
        (alert,) = server.alerts()
        assert (alert["state"], 200 <= alert["row"] < 300) == ("firing", True)
        server.post("pump", pump_rows(2250, 1500))
        server.wait_for(lambda: server.alerts(id=alert["id"], state="resolved"))
    assert len((tmp_path / "sent.jsonl").read_text().splitlines()) == 2
    assert "pump: this is another version: refitting from the stored reference" in server.log


def test_a_restart_refits_nothing_and_a_file_goes_on_where_it_was(tmp_path):
    rows = pump_rows(0, 600) + pump_rows(600, 100, fault=True)
    source = {"type": "file", "path": str(write_csv(tmp_path / "a.csv", rows)), "follow": True}
    with (server := start(tmp_path, pump=HTTP | {"source": source})):
        server.wait_until("pump", state="watching", rows=700, backlog=0)
        before, alerts, logged = server.stream("pump"), server.alerts(), len(server.log)
    with server:
        assert (server.stream("pump"), server.alerts()) == (before, alerts)
        write_csv(tmp_path / "a.csv", rows + pump_rows(700, 10, fault=True))
        server.wait_until("pump", rows=710)
    assert len(alerts) == 1
    assert "fit" not in server.log[logged:]


def test_a_reload_keeps_what_was_learned(tmp_path):
    with start(tmp_path, pump=HTTP, calm=HTTP, gone=HTTP) as server:
        for name in ("pump", "calm", "gone"):
            server.post(name, pump_rows(0, 600) + pump_rows(600, 100, fault=True))
        server.wait_for(lambda: len(server.alerts()) == 3)
        reload(server, pump=HTTP | {"windw": 5})
        assert server.metric("omega_config_last_reload_successful") == 0
        assert len(server.alerts(state="firing")) == 3

        # A setting that no fit can meet must not cost the reference.
        reload(server, pump=HTTP | {"min_change": {"flw": 1}}, calm=HTTP, new=HTTP)
        server.wait_until("pump", state="failed")
        assert server.metric("omega_config_last_reload_successful") == 1
        assert [alert["stream"] for alert in server.alerts(state="resolved")] == ["gone"]

        changed = HTTP | {"false_alarm_every": 5000, "ignore": ["power"]}
        reload(server, pump=changed, calm=HTTP, new=HTTP, gone=HTTP)
        for name in ("pump", "calm", "new"):
            assert server.post(name, pump_rows(700, 1000, fault=True)).body["accepted"] == 1000
        server.wait_until("pump", rows=1700, false_alarm_every=5000, channels=["speed", "flow"])
        server.wait_until("calm", rows=1700, state="watching")
        server.wait_until("gone", rows=700, state="watching")
        assert [alert["state"] for alert in server.alerts(stream="pump")] == ["firing"]
    assert "pump: its settings have changed: refitting from the stored reference" in server.log
    assert server.log.count("calm: watching") == 1


def test_history_and_removed_streams_go_only_after_keep_history(tmp_path):
    path = kept_state(tmp_path)
    for keep, alerts, streams in (("1d", 1, 3), ("1ms", 0, 1)):
        config = {"state_dir": "state", "keep_history": keep, "streams": {"other": HTTP}}
        with daemon(tmp_path, config) as server:
            assert len(server.alerts(state="resolved")) == len(server.alerts()) == alerts
        with closing(sqlite3.connect(path)) as database:
            assert len(database.execute("SELECT key FROM stream").fetchall()) == streams
    assert "pump: gone for longer than keep_history" in server.log


def change(sql):
    def apply(path):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(sql)

    return apply


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:40_000]), "is damaged"),
        (lambda path: path.write_bytes(b"time,flow\n" * 50), "is damaged"),
        (change("UPDATE reference SET body = substr(body, 1, 999)"), "is damaged"),
        (change("UPDATE log SET body = substr(body, 2)"), "is damaged"),
        (change("PRAGMA user_version = 99"), "from a newer omega-monitor"),
        (change("PRAGMA application_id = 7"), "another program"),
    ],
)
def test_unusable_state_is_named_and_left_alone(tmp_path, harm, message):
    harm(path := kept_state(tmp_path))
    before = path.read_bytes()
    ended = command("run", start(tmp_path, **KEPT_STREAMS).argv[-1])
    assert (ended.returncode, message in ended.stderr) == (2, True), ended.stderr
    assert len(ended.stderr.splitlines()) == 1
    assert path.read_bytes() == before


def test_a_second_daemon_is_refused_and_a_full_disk_loses_nothing(tmp_path):
    with start(tmp_path, pump=HTTP | {"reference": {"rows": 90_000}}) as server:
        second = command("run", server.argv[-1])
        assert (second.returncode, "another omega-monitor is using" in second.stderr) == (2, True)

        assert server.post("pump", pump_rows(0, 100)).status == 200
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (200_000, usual[1]))
        for first in (100, 20_100):
            reply = server.post("pump", pump_rows(first, 20_000))
            assert (reply.status, "cannot save the state" in reply.body["error"]) == (503, True)
        assert server.metric("omega_state_writable") == 0
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
        server.wait_for(lambda: server.post("pump", pump_rows(100, 20_000)).status == 200)
        server.process.kill()
    with server:
        assert server.stream("pump")["rows"] == 20_100
