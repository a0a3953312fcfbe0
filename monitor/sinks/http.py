"""Posting JSON, for the destinations that speak HTTP."""

import base64
import os
import ssl
from typing import Any

import msgspec

from monitor.credentials import Secret, Tls, check_login
from monitor.sinks.sink import TIMEOUT_SECONDS, Sink, Undelivered


class HttpSink(Sink, frozen=True, kw_only=True):
    username: str | None = None
    password: Secret | None = None
    token: Secret | None = None
    tls: Tls | None = None

    def check(self) -> None:
        check_login(self.username, self.password, self.tls)
        self._headers()

    async def post(self, url: str, document: Any) -> None:
        import aiohttp

        try:
            # Redirects are not followed: the secrets go to the configured server alone.
            async with aiohttp.request(
                "POST",
                url,
                data=msgspec.json.encode(document),
                headers=self._headers(),
                allow_redirects=False,
                ssl=self.tls.context() if self.tls else True,
                timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS),
            ) as reply:
                if reply.status >= 300:
                    raise Undelivered(f"it answered {reply.status}")
        except TimeoutError:
            raise Undelivered(f"no answer within {TIMEOUT_SECONDS} s") from None
        except aiohttp.ClientConnectorError as error:
            raise Undelivered(f"cannot connect: {_cause(error.os_error)}") from None
        except aiohttp.ClientError:
            raise Undelivered("the reply is cut short, or is not HTTP") from None

    def _headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token.reveal()}"
        elif self.username:
            login = f"{self.username}:{self.password.reveal() if self.password else ''}"
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        return headers


def _cause(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return f"TLS: {error.reason}"
    return os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
