"""Secrets, TLS and addresses."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, urlsplit

from monitor.errors import InputError

if TYPE_CHECKING:
    import ssl


@dataclass(frozen=True, slots=True)
class Secret:
    """Where a secret is kept. It is read at each use and never stored, so it can be rotated."""

    file: Path | None = None
    env: str | None = None

    def __post_init__(self) -> None:
        if (self.file is None) == (self.env is None):
            raise InputError("a secret is either {file: PATH} or {env: NAME}")

    def reveal(self) -> str:
        place = self.file or f"the environment variable {self.env}"
        try:
            text = self.file.read_text("utf-8-sig") if self.file else os.environ[str(self.env)]
        except KeyError:
            raise InputError(f"{place} is not set") from None
        except OSError as error:
            raise InputError(f"{place}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"{place} is not UTF-8 text") from None
        # Libraries quote a header that they refuse, so none may ever see a line break.
        if not (secret := text.strip("\r\n")).strip() or not secret.isprintable():
            raise InputError(f"{place} must hold one line of text")
        return secret


@dataclass(frozen=True, slots=True)
class Tls:
    """`ca` replaces the system's authorities. `cert` and `key` identify this client."""

    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None

    def __post_init__(self) -> None:
        if self.key and not self.cert:
            raise InputError("key needs cert beside it")

    def context(self, serving: bool = False) -> ssl.SSLContext:
        import ssl  # Here, so that `check` starts quickly.

        purpose = ssl.Purpose.CLIENT_AUTH if serving else ssl.Purpose.SERVER_AUTH
        files = [self.ca]
        try:
            context = ssl.create_default_context(purpose, cafile=self.ca)
            if self.cert:
                files = [self.cert, self.key]
                # Without a password of any kind, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            unreadable = isinstance(error, ssl.SSLError)
            cause = "not unencrypted, matching PEM" if unreadable else error.strerror
            raise InputError(f"{' or '.join(map(str, filter(None, files)))}: {cause}") from None
        return context


def parse_url(url: str, plain: str, secure: str, tls: Tls | None) -> SplitResult:
    """Check a server's address. No error repeats it, as it may hold a password."""
    if "@" in url or "?" in url:
        raise InputError("url may hold no login or query; set username and password instead")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in (plain, secure) and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not (valid and url.isascii() and url.isprintable() and " " not in url):
        raise InputError(f"url must look like {plain}://HOST:PORT or {secure}://HOST:PORT")
    if tls and parts.scheme == plain:
        raise InputError(f"tls is set, so url must begin with {secure}://")
    return parts


def check_login(username: str | None, password: Secret | None, tls: Tls | None) -> None:
    """Raise InputError unless the secret and the certificates can be read."""
    if password:
        if not username:
            raise InputError("password needs username beside it")
        password.reveal()
    if tls:
        tls.context()
