import json
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.servers import daemon, request
from tests.service.pumps import START, pump_rows
from tests.web.plots import FORMULA, MARKUP, odd_rows, plotted

PUMP = {"source": {"type": "http"}, "reference": {"rows": 600}, "stale_after": "1h"}


@pytest.fixture
def server(tmp_path, page):
    """A daemon whose pump has been faulty for 300 rows."""
    with daemon(tmp_path, {"streams": {"fan": PUMP, "pump": PUMP}}) as server:
        server.post("fan", pump_rows(0, 150))
        server.post("pump", odd_rows(0, 900) + odd_rows(900, 300, fault=True))
        server.wait_until("pump", rows=1200, backlog=0, state="watching")
        yield server
        page.goto("about:blank")


def press(page, label):
    """Press a button, see it answered, and return what it has posted."""
    with page.expect_response(lambda response: response.request.method == "POST") as reply:
        page.get_by_role("button", name=label).first.click()
    expect(page.get_by_role("status")).to_have_text(f"✓ {reply.value.json().get('message')}")
    return reply.value.request.post_data_json


def settle(server, versions):
    server.wait_for(lambda: len(server.get("/api/v1/streams/pump/versions")) == versions)
    server.wait_until("pump", backlog=0, state="watching", reason="")


def test_an_alert_is_seen_opened_accepted_and_rolled_back(server, page):
    (alert,) = server.alerts(state="firing")
    page.goto(server.url)
    expect(page.locator("tbody tr")).to_contain_text(["firingpump", "learningfan25% learned"])
    page.get_by_role("link", name=alert["summary"]).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(alert["summary"])
    assert page.url == f"{server.url}/#/incident/{alert['id']}"

    press(page, "Accept as normal")
    settle(server, versions=2)
    server.post("pump", odd_rows(1200, 600, fault=True))
    expect(page.locator(".title .badge")).to_contain_text("resolved")
    server.wait_until("pump", rows=1800, backlog=0, firing=[])

    page.get_by_role("link", name="pump", exact=True).click()
    expect(page.locator(".versions tbody tr")).to_contain_text(["in use", "Version 1"])
    press(page, "Roll back")
    settle(server, versions=3)
    server.post("pump", odd_rows(1800, 300, fault=True))
    expect(page.locator(".incidents .badge")).to_contain_text(["firing", "resolved"])


def test_the_other_buttons(server, page):
    page.goto(f"{server.url}/#/stream/pump")
    plot = page.locator(".u-over").first
    plot.drag_to(plot, source_position={"x": 600, "y": 50}, target_position={"x": 1100, "y": 50})
    sent = press(page, "Accept zoomed range")
    assert "2026-01-01T00:15" < sent["from"] < "2026-01-01T00:16"
    assert "2026-01-01T00:19" < sent["to"] < "2026-01-01T00:20"
    settle(server, versions=2)

    press(page, "Pause for")
    expect(page.locator(".title .badge")).to_contain_text(["firing", "paused"])
    press(page, "Resume")
    server.wait_until("pump", state="watching")
    press(page, "Relearn")
    expect(page.locator(".lead")).to_contain_text("relearning")


def test_an_incident_shows_the_fault_and_outlives_a_restart(server, page):
    (alert,) = server.alerts()
    page.goto(f"{server.url}/#/incident/{alert['id']}")
    before = plotted(page, f"1. {MARKUP}")
    x, expected, observed = np.array(before, float)
    assert np.mean((observed - expected)[x < START + 900]) == pytest.approx(0, abs=0.05)
    assert np.mean((observed - expected)[x >= START + 900]) == pytest.approx(1.5, abs=0.15)
    expect(page.locator("dl")).to_contain_text("2026-01-01 09:15:00 Asia/Tokyo")
    assert page.locator("img").count() == 0

    server.stop()
    expect(page.get_by_role("status")).to_contain_text("out of date")
    server.start()
    page.reload()
    assert plotted(page, f"1. {MARKUP}") == before
    assert all("ERR_CONNECTION" in problem for problem in page.problems)
    page.problems.clear()

    page.get_by_role("link", name="pump", exact=True).click()
    _, low, high = plotted(page, FORMULA)
    speeds = [row[FORMULA] for row in odd_rows(0, 900)[600:] + odd_rows(900, 300)]
    assert (min(low), max(high)) == pytest.approx((min(speeds), max(speeds)), abs=1e-3)
    expect(page.locator(".figures")).to_contain_text(f"{FORMULA} and {MARKUP}")


def test_a_token_guards_the_page_and_any_name_opens(tmp_path, page):
    (tmp_path / "token").write_text("sesame")
    name, key = f"a/b {{c}} 50% +#?&{MARKUP}", {"Authorization": "Bearer sesame"}
    block = PUMP | {"source": {"type": "http", "split": "unit"}}
    with daemon(tmp_path, {"token": {"file": "token"}, "streams": {"pump": block}}) as server:
        assert server.post("pump", pump_rows(0, 60, unit=name), key).status == 200
        (stream,) = request(f"{server.url}/api/v1/streams", headers=key).body
        path = f"/api/v1/streams/{quote(stream['name'], safe='')}"
        for guarded in ("/", path, "/api/v1/alerts/0"):
            assert request(server.url + guarded).status == 401
        assert request(f"{server.url}/api/v1/alerts/0", headers=key).status == 404
        policy = request(server.url, headers=key).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'self'" in policy
        assert "unsafe" not in policy

        page.goto(server.url.replace("//", "//anyone:sesame@"))
        page.get_by_role("link", name=name).click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(name)
        expect(page.locator("dl")).to_contain_text("10% learned")
        page.goto("about:blank")


def test_a_thousand_streams_are_ranked_and_searched(server, page):
    fan, pump = server.streams().values()
    fleet = [fan | {"name": f"fan {n}"} for n in range(998)]
    fleet += [fan | {"name": "silent", "state": "stale"}, pump]
    page.route("**/api/v1/streams", lambda route: route.fulfill(body=json.dumps(fleet)))
    page.goto(server.url)
    expect(page.locator(".tally .badge")).to_contain_text(["1 firing", "1 stale", "998 learning"])
    names = page.locator("tbody td:nth-child(2)")
    assert names.all_inner_texts()[:5] == ["pump", "silent", "fan 0", "fan 1", "fan 2"]
    page.get_by_role("button", name="Show all 1,000 streams").click()
    expect(names).to_have_count(1000)
    page.get_by_role("searchbox").fill("FAN 997")
    expect(names).to_have_text(["fan 997"])
