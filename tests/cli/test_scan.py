import csv
import json
import subprocess
import sys

import numpy as np
import pytest

import monitor
from monitor.cli.main import main
from monitor.stream.durations import format_time
from tests.servers import daemon
from tests.stream.drive import NAMES, at, pump

FAULTY = pump(1000, fault=(700, 800))


def stamp(second):
    return format_time(int(at(second)))


def write(path, values, names=NAMES, timed=True, start=0):
    with open(path, "w", newline="") as file:
        lines = [[stamp(start + t)] * timed + row for t, row in enumerate(values.tolist())]
        csv.writer(file).writerows([["time"] * timed + list(names), *lines])


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("pump.csv", FAULTY)
    write("normal.csv", FAULTY[:400])


def scan(flags):
    assert main(["scan", *flags.split(), "--scores", "s.csv", "--alerts", "a.jsonl"]) == 0
    with open("a.jsonl") as file:
        return table("s.csv"), [json.loads(line) for line in file]


def test_it_gives_the_engines_verdicts_and_tells_the_story(capsys):
    scores, (fired, resolved) = scan("pump.csv --reference-rows 400")
    engine = monitor.Monitor(false_alarm_every=30 * 86_400).fit(FAULTY[:400], channels=NAMES)
    expected = engine.process(FAULTY[400:])
    assert [line["time"] for line in scores] == [stamp(t) for t in range(400, 1000)]
    np.testing.assert_allclose([float(s["score"] or "nan") for s in scores], expected.score, 1e-6)
    assert [int(line["alarm"]) for line in scores] == expected.alarm.tolist()
    assert (fired["stream"], fired["channels"][0], resolved["id"]) == (
        "pump.csv",
        "flow",
        fired["id"],
    )
    assert fired["started_at"] == stamp(400 + expected.events[0].row)
    shown = capsys.readouterr().out
    for part in ("1,000 rows", "pump.csv: 1 incident in 600 rows", "2027-01-05 08:11", "flow"):
        assert part in shown


def test_a_reference_file_long_form_and_a_duration_all_give_the_same_verdicts():
    expected, _ = scan("pump.csv --reference-rows 400")
    write("rest.csv", FAULTY[400:, ::-1], NAMES[::-1], start=400)
    with open("long.csv", "w") as file:
        file.write("time,tag,value\n")
        for name, column in zip(NAMES, FAULTY.T, strict=True):
            file.writelines(f"{stamp(t)},{name},{value}\n" for t, value in enumerate(column))
    for flags in (
        "rest.csv --reference normal.csv",
        "long.csv --reference-rows 400",
        "pump.csv --reference-duration 400s",
    ):
        scores, _ = scan(flags)
        assert [(s["time"], s["alarm"]) for s in scores] == [
            (s["time"], s["alarm"]) for s in expected
        ]


def test_the_daemon_raises_the_alerts_that_the_scan_did(tmp_path):
    stream = {"source": {"type": "http"}, "reference": {"rows": 200}, "interval": "2s"}
    records = [
        {"time": stamp(t), name: value}
        for t, row in enumerate(FAULTY.tolist())
        for name, value in zip(NAMES, row, strict=True)
    ]
    # Each is up to three seconds out of order, and each request is sent twice.
    order = np.argsort(np.arange(3000) + np.random.default_rng(0).uniform(0, 9, 3000))
    with daemon(tmp_path, {"streams": {"p7": stream | {"aggregate": "mean"}}}) as live:
        for part in np.split(order, 20):
            replies = [live.post("p7", [records[i] for i in part]).body for _ in range(2)]
            assert [reply["duplicate"] for reply in replies] == [0, 150]
        (alert,) = live.wait_for(lambda: live.alerts(state="resolved"))
    _, (_, expected) = scan(f"pump.csv --config monitor-{live.port}.yaml")
    for key in ("id", "started_at", "ended_at", "summary"):
        assert alert[key] == expected[key]


def test_without_times_it_counts_rows():
    write("plain.csv", FAULTY, timed=False)
    scores, alerts = scan("plain.csv --reference-rows 400")
    assert (scores[0]["row"], "time" in scores[0], alerts[0]["started_at"]) == ("0", False, None)


def test_a_file_of_many_machines_and_names_that_stay_text(capsys):
    machines = ("=1+1", "[bold]p8", "dead")
    values = np.c_[FAULTY, pump(1000, seed=5), np.full((1000, 3), np.nan)]
    values[:50, 6:] = pump(50)
    write("plant.csv", values, [f"{machine}_{name}.PV" for machine in machines for name in NAMES])
    scores, alerts = scan("plant.csv --reference-rows 400 --pattern {stream}_{channel}.PV")
    assert {alert["stream"] for alert in alerts if alert["kind"] == "anomaly"} == {"=1+1"}
    assert sum(line["stream"] == "'=1+1" for line in scores) == 600
    assert "[bold]p8: no incidents in 600 rows" in capsys.readouterr().out


@pytest.mark.parametrize("flags", ["--split pump --reference past.csv", "--config c.yaml"])
def test_machines_named_in_a_column_each_get_their_own_reference(flags, tmp_path):
    machines = {"P7": FAULTY, "P8": 3 * pump(1000, seed=5)}
    for path, span, spell in (
        ("past.csv", range(400), str.lower),
        ("now.csv", range(400, 1000), str),
    ):
        lines = [[stamp(t), spell(name), *v[t]] for t in span for name, v in machines.items()]
        with open(path, "w", newline="") as file:
            csv.writer(file).writerows([["time", "pump", *NAMES], *lines])
    stream = {"source": {"type": "http", "split": "pump"}, "reference": {"file": "past.csv"}}
    (tmp_path / "c.yaml").write_text(json.dumps({"streams": {"pumps": stream}}))
    scores, alerts = scan(f"now.csv {flags}")
    assert [line["stream"] for line in scores].count("P8") == 600
    assert [(alert["stream"], alert["state"]) for alert in alerts] == [
        ("P7", "firing"),
        ("P7", "resolved"),
    ]
    assert len(scan("pump.csv --config c.yaml --reference-rows 400")[0]) == 600


def test_a_configured_stream_is_scanned_with_its_own_settings(tmp_path, capsys):
    stream = {"source": {"type": "http"}, "reference": {"file": "normal.csv"}, "ignore": ["flow"]}
    config = {"streams": {"p7": stream | {"false_alarm_every": "2d"}}}
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    assert scan("pump.csv --config c.yaml")[1] == []
    assert "172,800 rows (2d)" in capsys.readouterr().out
    scan("pump.csv --config c.yaml --stream p7 --false-alarm-every 1d")
    assert "86,400 rows (1d)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("pump.csv", "say what was normal"),
        ("absent.csv --reference-rows 400", "absent.csv"),
        ("pump.csv --reference-rows 5", "too short"),
        ("pump.csv --reference short.csv", "cannot learn from the reference"),
        ("pump.csv --reference-rows 1000", "leaves none to scan"),
        ("other.csv --reference normal.csv", "did you mean 'Flow rate'"),
        ("pump.csv --reference-rows 400 --scores pump.csv", "already uses that file"),
        ("pump.csv --reference-rows 400 --alerts no/a.jsonl", "there is no folder"),
        ("pump.csv --reference-rows 400 --false-alarm-every often", "not a duration"),
        ("pump.csv --reference=", "is empty"),
        ("pump.csv --reference-rows 400 --interval 1us", "far too short"),
        ("plain.csv --reference-rows 400 --for 1m", "no times"),
        ("plain.csv --reference-duration 1h", "no times"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(flags, message, capsys):
    write("short.csv", FAULTY[:20])
    write("other.csv", FAULTY, ("Flow rate", *NAMES[1:]))
    write("plain.csv", FAULTY, timed=False)
    assert main(["scan", *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert len(table("pump.csv")) == 1000


@pytest.mark.parametrize("command", ["", "scan", "pairs"])
def test_help_imports_nothing_heavy(command):
    code = "import sys; from monitor.cli.main import main; main(sys.argv[1:])"
    argv = [sys.executable, "-X", "importtime", "-c", code, *command.split(), "--help"]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numpy", "polars", "rich", "aiohttp"}
