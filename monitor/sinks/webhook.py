"""One JSON object for each notification, posted to any address."""

from monitor.credentials import Secret, parse_url
from monitor.errors import InputError
from monitor.sinks.http import HttpSink
from monitor.sinks.sink import Message


class WebhookSink(HttpSink, frozen=True, kw_only=True):
    url: str | Secret

    def check(self) -> None:
        super().check()
        if isinstance(self.url, str) and "?" in self.url:
            raise InputError("a url with a query may hold a key: give {file: PATH} or {env: NAME}")
        parse_url(self._url().partition("?")[0], "http", "https", self.tls)

    async def send(self, messages: list[Message]) -> None:
        await self.post(self._url(), messages[0])

    def _url(self) -> str:
        return self.url if isinstance(self.url, str) else self.url.reveal().strip()
