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
        # Without these, each reader's client would fetch icons from the internet.
        asset = apprise.AppriseAsset(app_id="omega-monitor", image_url_mask="", image_url_logo="")
        client = apprise.Apprise(asset=asset)
        # With two services in one queue, a retry for one would repeat the other's message.
        if not client.add(self.url.reveal()) or len(client) != 1:
            raise InputError("url must hold one Apprise URL, such as mailtos://... or slack://...")
        return client

    def _notify(self, alert: Message) -> None:
        client = self._client()
        form = "markdown" if client[0].notify_format == "markdown" else "text"
        title, body = _words(alert, form)
        tone = "failure" if alert["state"] == "firing" else "success"
        with client.notify(body, title, tone, body_format=form) as result:
            if not result:
                status = re.search(r"error=(\d{3})\b", " ".join(e.message for e in result.logs()))
                raise Undelivered(
                    f"it answered {status[1]}" if status else "cannot connect, log in or send"
                )


def _words(alert: Message, form: str) -> tuple[str, str]:
    """Return the title and the body."""
    from apprise.conversion import text_to_markdown

    labels, link = alert["labels"].items(), alert["url"]
    parts = [
        f"{alert['state'].upper()}: {alert['kind']} on {alert['stream']}",
        alert["summary"],
        alert["started_at"] and f"Started: {alert['started_at']}",
        alert["ended_at"] and f"Ended: {alert['ended_at']}",
        ", ".join(f"{k}: {v}" for k, v in labels if k not in ("alertname", "stream", "kind")),
    ]
    lines = list(filter(None, parts))
    if form == "markdown":
        # Left to convert text itself, Apprise would escape the link, and not the title.
        lines, link = list(map(text_to_markdown, lines)), link and f"[Open the incident]({link})"
    return lines[0], "\n\n".join(filter(None, [*lines[1:], link]))
