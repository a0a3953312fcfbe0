"""Against librdkafka's mock cluster, which speaks the protocol over real sockets."""

import ctypes
import json
import socket
import ssl
from pathlib import Path

import pytest

from monitor.credentials import Secret, Tls
from monitor.feeds.kafka import KafkaSource
from tests.feeds.intakes import Recorder, cells, certificates
from tests.servers import daemon
from tests.service.pumps import pump_rows, write_csv

kafka = pytest.importorskip("confluent_kafka")


class Cluster:
    """The Python package cannot stop a mock broker, so this calls the C library that it carries."""

    def __init__(self):
        found = sorted(Path(kafka.__file__).parents[1].glob("confluent_kafka.libs/librdkafka*"))
        if not found:
            pytest.skip("this confluent-kafka does not carry its own librdkafka")
        self._library, pointer = ctypes.CDLL(str(found[0])), ctypes.c_void_p
        self._library.rd_kafka_new.restype = pointer
        self._library.rd_kafka_mock_cluster_new.restype = pointer
        self._library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        error = ctypes.create_string_buffer(512)
        self._owner = pointer(self._library.rd_kafka_new(0, None, error, 512))
        self._mock = pointer(self._library.rd_kafka_mock_cluster_new(self._owner, 1))
        self.address = self.call("cluster_bootstraps").decode()
        self.call("topic_create", b"rows", 2, 1)
        self.call("group_initial_rebalance_delay_ms", 0)

    def call(self, name, *args):
        return getattr(self._library, f"rd_kafka_mock_{name}")(self._mock, *args)

    def send(self, records, **options):
        producer = kafka.Producer({"bootstrap.servers": self.address})
        for key, value in records:
            producer.produce("rows", value, key, **options)
        assert producer.flush(30) == 0

    def committed(self, group):
        consumer = kafka.Consumer({"bootstrap.servers": self.address, "group.id": group})
        found = consumer.committed([kafka.TopicPartition("rows", n) for n in (0, 1)], 30)
        consumer.close()
        return sum(max(0, part.offset) for part in found)

    def close(self):
        self.call("cluster_destroy")
        self._library.rd_kafka_destroy(self._owner)


@pytest.fixture
def cluster():
    running = Cluster()
    yield running
    running.close()


def source(address, **settings):
    return KafkaSource(brokers=(address,), topics=("rows",), **settings)


def test_a_fault_fires_across_a_restart_of_the_broker(cluster, tmp_path):
    def send(pump, rows):
        cluster.send((pump, json.dumps(row)) for row in rows)

    write_csv(tmp_path / "normal.csv", pump_rows(0, 600))
    settings = {"type": "kafka", "brokers": cluster.address, "topics": "rows", "split": "pump"}
    block = {"source": settings, "reference": {"file": "normal.csv"}}
    send("p1", pump_rows(600, 100))
    cluster.send([("p1", "{"), ("p1", None)])
    with daemon(tmp_path, {"streams": {"pumps": block}}) as server:
        server.wait_until("p1", state="watching", rows=100)
        cluster.call("broker_set_down", 1)
        server.wait_for(lambda: "the source is down" in server.log)
        cluster.call("broker_set_up", 1)
        send("p1", pump_rows(700, 100, fault=True))
        send("p2", pump_rows(700, 100))
        server.wait_until("p1", rows=200, backlog=0)
        server.wait_until("p2", state="watching", rows=100)
        assert [(a["stream"], a["channels"][0]) for a in server.alerts()] == [("p1", "flow")]
        assert server.metric("omega_rejected_total", stream="pumps") == 1
        server.wait_for(lambda: cluster.committed("omega-monitor-pumps") == 302)
        # Rows without times cannot be told from repeats, so only the offsets keep their count.
        untimed = [{k: v for k, v in row.items() if k != "time"} for row in pump_rows(0, 30)]
        send("p3", untimed)
        server.wait_until("p3", rows=30, backlog=0)
        server.stop()
        send("p3", untimed[:7])
        server.start()
        server.wait_for(lambda: cluster.committed("omega-monitor-pumps") == 339)
        server.wait_until("p3", rows=37, backlog=0)
    assert server.process.returncode == 0


def test_offsets_are_committed_only_after_put_returns(cluster):
    cluster.send([("level", "1"), ("level", "2")], timestamp=1_780_000_000_000)
    with Recorder(source(cluster.address, group="stuck"), stuck=True) as stuck:
        assert stuck.values(2) == [1, 2]
    with Recorder(source(cluster.address, group="sound")) as sound:
        sound.wait(lambda: cluster.committed("sound") == 2)
    assert cluster.committed("stuck") == 0
    assert cells(sound.batches)[0] == (None, 1_780_000_000 * 10**9, "level", 1)

    # A group with no commit stands for one whose last commit was lost.
    cluster.send([("level", "3")])
    with Recorder(source(cluster.address, group="lost"), sound.position) as resumed:
        assert resumed.values(1) == [3]


def test_a_preview_commits_nothing(cluster):
    cluster.send([("level", "1")])
    with Recorder(source(cluster.address, group="g").for_preview()) as preview:
        assert preview.values(1) == [1]
    assert cluster.committed("g") == cluster.committed("g-preview") == 0


def test_tls_shows_the_client_certificate_and_no_error_shows_the_password(tmp_path, monkeypatch):
    """The mock cluster has no TLS or SASL, so this goes only as far as the handshake."""
    certificates(tmp_path)
    monkeypatch.setenv("KAFKA_PASSWORD", "sesame")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.pem")
    context.load_cert_chain(tmp_path / "server.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    login = {"username": "plant", "password": Secret(env="KAFKA_PASSWORD")}
    tls = Tls(tmp_path / "ca.pem", tmp_path / "client.pem")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with Recorder(source(address, tls=tls, **login)) as intake:
            with context.wrap_socket(listener.accept()[0], server_side=True) as peer:
                assert peer.getpeercert()["subjectAltName"] == (("DNS", "monitor.test"),)
            problem = intake.wait(lambda: intake.problem)
    assert address in problem
    assert "sesame" not in problem
