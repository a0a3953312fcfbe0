"""How a source is doing: up or down, and what it could not read."""

import logging
import time

from monitor.stream.durations import SECOND

log = logging.getLogger(__name__)
COMPLAIN_EVERY = 10 * SECOND
MAX_LEFT_OUT = 200
MAX_REASON = 300


class Health:
    """The reporting half of an intake."""

    def __init__(self, name: str) -> None:
        self.name = name
        # Why the source is down, or None while it is up.
        self.problem: str | None = "not connected yet"
        # When it last went up or down.
        self.since = time.time_ns()
        self.malformed_count = 0
        self.unused: dict[str, str] = {}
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
