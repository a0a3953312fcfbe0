"""The Kafka source's settings."""

import re
from importlib.util import find_spec
from typing import Literal

import msgspec

from monitor.credentials import Secret, Tls, check_login
from monitor.errors import InputError
from monitor.feeds.payloads.point import Format
from monitor.feeds.source import Intake, Source
from monitor.feeds.subscription import consume


class KafkaSource(Source, frozen=True, kw_only=True):
    """docs/sources.md explains each setting."""

    brokers: tuple[str, ...]
    topics: tuple[str, ...]
    group: str | None = None
    start: Literal["earliest", "latest"] = "earliest"
    commit: bool = True
    format: Format = "auto"
    split: str | None = None
    username: str | None = None
    password: Secret | None = None
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    tls: Tls | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"([\w.:\[\]-]+(, ?|$))+", ",".join(self.brokers)):
            raise InputError("brokers is a list of HOST:PORT")
        if not (self.topics and all(re.fullmatch(r"[\w.-]+", topic) for topic in self.topics)):
            raise InputError("topics is a list of names made of letters, digits, '.', '_' and '-'")
        if self.username and not self.password:
            raise InputError("username needs password beside it")

    @property
    def split_label(self) -> str | None:
        return self.split

    def check(self) -> None:
        if not find_spec("confluent_kafka"):
            raise InputError("Kafka needs an extra: in a clone, pip install '.[kafka]'")
        check_login(self.username, self.password, self.tls)

    def for_preview(self) -> Source:
        group = f"{self.group or 'omega-monitor'}-preview"
        return msgspec.structs.replace(self, group=group, commit=False)

    async def run(self, intake: Intake) -> None:
        from monitor.feeds.kafka_client import KafkaSubscription

        subscription = KafkaSubscription(self, intake.name, intake.options, intake.position)
        await consume(subscription, intake)
