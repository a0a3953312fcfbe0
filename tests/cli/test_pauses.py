import csv
import json

import pytest

from monitor.cli.main import main
from tests.service.pumps import pump_rows, write_csv


def shifts(first):
    """Stops of 100 rows in every 500, in which the flow is off its curve."""
    rows = []
    for start in range(first, first + 2000, 500):
        rows += pump_rows(start, 400, state="Running", contactor=1)
        rows += pump_rows(start + 400, 100, fault=True, state="Stopped", contactor=0)
    return rows


def long_form(rows):
    return [{"time": r["time"], "tag": k, "value": r[k]} for r in rows for k in r if k != "time"]


@pytest.mark.parametrize("shape", [list, long_form])
@pytest.mark.parametrize("condition", ["state == STOPPED", "contactor < 1"])
def test_a_scan_and_its_reference_pause_by_a_text_or_ignored_column(tmp_path, shape, condition):
    normal = write_csv(tmp_path / "normal.csv", shape(shifts(0)))
    fault = pump_rows(4000, 200, fault=True, state="Running", contactor=1)
    data = write_csv(tmp_path / "data.csv", shape(shifts(2000) + fault))
    alerts, scores = tmp_path / "alerts.jsonl", tmp_path / "scores.csv"
    flags = ["--reference", normal, "--ignore", "contactor", "--alerts", alerts, "--scores", scores]
    assert main(["scan", str(data), "--pause-when", condition, *map(str, flags)]) == 0
    (alert,) = map(json.loads, alerts.read_text().splitlines())
    assert 2000 <= alert["row"] < 2050 and set(alert["channels"]) <= {"speed", "flow", "power"}
    lines = list(csv.DictReader(scores.read_text().splitlines()))
    assert len(lines) == 2200 and lines[399]["score"]
    assert not any(line["score"] for line in lines[400:500])


def test_a_misspelt_name_is_refused(tmp_path, capsys):
    data = str(write_csv(tmp_path / "data.csv", shifts(0)))
    assert main(["scan", data, "--reference-rows", "400", "--pause-when", "sped < 1"]) == 2
    assert "pause_when reads 'sped'" in capsys.readouterr().err


def test_a_settling_time_needs_times(tmp_path, capsys):
    rows = [{name: row[name] for name in ("speed", "flow", "state")} for row in shifts(0)]
    scan = ["scan", str(write_csv(tmp_path / "data.csv", rows)), "--reference-rows", "400"]
    scan += ["--pause-when", "state == stopped", "--settle"]
    assert main([*scan, "10"]) == 0
    assert main([*scan, "10s"]) == 2
    assert "the rows have no times" in capsys.readouterr().err


def test_a_reference_of_ranges(tmp_path, capsys):
    data = str(write_csv(tmp_path / "data.csv", pump_rows(0, 1000)))
    flags = ["--reference-range", "2026-01-01", "2026-01-01 00:10"]
    flags += ["--exclude", "2026-01-01 00:01", "2026-01-01 00:02"]
    assert main(["scan", data, *flags]) == 0
    assert main(["scan", data, "--reference", data, *flags]) == 0
    shown = capsys.readouterr().out
    assert shown.count("from 540 rows") == 2 and "in 400 rows" in shown


def test_daily_gaps_do_not_stretch_the_interval(tmp_path, capsys):
    rows = pump_rows(0, 300)
    for number, row in enumerate(rows):
        row["time"] = rows[0]["time"] + 3600 * (number // 8 * 24 + number % 8)
    assert main(["scan", str(write_csv(tmp_path / "d.csv", rows)), "--reference-rows", "200"]) == 0
    shown = capsys.readouterr().out
    assert "every 1 h" in " ".join(shown.split()) and "1h apart" in shown
