import socket
import subprocess

import pytest

from monitor.cli.main import main
from tests.servers import COMMAND, Daemon, command, free_port
from tests.service.pumps import pump_rows, write_csv


@pytest.fixture
def config(tmp_path):
    write_csv(tmp_path / "normal.csv", pump_rows(0, 400))
    write_csv(tmp_path / "short.csv", pump_rows(0, 20))
    (tmp_path / "other.csv").write_text("a,b\n1.5,2.5\n")
    (tmp_path / "empty.csv").touch()
    (tmp_path / "binary.csv").write_bytes(bytes(range(256)) * 9)

    def write(source="{type: http}", reference="normal.csv", port=0):
        path = tmp_path / "c.yaml"
        stream = f"{{source: {source}, reference: {{file: {reference}}}}}"
        path.write_text(f"listen: 127.0.0.1:{port}\nstreams:\n  pump: {stream}\n")
        return path

    return write


def test_it_says_what_it_understood(config, capsys):
    assert main(["check", str(config())]) == 0
    output = capsys.readouterr().out
    for text in ("pump: one stream from http", "400 rows", "speed, flow, power", "is valid"):
        assert text in output


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        ("normal.csv", "empty.csv", "empty.csv: is empty"),
        ("normal.csv", "binary.csv", "binary.csv: "),
        ("normal.csv", "short.csv", "too short to learn from: it has 20 rows"),
        ("empty.csv", "normal.csv", "empty.csv: is empty"),
        ("binary.csv", "normal.csv", "binary.csv: "),
        ("other.csv", "normal.csv", "none of its channels (a, b) is in the reference"),
    ],
)
def test_a_bad_file_is_one_message(config, capsys, source, reference, message):
    assert main(["check", str(config(f"{{type: file, path: {source}}}", reference))]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "c.yaml:3: streams.pump: " in line
    assert message in line


def test_run_refuses_a_bad_reference_and_a_port_in_use(config):
    short = command("run", config(reference="short.csv"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = command("run", config(port=taken.getsockname()[1]))
    for result, message in ((short, "too short"), (busy, "Address already in use")):
        assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
        assert message in result.stderr


def imported(path):
    argv = [COMMAND[0], "-X", "importtime", *COMMAND[1:], "check", path]
    imports = subprocess.run(argv, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in imports.splitlines()}


def test_it_imports_nothing_heavy_unless_it_has_a_file_to_read(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text("streams: {a: {source: {type: http}, reference: {rows: 500}}}")
    assert imported(path) & {"yaml", "numpy", "polars", "aiohttp", "numba"} == {"yaml"}


def test_reading_a_reference_imports_neither_the_engine_nor_the_network(config):
    assert imported(config()) & {"polars", "numba", "scipy", "asyncio", "ssl"} == {"polars"}


def test_live_previews_what_is_posted_and_leaves_it_with_the_sender(config, tmp_path):
    port = free_port()
    argv = [*COMMAND, "check", "--live", "--duration", "2s", config(port=port)]
    with Daemon(argv, port, tmp_path) as server:
        assert server.post("pump", [{"speed": 1.5, "Flow": 2.5, "note": "hi"}]).status == 429
        assert server.process.wait(60) == 0
    assert "Stream pump: speed, Flow (1 received)" in server.log
    assert "Not in the reference: Flow" in server.log
    assert "In the reference, but not heard: flow, power" in server.log
    assert "Left out 'note'" in server.log


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", "up to 0.23 a week"),
        ("false_alarm_every: 2d, budget_shared_by: 7", "up to 0.5 a week"),
        ("false_alarm_every: 6048, reference: {file: normal.csv}", "up to 100 a week"),
        ("interval: 1m", "up to 0.1 a week"),
        ("false_alarm_every: 5000", "one in 5,000 rows"),
        ("source: {type: http, split: p}, max_streams: 60", "each p, and 14 if there are 60"),
        ("source: {type: http, split: p}, budget_shared_by: 60", "and 0.23 if there are 60"),
    ],
)
def test_it_says_how_many_false_alerts_to_expect(settings, expected, config, capsys):
    usual = "{source: {type: http}, reference: {rows: 500}}"
    (path := config()).write_text(f"streams: {{a: {{<<: {usual}, {settings}}}}}")
    assert main(["check", str(path)]) == 0
    assert expected in capsys.readouterr().out
