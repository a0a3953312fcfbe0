"""Scanning several files, here and on Ray, and what is refused before Ray is imported."""

import subprocess
import sys

import pytest

from monitor.cli.main import main
from tests.servers import command, free_port
from tests.service.pumps import pump_rows, write_csv

FLAGS = ["--reference-rows=1000", "--scores=s.csv", "--alerts=a.jsonl"]
FILES = ["good.csv", "absent.csv", "bad.csv"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "good.csv", pump_rows(0, 1200))
    write_csv(tmp_path / "bad.csv", pump_rows(0, 1100) + pump_rows(1100, 50, fault=True))


def take(folder, pattern):
    results = {path.name: path.read_bytes() for path in folder.glob(pattern)}
    for name in results:
        (folder / name).unlink()
    return results


def test_each_of_several_files_is_scanned_as_if_alone(tmp_path, capsys):
    assert main(["scan", *FILES, *FLAGS]) == 2
    together, results = capsys.readouterr(), take(tmp_path, "?-*")
    assert together.err.count("\n") == 1 and "absent.csv" in together.err
    assert b"firing" in results["a-bad.jsonl"] and len(results) == 4
    for name in ("good", "bad"):
        assert main(["scan", f"{name}.csv", *FLAGS]) == 0
        expected = {"s.csv": results[f"s-{name}.csv"], "a.jsonl": results[f"a-{name}.jsonl"]}
        assert take(tmp_path, "?.*") == expected
    assert capsys.readouterr().out == together.out


@pytest.mark.cluster
def test_ray_gives_the_local_results(tmp_path, nodes, capsys):
    assert main(["scan", *FILES, *FLAGS]) == 2
    local, results = capsys.readouterr(), take(tmp_path, "?-*")
    remote = command("scan", *FILES, *FLAGS, "--ray", nodes.address)
    assert (remote.returncode, remote.stdout, remote.stderr) == (2, local.out, local.err)
    assert take(tmp_path, "?-*") == results


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("good.csv --ray local", "HOST:PORT"),
        ("good.csv --ray=", "HOST:PORT"),
        ("good.csv --ray 127.0.0.1:99999", "HOST:PORT"),
        ("good.csv --ray 127.0.0.1:{port}", "cannot connect"),
        ("--ray 127.0.0.1:{port}", "give one FILE"),
        ("good.csv -", "standard input"),
        ("good.csv old/good.csv", "cannot write s-good.csv"),
        ("good.csv s-good.csv", "cannot write s-good.csv"),
    ],
)
def test_refusals(words, message, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert main(["scan", *words.format(port=free_port()).split(), *FLAGS]) == 2
    assert message in capsys.readouterr().err


def test_one_machine_never_imports_ray():
    code = "import sys, monitor.cli.scans, monitor.service.daemon; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
