"""Who may use the HTTP server. Light to import, so that `check` starts quickly."""

import ipaddress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.credentials import Secret, Tls, parse_url
from monitor.errors import InputError

if TYPE_CHECKING:
    import ssl

_REMEDY = "set `token: {file: PATH}`, or `allow_anonymous: true` to let them all read and write"


@dataclass(frozen=True, slots=True)
class ServerTls:
    """The server's certificate chain, and its key if that is in a file of its own."""

    cert: Path
    key: Path | None = None

    def __post_init__(self) -> None:
        self.context()

    def context(self) -> "ssl.SSLContext":
        return Tls(cert=self.cert, key=self.key).context(serving=True)


@dataclass(frozen=True, slots=True)
class Access:
    """Its fields are keys at the top level of the configuration."""

    token: Secret | None = None
    allow_anonymous: bool = False
    tls: ServerTls | None = None
    # The address at which people reach the daemon, as through a proxy.
    external_url: str | None = None
    # Other names by which it is reached without a token.
    hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.token and self.allow_anonymous:
            raise InputError("allow_anonymous contradicts token; keep one")
        if self.token:
            self.token.reveal()
        if self.external_url:
            try:
                parse_url(self.external_url, "http", "https", None)
            except InputError:
                raise InputError("external_url must look like https://HOST/PATH") from None

    def check(self, host: str, remedy: str = _REMEDY) -> None:
        """Raise InputError unless it is safe to listen at this host."""
        address = ip_address(host)
        private = address.is_loopback if address else host.lower() == "localhost"
        if not (private or self.token or self.allow_anonymous):
            raise InputError(f"other machines could reach {host}: {remedy}")


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
