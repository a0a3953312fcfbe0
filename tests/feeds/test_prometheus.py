"""Against a real Prometheus, with a written history and a real node-exporter."""

import json
import math
import subprocess
import time
from datetime import datetime, timedelta

import pytest

from monitor.credentials import Secret, Tls
from monitor.errors import InputError
from monitor.feeds.prometheus import NODE_EXPORTER, PrometheusSource
from monitor.feeds.reading import ReadSettings
from tests.feeds.intakes import cells, certificates
from tests.servers import Server, command, daemon, free_port, program, prometheus
from tests.service.pumps import pump_rows

SECOND = 10**9
POINTS = 11_500
# The bcrypt hash of "sesame".
HASHED = "$2b$04$AqGk1FQqgxZ7X19CrUeYSO9TA71HCljUNky5aDd.Jr0ExhQKRmdc6"
PUMP = {name: f"pump_{name}" for name in ("speed", "flow", "power")}


def node_exporter(folder):
    port = free_port()
    collectors = ["cpu", "loadavg", "meminfo", "stat", "diskstats", "netdev", "textfile"]
    argv = [
        program("prometheus-node-exporter", "node_exporter"),
        f"--web.listen-address=127.0.0.1:{port}",
        f"--collector.textfile.directory={folder}",
        "--collector.disable-defaults",
        *(f"--collector.{name}" for name in collectors),
    ]
    return Server(argv, port, folder)


def write_history(server, series):
    """Give a Prometheus that has not started yet its past: {series: [(seconds, value)]}."""
    lines = [f"{name} {value} {at}" for name, points in series.items() for at, value in points]
    (server.folder / "past.txt").write_text("\n".join([*lines, "# EOF\n"]))
    argv = ["tsdb", "create-blocks-from", "openmetrics", "past.txt", f"prometheus-{server.port}"]
    subprocess.run([program("promtool"), *argv], cwd=server.folder, check=True, capture_output=True)


def pump_series(rows, times, labels):
    return {
        f"{metric}{{{labels}}}": [(at, row[name]) for at, row in zip(times, rows, strict=True)]
        for name, metric in PUMP.items()
    }


def past(url, start, end, **settings):
    source = PrometheusSource(url=url, step=timedelta(seconds=1), **settings)
    pages = source.past(ReadSettings(), start * SECOND, end * SECOND)
    return cells(batch for page in pages for batch in page)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    server = prometheus(tmp_path_factory.mktemp("archive"), [])
    server.start_time = start = int(time.time()) - 2 * POINTS
    rows = pump_rows(0, 900) + pump_rows(900, 100, fault=True)
    series = {
        'count{instance="a:1"}': [(start + n, n) for n in range(POINTS)],
        'brief{instance="a:1"}': [(start, 0.25), (start + 1, "NaN")],
        'brief{instance="b:1"}': [(start, 0.5)],
    }
    write_history(server, series | pump_series(rows, range(start, start + 1000), 'job="x"'))
    with server:
        yield server


def test_a_range_longer_than_the_point_limit_comes_whole(archive):
    start = archive.start_time
    found = past(archive.url, start, start + POINTS - 1, queries={"n": "count{} # all"})
    assert found == [(None, (start + n) * SECOND, "n", n) for n in range(POINTS)]


def test_nan_is_missing_and_a_vanished_series_is_not_repeated(archive):
    start = archive.start_time
    found = past(archive.url, start, start + 200, queries={"b": "brief"}, split="instance")
    assert [(key, at // SECOND - start, value) for key, at, _, value in found] == [
        ("a:1", 0, 0.25),
        ("a:1", 1, None),
        ("b:1", 0, 0.5),
    ]


def test_series_of_one_query_are_never_mixed(archive):
    start = archive.start_time
    with pytest.raises(InputError, match=r"name it 'b_\{instance\}'"):
        past(archive.url, start, start, queries={"b": "brief"})
    found = past(archive.url, start, start, queries={"b_{instance}": "brief"})
    assert [cell[2:] for cell in found] == [("b_a:1", 0.25), ("b_b:1", 0.5)]
    with pytest.raises(InputError, match=r"query 'b': .*parse error"):
        past(archive.url, start, start, queries={"b": "rate("})


def test_scan_backtests_a_time_range(archive, tmp_path):
    source = {"type": "prometheus", "url": archive.url, "queries": PUMP, "step": "1s"}
    config = {"streams": {"pump": {"source": source, "reference": {"rows": 600}}}}
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    flags = ["--from", archive.start_time, "--to", "1h", "--alerts", "a.jsonl", "--scores", "s.csv"]
    done = command("scan", "--config", "c.yaml", *flags, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "1,000 rows" in done.stdout
    (alert,) = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    assert alert["channels"][0] == "flow"
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 1 + 400


def test_a_backfilled_reference_sees_a_fault_across_a_restart_of_prometheus(tmp_path):
    healthy, faulty = iter(pump_rows(2000, 10_000)), iter(pump_rows(1, 10_000, fault=True))

    def expose(rows):
        row = next(rows)
        (tmp_path / "new").write_text("".join(f"{PUMP[name]} {row[name]}\n" for name in PUMP))
        (tmp_path / "new").replace(tmp_path / "pump.prom")

    with node_exporter(tmp_path) as exporter:
        instance = f"127.0.0.1:{exporter.port}"
        store, now = prometheus(tmp_path, [instance]), int(time.time())
        times, labels = [now - 300 + n / 4 for n in range(1200)], f'instance="{instance}"'
        write_history(store, pump_series(pump_rows(0, 1200), times, f'{labels},job="test"'))
        source = {"type": "prometheus", "url": store.url, "step": "250ms", "delay": "500ms"}
        source |= {"queries": PUMP | {"typo": "rate("}, "split": "instance"}
        block = {"source": source, "reference": {"duration": "200s"}, "stale_after": "5m"}
        with store, daemon(tmp_path, {"streams": {"pumps": block}}) as server:
            # The history ends a little before the daemon starts, so live rows complete it.
            server.wait_for(
                lambda: expose(healthy) or server.stream(instance).get("state") == "watching"
            )
            assert server.stream(instance)["rows"] > 600
            store.stop()
            server.wait_for(lambda: "the source is down" in server.log)
            store.start()
            (alert,) = server.wait_for(lambda: expose(faulty) or server.alerts(kind="anomaly"))
            assert (alert["stream"], alert["channels"][0]) == (instance, "flow")
            assert "query 'typo'" in server.log

            # A restart of the daemon fetches what it has missed, and not the history again.
            before = server.stream(instance)
            server.stop()
            time.sleep(1)
            server.start()
            server.wait_for(lambda: server.stream(instance)["rows"] > before["rows"] + 8)
            after = server.stream(instance)
            first, last = (datetime.fromisoformat(s["last_time"]) for s in (before, after))
            assert after["rows"] - before["rows"] == (last - first).total_seconds() * 4
            assert not server.metric("omega_irregular_total", reason="duplicate")

            end = int(time.time())
            found = past(store.url, end - 30, end, preset="node-exporter")
            assert {cell[0] for cell in found} == {instance}
            # A container may have no disk or network device of its own.
            always = {name for name in NODE_EXPORTER if not name.startswith(("disk", "network"))}
            assert always <= {cell[2] for cell in found}
            assert all(0 < cell[3] < 1 for cell in found if cell[2] == "memory_used")
            assert all(math.isfinite(cell[3]) for cell in found)


def test_login_headers_and_tls(tmp_path, monkeypatch):
    certificates(tmp_path)
    web = {"cert_file": "server.pem", "key_file": "server.pem"}
    web = {"tls_server_config": web, "basic_auth_users": {"plant": HASHED}}
    (tmp_path / "web.yaml").write_text(json.dumps(web))
    plain = prometheus(tmp_path, [])
    url, tls = f"https://127.0.0.1:{plain.port}", Tls(tmp_path / "ca.pem")
    for name, text in [("GOOD", "sesame"), ("BAD", "barley"), ("WHOLE", "Basic cGxhbnQ6c2VzYW1l")]:
        monkeypatch.setenv(name, text)

    def ask(**settings):
        try:
            return past(url, 10**9, 10**9, queries={"one": "vector(1)"}, **settings)[0][3]
        except InputError as error:
            return str(error)

    with Server([*plain.argv, "--web.config.file=web.yaml"], plain.port, tmp_path) as server:
        server.wait_for(lambda: ask(username="plant", password=Secret(env="GOOD"), tls=tls) == 1)
        assert ask(headers={"Authorization": Secret(env="WHOLE")}, tls=tls) == 1
        assert ask(token=Secret(env="BAD"), tls=tls) == f"{url} answered 401 Unauthorized"
        assert "certificate verify failed" in ask(username="plant", password=Secret(env="GOOD"))
