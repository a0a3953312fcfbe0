import asyncio
import email
import email.policy
import json
import ssl
from types import SimpleNamespace

import pytest
import trustme
from aiosmtpd.controller import Controller
from apprise.plugins.slack import NotifySlack

from monitor.credentials import Secret, Tls
from monitor.sinks.alertmanager import AlertmanagerSink
from monitor.sinks.apprise import AppriseSink
from monitor.sinks.file import FileSink
from monitor.sinks.sink import attempt
from monitor.sinks.webhook import WebhookSink
from monitor.stream.durations import MINUTE, format_time
from tests.servers import free_port
from tests.sinks.receivers import notice, webhook

LINK = "https://plant.example/omega/#/incident/a%2F1"
MARKUP = "<b>flow</b> & <!channel> [a](b) *x* is 5 °C"


def send(sink, *news):
    sink.check()
    messages = sink.compose(list(news or [notice()]), [], {}, "https://plant.example/omega/")
    return asyncio.run(attempt(sink, messages))


@pytest.fixture
def secret(tmp_path):
    def keep(text):
        (path := tmp_path / f"secret-{len(text)}").write_text(text + "\r\n")
        return Secret(file=path)

    return keep


@pytest.fixture
def secure(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with webhook(context=context) as hook:
        yield hook


def test_a_webhook_gets_the_alert_with_labels_and_link(secure, secret, tmp_path):
    url = secret(f"{secure.url}/in?key=k3y")
    assert send(WebhookSink(url=url)) == "cannot connect: TLS: CERTIFICATE_VERIFY_FAILED"
    assert send(WebhookSink(url=url, token=secret("t0k"), tls=Tls(tmp_path / "ca.pem"))) is None
    (body,) = secure.bodies
    assert body["labels"] == {
        "alertname": "OmegaAnomaly",
        "severity": "critical",
        "stream": "pump",
        "kind": "anomaly",
        "site": "north",
    }
    assert (body["url"], body["state"], body["channels"]) == (LINK, "firing", ["flow"])
    assert secure.latest.path == "/in?key=k3y"
    assert secure.latest.headers["Authorization"] == "Bearer t0k"


@pytest.mark.parametrize("status", [307, 401, 500])
def test_only_success_counts_and_no_redirect_is_followed(status):
    with webhook(status) as hook:
        assert send(WebhookSink(url=hook.url)) == f"it answered {status}"
        assert hook.latest.path == "/"


def test_a_torn_line_does_not_spoil_the_next(tmp_path):
    (path := tmp_path / "alerts.jsonl").write_text('{"id": "to')
    assert send(FileSink(path=path), notice(), notice(state="resolved")) is None
    _, *lines = path.read_text().splitlines()
    assert [json.loads(line)["state"] for line in lines] == ["firing", "resolved"]


def test_mail_keeps_names_as_text(secret):
    inbox, port = [], free_port()

    async def keep(server, session, envelope):
        inbox.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    sink = AppriseSink(url=secret(f"mailto://127.0.0.1:{port}?from=a@x.example&to=b@x.example"))
    assert send(sink) == "cannot connect, log in or send"
    server = Controller(SimpleNamespace(handle_DATA=keep), "127.0.0.1", port)
    server.start()
    try:
        assert send(sink, notice(summary=MARKUP)) is None
    finally:
        server.stop()
    (mail,) = inbox
    assert (mail["Subject"], mail["To"]) == ("FIRING: anomaly on pump", "b@x.example")
    text = mail.get_body(["plain"]).get_content()
    assert MARKUP in text and LINK in text
    assert mail.get_body(["html"]) is None


def test_slack_is_not_made_to_ping_a_channel(secret, monkeypatch):
    with webhook() as hook:
        monkeypatch.setattr(NotifySlack, "webhook_url", hook.url)
        sink = AppriseSink(url=secret("slack://T0000/B0000/c0000"))
        assert send(sink, notice(summary=MARKUP, stream="<!here>")) is None
    sent = json.dumps(hook.bodies)
    assert "&lt;!channel&gt;" in sent and "<!" not in sent and LINK in sent


def test_teams_gets_a_card_and_a_refusal_shows_no_secret(
    secure, secret, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    sink = AppriseSink(url=secret(f"workflows://127.0.0.1:{secure.server_port}/flow1/s3cret"))
    assert send(sink, notice(summary=MARKUP, stream="[c](d)")) is None
    card = json.dumps(secure.bodies[0]["attachments"][0]["content"]["body"])
    assert "FIRING: anomaly on" in card and "[a](b)" not in card and "[c](d)" not in card
    assert f"]({LINK})" in card and card.count("https:") == 1
    secure.status = 403
    assert send(sink) == "it answered 403"
    assert not [record for record in caplog.records if "s3cret" in record.getMessage()]


def test_what_alertmanager_is_told_minute_by_minute(monkeypatch):
    sink, memory, start = AlertmanagerSink(urls=("http://127.0.0.1:1",)), {}, 2 * 10**18
    first, over, second = notice("a"), notice("a", "resolved"), notice("b")

    def told(minute, news, firing):
        monkeypatch.setattr("time.time_ns", lambda: start + minute * MINUTE)
        ends = {format_time(start + m * MINUTE): m for m in range(30)}
        alerts = sink.compose(news, firing, memory, None)
        return [(alert["annotations"]["id"], ends[alert["endsAt"]]) for alert in alerts]

    assert told(0, [first], [first]) == [("a", 4)]
    assert told(1, [], [first]) == [("a", 5)]
    assert told(2, [over], []) == told(3, [], []) == [("a", 2)]
    # The next incident has the same labels, so the repeated resolution would close it.
    assert told(4, [second], [second]) == [("b", 8)]
    # Its resolution is lost to a full queue, and it ends all the same.
    assert told(10, [], []) == told(16, [], []) == [("b", 10)]
    assert told(17, [], []) == [] and not memory
    # One that is over before it is first sent fires for a minute, unless that was before a restart.
    assert told(18, [first, over], []) == [("a", 19)]
    memory.clear()
    assert told(20, [over], []) == [("a", 20)]
