"""Local servers that alerts are sent to."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from monitor.stream.outputs import Alert, Notice
from tests.servers import Server, free_port, program, request

CONFIGS = Path(__file__).parents[2] / "configs"


def notice(id="a/1", state="firing", stream="pump", summary="flow is high"):
    now = time.time_ns()
    alert = Alert(id, stream, "anomaly", state, summary, 5, 10**18, 3, 10**18, channels=("flow",))
    return Notice(alert, {"stream": stream, "site": "north"}, now, now)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.answering.wait()
        status, self.server.latest = self.server.status, self
        if status == 200:
            self.server.bodies.append(body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *args):
        pass


@contextmanager
def webhook(status=200, context=None):
    """Collect accepted JSON in `.bodies`. Set `.status` to refuse; clear `.answering` to hang."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.status, server.bodies, server.answering = status, [], threading.Event()
        server.url = f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"
        server.answering.set()
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.answering.set()
            server.shutdown()


class Alertmanager(Server):
    def alerts(self):
        return self.get("/api/v2/alerts")

    def _listening(self):
        return super()._listening() and request(f"{self.url}/-/ready").status == 200


def alertmanager(folder, pager):
    """Prepare an Alertmanager on the shipped configuration, sped up, that pages a webhook."""
    port, config = free_port(), yaml.safe_load((CONFIGS / "stack/alertmanager.yml").read_text())
    config["route"] |= {"group_wait": "200ms", "group_interval": "500ms"}
    config["receivers"][0]["webhook_configs"] = [{"url": pager.url}]
    path = folder / f"alertmanager-{port}.yml"
    path.write_text(yaml.safe_dump(config))
    argv = [
        program("prometheus-alertmanager", "alertmanager"),
        f"--config.file={path}",
        f"--storage.path={folder / f'alertmanager-{port}'}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]
    return Alertmanager(argv, port, folder)


def pages(pager):
    return [alert["status"] for body in pager.bodies for alert in body["alerts"]]
