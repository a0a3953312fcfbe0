"""The MQTT source's settings."""

from typing import Literal
from urllib.parse import SplitResult

import msgspec

from monitor.credentials import Secret, Tls, check_login, parse_url
from monitor.errors import InputError
from monitor.feeds.payloads.point import Format
from monitor.feeds.source import Intake, Source
from monitor.feeds.subscription import consume
from monitor.feeds.topics import Topics


class MqttSource(Source, frozen=True, kw_only=True):
    """docs/sources.md explains each setting."""

    url: str
    topics: tuple[str, ...]
    format: Format = "auto"
    split: str | None = None
    username: str | None = None
    password: Secret | None = None
    tls: Tls | None = None
    client_id: str | None = None
    version: Literal["5", "3.1.1"] = "5"
    # Whether the broker keeps messages while the monitor is away.
    persistent: bool = True

    def __post_init__(self) -> None:
        self.address()
        if Topics(self.topics).label and self.split:
            raise InputError("split cannot be combined with a {placeholder} in the topics")

    def address(self) -> SplitResult:
        return parse_url(self.url, "mqtt", "mqtts", self.tls)

    @property
    def split_label(self) -> str | None:
        return self.split or Topics(self.topics).label

    def check(self) -> None:
        check_login(self.username, self.password, self.tls)

    def for_preview(self) -> Source:
        client_id = self.client_id and f"{self.client_id}-preview"
        return msgspec.structs.replace(self, client_id=client_id, persistent=False)

    async def run(self, intake: Intake) -> None:
        from monitor.feeds.mqtt_client import MqttSubscription

        await consume(MqttSubscription(self, intake.name, intake.options), intake)
