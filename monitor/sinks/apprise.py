"""E-mail, Teams, Slack and the other services that Apprise speaks to."""

import logging
import re
from typing import Any

from monitor.credentials import Secret
from monitor.errors import InputError
from monitor.sinks.sink import Message, Sink, Undelivered, in_own_thread


class AppriseSink(Sink, frozen=True, kw_only=True):
    url: Secret

    def check(self) -> None:
        self._client()

    async def send(self, messages: list[Message]) -> None:
        await in_own_thread(lambda: self._notify(messages[0]))

    def _client(self) -> Any:
        import apprise

        # Its messages quote parts of the URL.
        logging.getLogger("apprise").propagate = False
        client = apprise.Apprise(asset=apprise.AppriseAsset(app_id="omega-monitor"))
        # With two services in one queue, a retry for one would repeat the other's message.
        if not client.add(self.url.reveal()) or len(client) != 1:
            raise InputError("url must hold one Apprise URL, such as mailtos://... or slack://...")
        return client

    def _notify(self, alert: Message) -> None:
        title = f"{alert['state'].upper()}: {alert['kind']} on {alert['stream']}"
        labels = alert["labels"].items()
        lines = [
            alert["summary"],
            alert["started_at"] and f"Started: {alert['started_at']}",
            alert["ended_at"] and f"Ended: {alert['ended_at']}",
            ", ".join(f"{k}: {v}" for k, v in labels if k not in ("alertname", "stream", "kind")),
            alert["url"],
        ]
        tone = "failure" if alert["state"] == "firing" else "success"
        # Declared as text, names are escaped for services that read HTML or Markdown.
        body = "\n".join(filter(None, lines))
        with self._client().notify(body, title, tone, body_format="text") as result:
            if not result:
                status = re.search(r"error=(\d{3})\b", " ".join(e.message for e in result.logs()))
                raise Undelivered(
                    f"it answered {status[1]}" if status else "cannot connect, log in or send"
                )
