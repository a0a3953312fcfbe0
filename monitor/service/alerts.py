"""Every alert passes through here, to the log and the history."""

import logging

from monitor.stream.outputs import Alert

log = logging.getLogger(__name__)
MAX_RESOLVED = 10_000


class Alerts:
    """The alerts that are firing, and the latest that have resolved."""

    def __init__(self) -> None:
        self._firing: dict[str, Alert] = {}
        self._resolved: dict[str, Alert] = {}

    def record(self, alert: Alert) -> None:
        if alert.state == "firing":
            self._firing[alert.id] = alert
            log.warning("%s: %s alert FIRING: %s", alert.stream, alert.kind, alert.summary)
            return
        self._firing.pop(alert.id, None)
        self._resolved[alert.id] = alert
        if len(self._resolved) > MAX_RESOLVED:
            del self._resolved[next(iter(self._resolved))]
        log.info("%s: %s alert resolved", alert.stream, alert.kind)

    def all(self) -> list[Alert]:
        """List the resolved ones, oldest first, and then those still firing."""
        return [*self._resolved.values(), *self._firing.values()]
