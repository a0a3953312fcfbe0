"""What `reference` and `pause` share: a request to the running daemon."""

import argparse
import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from monitor.errors import InputError


def add_daemon_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("daemon", metavar="CONFIG|URL", help="the running daemon's configuration, or its address")
    flag("stream", metavar="STREAM", help="the name of a stream")
    flag("--token-file", type=Path, metavar="FILE", help="the token, if CONFIG does not give it")


def ask(args: argparse.Namespace, action: str, body: dict[str, Any] | None = None) -> Any:
    """Post the body, or else get. Return the answer."""
    import urllib.error
    import urllib.request

    url, headers, context = _reach(args)
    content = None if body is None else json.dumps(body).encode()
    path = f"/api/v1/streams/{quote(args.stream, safe='')}/{action}"
    request = urllib.request.Request(url + path, content, {"Content-Type": "application/json"})
    for name, value in headers.items():
        request.add_unredirected_header(name, value)
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    try:
        try:
            response = urllib.request.build_opener(*handlers).open(request, timeout=600)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            answer = json.load(response)
    except OSError as error:
        raise OSError(f"no daemon answers at {url}: {getattr(error, 'reason', error)}") from None
    except ValueError:
        raise OSError(f"what answers at {url} is not omega-monitor") from None
    if response.status != 200:
        raise (InputError if response.status < 500 else OSError)(answer.get("error", answer))
    return answer


def _reach(args: argparse.Namespace) -> tuple[str, dict[str, str], Any]:
    import ssl

    from monitor.credentials import Secret, parse_url
    from monitor.service.config import load

    token, context = args.token_file and Secret(file=args.token_file), None
    if "://" in args.daemon:
        parse_url(args.daemon, "http", "https", None)
        url = args.daemon.rstrip("/")
    else:
        config = load(args.daemon)
        (host, port), tls, token = config.listen, config.access.tls, token or config.access.token
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        if tls:  # Trust just the daemon's own certificate, whatever name is on it.
            context = ssl.create_default_context(cafile=tls.cert)
            context.check_hostname = False
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return url, {"Authorization": f"Bearer {token.reveal().strip()}"} if token else {}, context
