"""The files for Prometheus, Grafana, systemd and Docker, checked by their own tools."""

import json
import re
import shutil
import subprocess
import time
from urllib.parse import urlencode

import pytest
import yaml

from monitor.service import delivery, metrics
from monitor.service.config import load
from tests.servers import COMMAND, Daemon, free_port, program, prometheus
from tests.sinks.receivers import CONFIGS

DASHBOARD = (CONFIGS / "stack/grafana/dashboard.json").read_text()


def run(name, *args):
    done = subprocess.run([program(name), *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def stack(tmp_path):
    """A copy of the stack, with its secrets made."""
    folder = shutil.copytree(CONFIGS / "stack", tmp_path / "configs/stack")
    (folder / "secrets").mkdir(exist_ok=True)
    for name in ("token", "grafana_password"):
        (folder / "secrets" / name).write_text("0123456789abcdef\n")
    for path in (folder / "monitor.yaml", folder / "prometheus.yml"):
        path.write_text(path.read_text().replace("/run/secrets", "secrets"))
    return folder


def test_prometheus_accepts_its_files_and_the_rules_pass_their_cases(stack):
    run("promtool", "check", "config", stack / "prometheus.yml")
    run("promtool", "test", "rules", stack / "rules_test.yml")


def test_rules_and_dashboard_name_only_metrics_that_exist():
    text = DASHBOARD + (CONFIGS / "stack/rules.yml").read_text()
    assert set(re.findall(r"\bomega_(\w+)", text)) <= {*metrics.HELP, *delivery.HELP}


def test_compose_mounts_what_exists_and_publishes_on_loopback_only(stack):
    compose = yaml.safe_load(run("docker-compose", "-f", stack / "compose.yaml", "config").stdout)
    assert len(compose["services"]) == 4
    for service in yaml.safe_load((stack / "compose.yaml").read_text())["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        mounts = [volume.split(":")[0] for volume in service["volumes"] if volume[0] == "."]
        assert mounts and all((stack / mount).is_file() for mount in mounts)


def test_the_examples_load(stack, monkeypatch):
    monkeypatch.setenv("OMEGA_NOTIFY_URL", "json://127.0.0.1:1")
    assert list(load(stack / "monitor.yaml").destinations) == ["alertmanager"]
    assert list(load(CONFIGS / "alerts.yaml").destinations) == ["people", "record"]


def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path):
    text = (CONFIGS / "omega-monitor.service").read_text()
    unit = tmp_path / "omega-monitor.service"
    unit.write_text(text.replace("/opt/omega-monitor/bin/omega-monitor", COMMAND[0]))
    assert unit.name not in run("systemd-analyze", "verify", unit).stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_every_dashboard_query_returns_data_from_the_demo(tmp_path):
    panels = json.loads(DASHBOARD)["panels"]
    targets = [target for panel in panels for target in panel.get("targets", [])]
    port, start = free_port(), time.time()
    demo = Daemon([*COMMAND, "demo", "--listen", f"127.0.0.1:{port}"], port, tmp_path)
    server = prometheus(tmp_path, [f"127.0.0.1:{port}"], job_name="omega-monitor")
    with demo, server:
        server.wait_for(lambda: server.query("omega_alert_firing == 1 and on () omega_blame_ratio"))
        span = {"start": start, "end": time.time() + 1, "step": 0.5}
        for target in targets:
            query = target["expr"].replace("$stream", "pump").replace("$__rate_interval", "2s")
            path = "query?" if target.get("instant") else f"query_range?{urlencode(span)}&"
            assert server.get(f"/api/v1/{path}{urlencode({'query': query})}")["data"]["result"], (
                query
            )
    assert len(targets) > 15
