"""From rows to real destinations, across outages and restarts."""

import json
import signal
import time

import pytest

from tests.servers import daemon, request, wait_for
from tests.service.pumps import pump_rows
from tests.sinks.receivers import alertmanager, pages, webhook


def monitor(folder, **destinations):
    pump = {"source": {"type": "http"}, "reference": {"rows": 1000}, "labels": {"site": "north"}}
    config = {"external_url": "https://plant.example", "destinations": destinations}
    return daemon(folder, config | {"streams": {"pump": pump | {"stale_after": "1h"}}})


def break_pump(d):
    assert d.post("pump", pump_rows(0, 1100) + pump_rows(1100, 50, fault=True)).status == 200
    return d.wait_for(lambda: d.alerts(state="firing"))[0]


def mend_pump(d):
    assert d.post("pump", pump_rows(1150, 2000)).status == 200
    d.wait_for(lambda: d.alerts(state="resolved"))


@pytest.fixture
def pager():
    with webhook() as hook:
        yield hook


def test_one_incident_is_one_page_across_restarts_of_either_side(tmp_path, pager):
    with webhook() as other, alertmanager(tmp_path, pager) as am:
        peer = alertmanager(tmp_path, other)
        sink = {"type": "alertmanager", "urls": [peer.url, am.url], "resend": "4s"}
        with monitor(tmp_path, am=sink) as d:
            incident = break_pump(d)
            d.wait_for(lambda: pages(pager))
            (first,) = am.alerts()
            assert first["labels"]["site"] == "north"
            assert first["generatorURL"] == f"https://plant.example/#/incident/{incident['id']}"
            assert first["annotations"]["summary"] == incident["summary"]

            def hears_again():
                before = [alert["endsAt"] for alert in am.alerts()]
                d.wait_for(lambda: [alert["endsAt"] for alert in am.alerts()] != before)
                (alert,) = am.alerts()
                assert all(alert[key] == first[key] for key in ("fingerprint", "startsAt"))

            d.kill_and_start()
            hears_again()
            am.stop()
            am.start()
            hears_again()
            mend_pump(d)
            d.wait_for(lambda: "resolved" in pages(pager), timeout=8)  # Well before it expires.
            assert am.alerts() == []
            # The peer that was dead throughout still learns of the incident, and of its end.
            with peer:
                d.wait_for(lambda: "resolved" in pages(other))
            assert pages(pager) == pages(other) == ["firing", "resolved"]


def test_a_dead_destination_delays_no_other_and_catches_up_after_a_crash(tmp_path, pager):
    path = tmp_path / "alerts.jsonl"
    with webhook(503) as refusing, webhook() as hanging:
        hanging.answering.clear()
        hooks = {"hanging": hanging, "refusing": refusing, "good": pager}
        sinks = {name: {"type": "webhook", "url": hook.url} for name, hook in hooks.items()}
        with monitor(tmp_path, **sinks, record={"type": "file", "path": path.name}) as d:

            def metric(name, destination):
                return d.metric(f"omega_{name}", destination=destination)

            break_pump(d)
            mend_pump(d)
            d.wait_for(lambda: metric("notifications_sent_total", "good") == 2, timeout=10)
            d.wait_for(lambda: metric("notifications_failed_total", "refusing") >= 2)
            assert [metric("notifications_queued", name) for name in hooks] == [2, 2, 0]
            assert [metric("destination_up", name) for name in ("refusing", "good")] == [0, 1]
            assert d.log.count("destination refusing: it answered 503") == 1
            d.kill_and_start()
            refusing.status = 200
            d.wait_for(lambda: metric("notifications_queued", "refusing") == 0)
            hanging.answering.set()
    assert [body["state"] for body in pager.bodies] == ["firing", "resolved"]
    assert refusing.bodies == pager.bodies == list(map(json.loads, path.read_text().splitlines()))


def test_a_reload_mends_a_wrong_address_and_keeps_the_queue(tmp_path, pager):
    with webhook(404) as wrong, monitor(tmp_path, hook={"type": "webhook", "url": wrong.url}) as d:
        incident = break_pump(d)
        d.wait_for(lambda: "it answered 404" in d.log)
        config = tmp_path / d.argv[-1]
        config.write_text(config.read_text().replace(wrong.url, pager.url))
        d.process.send_signal(signal.SIGHUP)
        d.wait_for(lambda: pager.bodies)
    assert [body["id"] for body in pager.bodies] == [incident["id"]]


def test_a_dead_monitor_is_not_announced_as_a_recovery(tmp_path, pager):
    with alertmanager(tmp_path, pager) as am:
        with monitor(tmp_path, am={"type": "alertmanager", "urls": am.url, "resend": "1s"}) as d:
            break_pump(d)
            d.wait_for(lambda: pages(pager))
            down = json.dumps([{"labels": {"alertname": "OmegaMonitorDown"}}]).encode()
            request(f"{am.url}/api/v2/alerts", down, {"Content-Type": "application/json"})
        wait_for(lambda: len(am.alerts()) == 1)
        time.sleep(1.5)  # Three of its group intervals.
    assert pages(pager) == ["firing", "firing"]
