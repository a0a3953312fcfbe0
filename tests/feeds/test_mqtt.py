"""Against a real Mosquitto."""

import getpass
import subprocess
import time

import pytest
from paho.mqtt import publish as paho

from monitor.credentials import Secret, Tls
from monitor.errors import InputError
from monitor.feeds.mqtt import MqttSource
from monitor.feeds.reading import ReadSettings
from monitor.feeds.topics import Topics
from tests.feeds.intakes import Recorder, cells, certificates
from tests.servers import Server, daemon, free_port, program
from tests.service.pumps import pump_rows, write_csv


def mosquitto(folder, *lines):
    port = free_port()
    common = [f"user {getpass.getuser()}", "persistence true", "max_queued_messages 0"]
    lines = [*common, f"listener {port} 127.0.0.1", *(lines or ["allow_anonymous true"])]
    (folder / "broker.conf").write_text("\n".join(lines) + "\n")
    return Server([program("mosquitto"), "-c", "broker.conf"], port, folder)


def publish(broker, messages, retain=False, **options):
    messages = [(topic, body, 1, retain) for topic, body in messages]
    paho.multiple(messages, "127.0.0.1", broker.port, **options)


def source(broker, *topics, **settings):
    return MqttSource(url=f"mqtt://127.0.0.1:{broker.port}", topics=topics, **settings)


@pytest.fixture
def broker(tmp_path):
    with mosquitto(tmp_path) as running:
        yield running


@pytest.mark.parametrize(
    ("templates", "topic", "expected"),
    [
        (["site/{fan}/+"], "site/f1/hz", ("f1", "hz", "hz.")),
        (["site/#"], "site/f1/hz", (None, "f1/hz", "f1/hz.")),
        (["site/+/hz"], "site/f1/hz", (None, "f1/hz", "f1.")),
        (["tele/{fan}/DATA"], "tele/f1/DATA", ("f1", "DATA", "")),
        (["in/heat", "out/heat"], "in/heat", (None, "in/heat", "in.")),
        (["{hall}/{fan}/{channel}"], "h/f1/hz", ("h/f1", "hz", "hz.")),
        (["site/+"], "site/named", (None, "site/named", "site/named.")),
        (["site/+"], "site/debug", "ignored"),
        (["site/+"], "other/hz", "not in topics"),
    ],
)
def test_a_topic_names_its_stream_and_channel(templates, topic, expected):
    settings = ReadSettings(rename={"site/named": "x"}, ignore=("site/debug",))
    assert Topics(templates).origin(topic, settings) == expected


@pytest.mark.parametrize("templates", [[], ["a/#/b"], ["a/p{fan}"], ["{a}/x", "{b}/y"]])
def test_bad_topics_are_refused(templates):
    with pytest.raises(InputError, match="topics"):
        Topics(templates)


def test_a_fault_fires_across_a_restart_of_the_broker(broker, tmp_path):
    def send(pump, rows):
        messages = [
            (f"plant/{pump}/{name}", f'{{"ts": {row["time"]}, "value": {row[name]}}}')
            for row in rows
            for name in ("speed", "flow", "power")
        ]
        publish(broker, messages)

    write_csv(tmp_path / "normal.csv", pump_rows(0, 600))
    mqtt = {"type": "mqtt", "url": f"mqtt://127.0.0.1:{broker.port}", "topics": "plant/{pump}/+"}
    block = {"source": mqtt, "reference": {"file": "normal.csv"}}
    with daemon(tmp_path, {"streams": {"pumps": block}}) as server:
        publish(broker, [("plant/p1/speed", '{"ts": 1767226200, "value": 1.5}')], retain=True)
        server.wait_for(lambda: server.stream("p1"))
        publish(broker, [("plant/p1/build", "v1.2.3"), ("plant/p1/flow", "{")])
        send("p1", pump_rows(600, 100))
        server.wait_until("p1", state="watching", rows=100)
        broker.stop()
        server.wait_for(lambda: "the source is down" in server.log)
        broker.start()
        send("p1", pump_rows(700, 100, fault=True))
        send("p2", pump_rows(700, 100))
        server.wait_until("p1", rows=200, backlog=0)
        server.wait_until("p2", state="watching", rows=100)
        assert [(a["stream"], a["channels"][0]) for a in server.alerts()] == [("p1", "flow")]
        assert server.metric("omega_alert_firing", pump="p1", kind="anomaly") == 1
        assert server.metric("omega_rejected_total", stream="pumps") == 1
    assert (server.process.returncode, server.log.count("left out 'build'")) == (0, 1)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_exactly_the_unacknowledged_messages_come_again(broker, version):
    mqtt = source(broker, "a/+", version=version)
    with Recorder(mqtt) as first:
        first.connected()
        publish(broker, [("a/x", "1")])
        assert first.values(1) == [1]
        first.stuck = True
        publish(broker, [("a/x", "2")])
        first.values(2)
    publish(broker, [("a/x", "3")])
    with Recorder(mqtt.for_preview()) as preview:
        preview.connected()
    with Recorder(mqtt) as second:
        assert (second.values(2), preview.batches) == ([2, 3], [])


def test_a_retained_value_counts_once_however_often_the_broker_restarts(broker):
    publish(broker, [("a/setpoint", "40")], retain=True)
    with Recorder(source(broker, "a/+")) as intake:
        intake.values(1)
        broker.stop()
        intake.wait(lambda: intake.problem)
        broker.start()
        intake.connected()
        time.sleep(0.1)
        publish(broker, [("a/setpoint", ""), ("a/level", "2")])
        intake.values(2)
    assert cells(intake.batches) == [(None, None, "setpoint", 40), (None, None, "level", 2)]


def test_login_and_tls(tmp_path, monkeypatch):
    certificates(tmp_path)
    argv = [program("mosquitto_passwd"), "-c", "-b", tmp_path / "users", "plant", "sesame-1"]
    subprocess.run(argv, check=True)
    lines = ["cafile ca.pem", "certfile server.pem", "keyfile server.pem"]
    ca, cert = tmp_path / "ca.pem", tmp_path / "client.pem"
    with mosquitto(tmp_path, *lines, "require_certificate true", "password_file users") as broker:

        def attempt(password, tls):
            monkeypatch.setenv("BROKER_PASSWORD", password)
            url, secret = f"mqtts://127.0.0.1:{broker.port}", Secret(env="BROKER_PASSWORD")
            return Recorder(
                MqttSource(url=url, topics=("a",), username="plant", password=secret, tls=tls)
            )

        with attempt("sesame-1", Tls(cert=cert)) as intake:
            assert "certificate verify failed" in intake.wait(lambda: intake.problem)
        with attempt("sesame-2", Tls(ca, cert)) as intake:
            assert intake.wait(lambda: intake.problem).endswith("connection: Not authorized")
        with attempt("sesame-1", Tls(ca, cert)) as intake:
            intake.connected()
            login = {"username": "plant", "password": "sesame-1"}
            tls = Tls(ca, cert).context()
            publish(broker, [("a", n) for n in range(200)], auth=login, tls=tls)
            assert intake.values(200) == list(range(200))
