"""From an alert to what its destinations are told."""

import time
from urllib.parse import quote

from monitor.sinks.sink import Notification
from monitor.stream.durations import format_time
from monitor.stream.outputs import Alert


def describe(alert: Alert, labels: dict[str, str], external_url: str | None) -> Notification:
    """`labels` are the stream's own, and may override the severity."""
    severity = "critical" if alert.kind == "anomaly" else "warning"
    identity = {"alertname": f"Omega{alert.kind.title()}", "stream": alert.stream}
    link = external_url and f"{external_url.rstrip('/')}/#/incident/{quote(alert.id, safe='')}"
    return alert.to_json() | {
        "labels": {"severity": severity} | labels | identity | {"kind": alert.kind},
        "url": link,
        "raised_at": format_time(time.time_ns()),
    }
