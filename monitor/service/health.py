"""How a source is doing: up or down, what it could not read, and its one alert."""

import logging
import time
from dataclasses import replace

from monitor.service.alerts import Alerts
from monitor.stream.durations import SECOND, format_duration
from monitor.stream.outputs import Alert

log = logging.getLogger(__name__)
COMPLAIN_EVERY = 10 * SECOND
MAX_LEFT_OUT = 200
MAX_REASON = 300


class Health:
    """The reporting half of an intake."""

    def __init__(self, name: str, alerts: Alerts) -> None:
        self.name = name
        # Why the source is down, or None while it is up.
        self.problem: str | None = "not connected yet"
        # When it last went up or down.
        self.since = time.time_ns()
        self.malformed_count = 0
        self.unused: dict[str, str] = {}
        self.alert: Alert | None = None
        self._alerts = alerts
        self._unlogged, self.complaint, self._complained_at = 0, "", 0
        self._logged_down_at = 0

    def up(self) -> None:
        if self.problem is not None:
            if self._logged_down_at >= self.since:
                log.info("%s: the source is up again", self.name)
            self.problem, self.since = None, time.time_ns()

    def down(self, reason: str) -> None:
        now = time.time_ns()
        if self.problem is None:
            self.since = now
        if reason != self.problem and now - self._logged_down_at >= COMPLAIN_EVERY:
            log.warning("%s: the source is down: %s", self.name, reason)
            self._logged_down_at = now
        self.problem = reason

    def malformed(self, reason: str, count: int = 1) -> None:
        self.malformed_count += count
        self._unlogged += count
        self.complaint = reason[:MAX_REASON]
        self.complain(time.time_ns())

    def left_out(self, name: str, reason: str) -> None:
        name = name[:MAX_REASON]
        if name not in self.unused and len(self.unused) < MAX_LEFT_OUT:
            self.unused[name] = reason
            log.info("%s: left out %r: %s", self.name, name, reason)

    def complain(self, now: int) -> None:
        """Log what was rejected since the last such line, unless that was a moment ago."""
        if self._unlogged and now - self._complained_at >= COMPLAIN_EVERY:
            log.warning("%s: %d rejected; latest: %s", self.name, self._unlogged, self.complaint)
            self._unlogged, self._complained_at = 0, now

    def raise_alert(self, now: int, since: int) -> None:
        if self.alert is None:
            length = format_duration((now - since) // SECOND * SECOND)
            trouble = (
                f"down for {length}: {self.problem}" if self.problem else f"silent for {length}"
            )
            self.alert = Alert(
                id=f"{self.name}/source/{now}",
                stream=self.name,
                kind="stale",
                state="firing",
                summary=f"The source has been {trouble}",
                row=0,
                started_at=now,
                onset_row=0,
                onset_at=since,
            )
            self._alerts.record(self.alert)

    def resolve_alert(self, now: int) -> None:
        if self.alert:
            self._alerts.record(replace(self.alert, state="resolved", ended_at=now))
            self.alert = None
