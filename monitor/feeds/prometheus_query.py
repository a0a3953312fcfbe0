"""Range queries against Prometheus's HTTP API. Times here are in milliseconds."""

import base64
import http.client
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator

import msgspec

from monitor.credentials import Tls
from monitor.errors import InputError
from monitor.feeds.payloads.decoded import Decoded
from monitor.feeds.payloads.matrix import Series, decode_matrices
from monitor.feeds.prometheus import MILLISECOND, PrometheusSource
from monitor.feeds.reading import ReadSettings

# Prometheus refuses more than 11,000 points a series. Fewer keep a large fleet's reply small.
PAGE_POINTS = 1000
MAX_REPLY = 256 * 2**20
TIMEOUT_SECONDS = 30


class BadQuery(InputError):
    """The server is there, but cannot answer this query."""


class _Data(msgspec.Struct):
    result: list[Series]


class _Reply(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""


def pages(
    source: PrometheusSource, options: ReadSettings, after: int, end: int
) -> Iterator[tuple[Decoded, int]]:
    """Yield the multiples of the step in (after, end], each page with its last time."""
    step = source.step // MILLISECOND
    client = _Client(source)
    for first in range((after // step + 1) * step, end + 1, PAGE_POINTS * step):
        last = min(first + (PAGE_POINTS - 1) * step, end // step * step)
        answers, failures = {}, []
        for name, query in source.all_queries.items():
            try:
                answers[name] = client.range(_fresh(query, step), first, last, step)
            except BadQuery as error:
                failures.append((0, f"query {name!r}: {error}"))
        if not answers:
            raise InputError(failures[0][1])
        page = decode_matrices(answers, options, source.split_label)
        page.rejected += failures
        yield page, last


def _fresh(query: str, step: int) -> str:
    """Drop the repeats of a last sample, which would look like a stuck sensor for five minutes."""
    return f"({query}\n) and (timestamp({query}\n) > time() - {(step - 0.5) / 1000})"


class _Client:
    def __init__(self, source: PrometheusSource) -> None:
        self._url = source.url.rstrip("/")
        self._headers = {name: secret.reveal() for name, secret in source.headers.items()}
        if source.token:
            self._headers["Authorization"] = f"Bearer {source.token.reveal()}"
        if source.username:
            login = f"{source.username}:{source.password.reveal() if source.password else ''}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        # No handler for redirects or proxies: the secrets go to the configured server alone.
        self._opener = urllib.request.OpenerDirector()
        if urllib.parse.urlsplit(self._url).scheme == "https":
            context = (source.tls or Tls()).context()
            self._opener.add_handler(urllib.request.HTTPSHandler(context=context))
        else:
            self._opener.add_handler(urllib.request.HTTPHandler())

    def range(self, query: str, start: int, end: int, step: int) -> list[Series]:
        form = {"query": query, "start": start / 1000, "end": end / 1000, "step": f"{step}ms"}
        status, body = self._post(urllib.parse.urlencode(form).encode())
        if status not in (200, 400, 422):
            phrase = http.client.responses.get(status, "")
            raise InputError(f"{self._url} answered {status} {phrase}")
        if len(body) > MAX_REPLY:
            raise BadQuery(f"its reply is over {MAX_REPLY >> 20} MiB; select fewer series")
        try:
            reply = msgspec.json.decode(body, type=_Reply, strict=False)
        except ValueError:
            raise InputError(f"{self._url} answered {status}, but not as Prometheus does") from None
        if reply.status != "success" or reply.data is None:
            raise BadQuery(reply.error[:300])
        return reply.data.result

    def _post(self, form: bytes) -> tuple[int, bytes]:
        request = urllib.request.Request(f"{self._url}/api/v1/query_range", form)
        for name, value in self._headers.items():
            request.add_header(name, value.encode().decode("latin-1"))
        try:
            with self._opener.open(request, timeout=TIMEOUT_SECONDS) as response:
                return response.status, response.read(MAX_REPLY + 1)
        except OSError as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            raise InputError(f"{self._url}: {getattr(cause, 'strerror', '') or cause}") from None
        except http.client.HTTPException:
            raise InputError(f"{self._url}: the reply is cut short, or is not HTTP") from None
