"""The checks that a request passes before it reaches any route."""

import hmac
import logging
from base64 import b64decode
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from monitor.credentials import Secret
from monitor.errors import InputError
from monitor.service.access import Access, ip_address

log = logging.getLogger(__name__)
OPEN_PATHS = ("/-/healthy", "/-/ready")
# On every reply: no other site may frame or embed it, nor have it run as a script.
HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, access: Access) -> None:
        self._token, self._unreadable = access.token, False
        self._external = urlsplit((access.external_url or "").lower())
        self._names = {"localhost", self._external.hostname, *map(_hostname, access.hosts)} - {""}

    def admit(self, request: web.BaseRequest) -> None:
        """Raise the HTTP error that a request deserves, if any."""
        if request.path in OPEN_PATHS:
            return
        if self._is_foreign(request):
            raise web.HTTPForbidden(text="a web page from another origin may not use this server")
        if self._token:
            self._check_token(request, self._token)
        # Any site can point its own name at this address, and so become the same origin.
        elif (name := _hostname(request.host)) not in self._names and not ip_address(name):
            raise web.HTTPForbidden(text=f"to be reached as {name!r}, add that name to `hosts`")

    def _is_foreign(self, request: web.BaseRequest) -> bool:
        headers = request.headers
        if site := headers.get("Sec-Fetch-Site"):
            link = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
            return site not in ("same-origin", "none") and not link
        # Browsers send the header above only to HTTPS and loopback addresses.
        if (origin := headers.get("Origin")) is None:
            return False
        ours = (request.host.lower(), self._external.netloc or None)
        return origin.lower().partition("://")[2] not in ours

    def _check_token(self, request: web.BaseRequest, secret: Secret) -> None:
        try:
            token, self._unreadable = secret.reveal().strip(), False
        except InputError as error:
            if not self._unreadable:
                log.error("refusing all requests: %s", error)
            self._unreadable = True
            raise web.HTTPServiceUnavailable(text="the server cannot read its token") from None
        if not hmac.compare_digest(_offered(request), token.encode()):
            raise web.HTTPUnauthorized(
                text="send the token as `Authorization: Bearer TOKEN`, or as the password",
                headers={"WWW-Authenticate": 'Basic realm="omega-monitor", charset="UTF-8"'},
            )


def _offered(request: web.BaseRequest) -> bytes:
    """Find the token: after Bearer or Token, as a password, or in InfluxDB 1's `p`."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).partition(b":")[2]
    if not value and request.path in ("/write", "/query", "/ping"):
        value = request.query.get("p", "")
    return value.strip().encode(errors="replace")


def _hostname(address: str) -> str:
    try:
        return urlsplit(f"//{address}").hostname or ""
    except ValueError:
        return ""
