"""A session with an MQTT broker. The socket is read only on demand, which is the back-pressure."""

import selectors
import socket
import ssl
import time
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from monitor.credentials import Tls
from monitor.errors import InputError
from monitor.feeds.mqtt import MqttSource
from monitor.feeds.payloads.decoded import Decoded
from monitor.feeds.payloads.decoder import MAX_MESSAGE, Decoder, Message
from monitor.feeds.payloads.series import MOST_REMEMBERED
from monitor.feeds.reading import ReadSettings
from monitor.feeds.topics import Topics

KEEPALIVE_SECONDS = 60
SESSION_SECONDS = 7 * 86400
# Unacknowledged messages that the broker may have under way, and so the most in one batch.
IN_FLIGHT = 8192
# A batch ends at a pause of the first length, or when it is as old as the second.
PAUSE_SECONDS, GATHER_SECONDS = 0.002, 0.05
IDLE_SECONDS = 0.2


class MqttSubscription:
    position = None

    def __init__(self, source: MqttSource, name: str, settings: ReadSettings) -> None:
        self.connected = False
        self._source, self._topics = source, Topics(source.topics)
        self._decoder = Decoder(settings, source.split)
        self._origin = lru_cache(MOST_REMEMBERED)(lambda t: self._topics.origin(t, settings))
        identity = repr((socket.gethostname(), name, source.topics, source.persistent))
        digest = blake2b(identity.encode(), digest_size=8).hexdigest()
        self._client_id = source.client_id or f"omega{digest}"
        self._client: paho.Client | None = None
        self._arrived: list[paho.MQTTMessage] = []
        self._size = 0
        self._problem = ""
        self._refused: dict[str, str] = {}
        # A hash of each topic's latest payload, to know a retained message that was heard before.
        self._latest: dict[str, int] = {}

    def take(self) -> Decoded:
        self._arrived, self._size = [], 0
        client = self._client = self._client or self._connect()
        self._gather(client)
        # Whatever came before a disconnection is still handed over.
        if not self._arrived and (self._problem or client.socket() is None):
            problem = self._problem or "the connection was closed"
            self.close()
            raise InputError(f"{self._source.url}: {problem}")
        left_out, self._refused = self._refused, {}
        decoded = self._decoder.decode_all(self._messages(left_out), self._source.format)
        decoded.left_out |= left_out
        return decoded

    def acknowledge(self) -> None:
        if self._client:
            for message in self._arrived:
                self._client.ack(message.mid, message.qos)

    def close(self) -> None:
        if self._client:
            self._client.disconnect()
        self._client, self.connected, self._problem = None, False, ""

    def _gather(self, client: paho.Client) -> None:
        arrived = self._arrived
        _turn(client, IDLE_SECONDS)
        deadline = time.monotonic() + GATHER_SECONDS
        while 0 < (count := len(arrived)) < IN_FLIGHT and self._size < MAX_MESSAGE:
            client.loop_read()
            if len(arrived) == count:
                _turn(client, PAUSE_SECONDS)
            if len(arrived) == count or time.monotonic() > deadline:
                break

    def _messages(self, left_out: dict[str, str]) -> list[Message]:
        if len(self._latest) > MOST_REMEMBERED:
            self._latest.clear()
        messages: list[Message] = []
        for message in self._arrived:
            topic, body = message.topic, bytes(message.payload)
            repeated = message.retain and self._latest.get(topic) == hash(body)
            self._latest[topic] = hash(body)
            if isinstance(origin := self._origin(topic), str):
                left_out[topic] = origin
            elif body and not repeated:  # An empty message only clears a retained one.
                messages.append((body, origin, None))
        return messages

    def _connect(self) -> paho.Client:
        source, address = self._source, self._source.address()
        modern, secure = source.version == "5", address.scheme == "mqtts"
        client = paho.Client(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            clean_session=None if modern else not source.persistent,
            protocol=paho.MQTTv5 if modern else paho.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = self._on_message
        if source.username:
            password = source.password.reveal() if source.password else None
            client.username_pw_set(source.username, password)
        if secure:
            client.tls_set_context((source.tls or Tls()).context())
        port = address.port or (8883 if secure else 1883)
        session = _session(source.persistent) if modern else {}
        try:
            client.connect(str(address.hostname), port, KEEPALIVE_SECONDS, **session)
        except OSError as error:
            raise InputError(f"{source.url}: {error.strerror or error}") from None
        return client

    def _on_connect(self, client: paho.Client, _: Any, flags: Any, reason: Any, __: Any) -> None:
        if reason.is_failure:
            hint = "; set version to 3.1.1" if "version" in str(reason) else ""
            self._problem = f"the broker refused the connection: {reason}{hint}"
        else:
            client.subscribe([(wanted, 1) for wanted in self._topics.filters])

    def _on_subscribe(self, client: paho.Client, _: Any, mid: int, reasons: Any, __: Any) -> None:
        answers = zip(self._topics.filters, reasons, strict=False)
        self._refused = {topic: f"refused: {why}" for topic, why in answers if why.is_failure}
        self.connected = len(self._refused) < len(set(self._topics.filters))
        if not self.connected:
            self._problem = f"the broker refused the subscription: {reasons[0]}"

    def _on_message(self, client: paho.Client, _: Any, message: paho.MQTTMessage) -> None:
        self._arrived.append(message)
        self._size += len(message.payload)


def _turn(client: paho.Client, seconds: float) -> None:
    """Wait for a packet. Paho's own loop would cost every acknowledgement a second system call."""
    if (link := client.socket()) is None:
        return
    if not (isinstance(link, ssl.SSLSocket) and link.pending()):
        with selectors.DefaultSelector() as selector:
            writing = selectors.EVENT_WRITE if client.want_write() else 0
            selector.register(link, selectors.EVENT_READ | writing)
            selector.select(seconds)
    client.loop_read()
    client.loop_write()
    client.loop_misc()


def _session(persistent: bool) -> dict[str, Any]:
    properties = Properties(PacketTypes.CONNECT)
    properties.ReceiveMaximum = IN_FLIGHT
    properties.SessionExpiryInterval = SESSION_SECONDS if persistent else 0
    return {"clean_start": not persistent, "properties": properties}
