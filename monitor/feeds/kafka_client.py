"""A member of a Kafka consumer group, which commits offsets only when told that they are safe."""

import logging
from contextlib import suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from monitor.errors import InputError
from monitor.feeds.kafka import KafkaSource
from monitor.feeds.payloads.decoded import Decoded
from monitor.feeds.payloads.decoder import Decoder, Message
from monitor.feeds.payloads.point import Origin
from monitor.feeds.reading import ReadSettings

MOST_MESSAGES = 10_000
GATHER_SECONDS = 0.1
ASK_SECONDS = 2.0
# The library logs every retry. Its errors reach the user as the reason why the source is down.
_QUIET = logging.Logger("librdkafka", logging.CRITICAL + 1)


def client_settings(source: KafkaSource, name: str) -> dict[str, Any]:
    transport = "ssl" if source.tls else "plaintext"
    settings: dict[str, Any] = {
        "bootstrap.servers": ",".join(source.brokers),
        "group.id": source.group or f"omega-monitor-{name}",
        "client.id": "omega-monitor",
        "auto.offset.reset": source.start,
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.metrics.push": False,
        "session.timeout.ms": 10_000,
        "queued.max.messages.kbytes": 16_384,
        "fetch.queue.backoff.ms": 10,
        "security.protocol": f"sasl_{transport}" if source.password else transport,
    }
    if source.password:
        settings["sasl.mechanism"], settings["sasl.username"] = source.mechanism, source.username
        settings["sasl.password"] = source.password.reveal()
    if tls := source.tls:
        files = {"ca": tls.ca, "certificate": tls.cert, "key": tls.key or tls.cert}
        settings |= {f"ssl.{kind}.location": str(path) for kind, path in files.items() if path}
    return settings


class KafkaSubscription:
    def __init__(
        self, source: KafkaSource, name: str, settings: ReadSettings, position: Any
    ) -> None:
        self.connected = False
        # The next offset of each "topic/partition".
        self.position: dict[str, int] = position or {}
        self._source, self._decoder = source, Decoder(settings, source.split)
        self._uncommitted: dict[tuple[str, int], int] = {}
        self._problem = ""
        try:
            self._consumer = Consumer(
                client_settings(source, name) | {"error_cb": self._on_error, "logger": _QUIET}
            )
        except KafkaException as error:
            raise InputError(error.args[0].str()) from None
        self._consumer.subscribe(list(source.topics), on_assign=self._on_assign)

    def take(self) -> Decoded:
        try:
            arrived = self._consumer.consume(MOST_MESSAGES, GATHER_SECONDS)
        except KafkaException as error:
            raise InputError(error.args[0].str()) from None
        errors = [fault.str() for record in arrived if (fault := record.error())]
        records: list[Any] = [record for record in arrived if not record.error()]
        if records:
            self.connected = True
        elif errors:
            self.connected = False
            raise InputError(errors[-1])
        elif self._problem:
            self._probe()
        taken = {(r.topic(), r.partition()): r.offset() + 1 for r in records}
        self._uncommitted |= taken
        self.position = self.position | {f"{t}/{p}": offset for (t, p), offset in taken.items()}
        if len(taken) > 1:
            records.sort(key=lambda record: record.timestamp()[1])
        messages = (self._message(record) for record in records if record.value())
        decoded = self._decoder.decode_all(messages, self._source.format)
        decoded.rejected += [(0, reason) for reason in errors]
        return decoded

    def acknowledge(self) -> None:
        if self._uncommitted and self._source.commit:
            offsets = [TopicPartition(*place, at) for place, at in self._uncommitted.items()]
            # If this fails, `position` still keeps the records from counting twice.
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)
        self._uncommitted = {}

    def close(self) -> None:
        self._consumer.close()

    def _message(self, record: Any) -> Message:
        """A record's key names its machine if the source is split, and else a bare value."""
        key, topic = (record.key() or b"").decode(errors="replace"), record.topic()
        prefix = f"{topic}." if len(self._source.topics) > 1 else ""
        if self._source.split:
            origin = Origin(key or None, topic, prefix)
        else:
            origin = Origin(None, prefix + key if key else topic, prefix)
        milliseconds = record.timestamp()[1]
        return record.value(), origin, milliseconds * 10**6 if 0 < milliseconds < 9e12 else None

    def _probe(self) -> None:
        """The library reports each lost connection, but never a recovery."""
        try:
            self._consumer.list_topics(self._source.topics[0], timeout=ASK_SECONDS)
        except KafkaException:
            self.connected = False
            raise InputError(f"{', '.join(self._source.brokers)}: {self._problem}") from None
        self.connected, self._problem = True, ""

    def _on_error(self, error: KafkaError) -> None:
        # "All brokers are down" follows the error that says why.
        if error.code() != KafkaError._ALL_BROKERS_DOWN or not self._problem:
            self._problem = error.str()

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """Go on from the group's offset, or from ours if its commit was lost."""
        with suppress(KafkaException):
            partitions = consumer.committed(partitions, timeout=ASK_SECONDS)
        for part in partitions:
            ours = self.position.get(f"{part.topic}/{part.partition}", part.offset)
            part.offset = max(part.offset, ours)
        consumer.assign(partitions)
        self.connected = True
