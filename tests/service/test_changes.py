"""What the user has taught a stream outlasts restarts, and changes of its configuration."""

import pytest

from tests.servers import command
from tests.service.pumps import pump_rows, write_csv
from tests.service.test_state import reload, start
from tests.service.test_upkeep import Pump, act, crash, versions, when

HTTP = {"source": {"type": "http"}}
FILE = HTTP | {"reference": {"file": "normal.csv"}}


def watts(row):
    return row | {"power": f"{row['power'] * 1000:.1f} W"}


def kilowatts(row):
    return row | {"power": f"{row['power']} kW"}


def accept_a_mode(server, change=dict):
    pump = Pump(server)
    pump.send(1200, change)
    assert pump.send(600, change, fault=True) == ["anomaly"]
    assert act(server, "accept", **{"from": when(1200), "to": when(1800)}).status == 200
    assert pump.send(600, change, fault=True) == []
    return pump


def settled(server, first, count, **options):
    """Post rows, and return what fires once the grid has taken nearly all of them."""
    before = server.stream("pump")["rows"]
    server.post("pump", pump_rows(first, count, **options))
    server.wait_for(lambda: server.stream("pump")["rows"] > before + count // 2 - 50)
    server.wait_until("pump", state="watching", backlog=0)
    return [alert["kind"] for alert in server.stream("pump")["firing"]]


def test_units_outlast_a_restart_in_json_and_csv(tmp_path):
    with start(tmp_path, pump=HTTP | {"reference": {"rows": 1000}}) as server:
        pump = Pump(server)
        pump.send(1100, watts)
        crash(server)
        odd = server.post("pump", [pump_rows(1100, 1)[0] | {"power": "3 hp"}])
        assert "'3 hp' is not a number in W" in str(odd.body)
        assert pump.send(200, kilowatts) == []
        table = write_csv(tmp_path / "more.csv", list(map(kilowatts, pump_rows(1300, 200))))
        server.post("pump", table.read_bytes(), {"Content-Type": "text/csv"})
        server.wait_until("pump", rows=1500, backlog=0)
        assert not server.alerts()


@pytest.mark.parametrize("flag", ["--reference", "--model"])
def test_a_scanned_file_is_read_in_the_units_of_the_reference(tmp_path, flag):
    normal = write_csv(tmp_path / "normal.csv", list(map(watts, pump_rows(0, 1000))))
    if flag == "--model":
        command("fit", normal, "-o", normal := tmp_path / "model")
    rows, alerts = pump_rows(1000, 300), tmp_path / "alerts.jsonl"
    later = write_csv(tmp_path / "later.csv", list(map(kilowatts, rows)))
    done = command("scan", later, flag, normal, "--alerts", alerts)
    assert (done.returncode, alerts.read_text()) == (0, ""), done.stderr
    write_csv(later, [row | {"power": f"{row['power']} hp"} for row in rows])
    assert "'power' is in hp here, but in W" in command("scan", later, flag, normal).stderr


def test_accepted_rows_outlast_a_new_file_even_in_another_unit(tmp_path):
    write_csv(tmp_path / "normal.csv", list(map(watts, pump_rows(9000, 1000))))
    with start(tmp_path, pump=FILE) as server:
        pump = accept_a_mode(server, kilowatts)
        write_csv(tmp_path / "normal.csv", list(map(kilowatts, pump_rows(20_000, 1100))))
        reload(server, pump=FILE)
        assert pump.send(600, watts, fault=True) == []
        assert [rows for _, rows in versions(server)] == [1000, 1600, 1700]
        assert act(server, "rollback", version=1).status == 200
        assert pump.send(600, watts) == []
        assert pump.send(200, watts, fault=True) == ["anomaly"]
    assert "with the 600 rows that were accepted; version 2 is kept" in server.log


@pytest.mark.parametrize("block", [FILE, HTTP | {"reference": {"rows": 1000}}])
def test_accepted_rows_and_versions_outlast_a_new_interval(tmp_path, block):
    write_csv(tmp_path / "normal.csv", pump_rows(9000, 1000))
    with start(tmp_path, pump=block) as server:
        accept_a_mode(server)
        if block != FILE:  # With a file, this reload would be refused.
            reload(server, pump=block | {"interval": "1h"})
            server.wait_until("pump", state="failed")
        reload(server, pump=block | {"interval": "2s"})
        assert settled(server, 2400, 1200, fault=True) == []
        assert act(server, "rollback", version=1).status == 200
        assert settled(server, 3600, 400, fault=True) == ["anomaly"]


def test_a_relearned_reference_outlasts_new_names_for_the_same_file(tmp_path):
    write_csv(tmp_path / "normal.csv", pump_rows(9000, 1000))
    with start(tmp_path, pump=FILE) as server:
        pump = Pump(server)
        pump.send(100)
        act(server, "relearn")
        assert pump.send(1600, fault=True) == []
        reload(server, pump=FILE | {"rename": {"flow": "outflow"}})
        assert pump.send(600, fault=True) == []
        assert server.stream("pump")["channels"] == ["speed", "outflow", "power"]
        assert [why for why, _ in versions(server)][1:] == ["relearned on request"]


@pytest.mark.parametrize("grid", [{}, {"interval": "1s"}])
def test_machines_that_post_one_row_at_a_time_leave_no_unnamed_channels(tmp_path, grid):
    ones, twos = pump_rows(0, 900, pump="P1"), pump_rows(0, 900, pump="P2")
    rows = [row for pair in zip(ones, twos, strict=True) for row in pair]
    with start(tmp_path, pump=HTTP | {"reference": {"rows": 400}} | grid) as server:
        for row in rows[:10]:
            server.post("pump", [row])
        server.post("pump", rows[10:])
        server.wait_until("pump", state="watching", backlog=0)
        found = server.stream("pump")
        assert not server.alerts()
        assert sorted(found["channels"]) == [
            f"{pump}.{name}" for pump in ("P1", "P2") for name in ("flow", "power", "speed")
        ]
        assert not found["new_channels"]


def test_a_rename_can_be_corrected_and_undone(tmp_path):
    block = HTTP | {"reference": {"rows": 1000}}
    with start(tmp_path, pump=block | {"rename": {"power": "pwer"}}) as server:
        pump = Pump(server)
        pump.send(600, watts)
        for name in ("load", "drive", "power"):
            reload(server, pump=block | {"rename": {"power": name} if name != "power" else {}})
            assert pump.send(600, kilowatts) == []
            assert server.stream("pump")["channels"] == ["speed", "flow", name]
        assert "no earlier version" in act(server, "rollback").body["error"]
        assert act(server, "relearn", length=10**30).status == 200
        assert not server.alerts()


@pytest.mark.parametrize("change", ["unit", "interval"])
def test_rows_are_accepted_in_the_unit_and_interval_that_have_come_since(tmp_path, change):
    write_csv(tmp_path / "normal.csv", list(map(watts, pump_rows(9000, 1000))))
    with start(tmp_path, pump=FILE) as server:
        pump = Pump(server)
        pump.send(1200, watts)
        assert pump.send(600, watts, fault=True) == ["anomaly"]
        if change == "unit":
            write_csv(tmp_path / "normal.csv", list(map(kilowatts, pump_rows(9000, 1000))))
        reload(server, pump=FILE | ({"interval": "2s"} if change == "interval" else {}))
        server.wait_until("pump", state="watching", backlog=0)
        reply = act(server, "accept", **{"from": when(1200), "to": when(1800)})
        assert f"accepted {600 if change == 'unit' else 300} rows" in reply.body["message"]
        if change == "unit":
            assert pump.send(900, kilowatts, fault=True) == []
