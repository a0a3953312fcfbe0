"""Start the real daemon, and real servers, on free loopback ports."""

import json
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from collections import namedtuple

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

COMMAND = [sys.executable, "-c", "import sys, monitor.cli.main as m; sys.exit(m.main())"]
Reply = namedtuple("Reply", "status body headers")
# Loopback is never reached through a proxy.
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(probe, timeout=120, explain=str):
    """Return the first true value of `probe()`."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s\n{explain()}"
        time.sleep(0.05)
    return value


def program(*names):
    """Return the path of an installed program, or skip the test."""
    for name in names:
        if path := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
            return path
    pytest.skip(f"{names[0]} is not installed")


def command(*args, **options):
    """Run `omega-monitor` to its end."""
    argv = [*COMMAND, *map(str, args)]
    return subprocess.run(argv, capture_output=True, text=True, timeout=200, **options)


def request(url, body=None, headers=None):
    """GET, or POST a body. A JSON reply is decoded."""
    try:
        response = _OPENER.open(urllib.request.Request(url, body, headers or {}), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        text = response.read().decode()
    is_json = response.headers.get_content_type() == "application/json"
    return Reply(response.status, json.loads(text) if is_json else text, response.headers)


class Server:
    """A process that listens on `port`. It can be stopped and started again."""

    def __init__(self, argv, port, folder, **options):
        self.argv, self.port, self.folder = [str(arg) for arg in argv], port, folder
        self.url = f"http://127.0.0.1:{port}"
        self.process, self._options = None, options
        self._log = folder / f"server-{port}.log"

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def start(self):
        with self._log.open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "start_new_session": True} | self._options
            self.process = subprocess.Popen(
                self.argv, cwd=self.folder, stdout=log, stderr=log, **options
            )
        try:
            self.wait_for(self._listening)
        except BaseException:
            self.stop()
            raise
        return self

    def kill_and_start(self):
        self.process.kill()
        self.process.wait()
        return self.start()

    def stop(self):
        """End it with SIGTERM, and return its exit status."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def wait_for(self, probe, timeout=120):
        """Wait as `wait_for` does, but show the log on failure, and fail at once if it ends."""

        def while_running():
            assert self.process.poll() is None, f"{self.argv[0]} has ended:\n{self.log}"
            return probe()

        return wait_for(while_running, timeout, lambda: self.log)

    def get(self, path):
        reply = request(self.url + path)
        assert reply.status == 200, reply
        return reply.body

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop()


class Daemon(Server):
    def post(self, stream, rows, headers=None):
        """Post bytes as they are, or anything else as JSON."""
        body = rows if isinstance(rows, bytes) else json.dumps(rows).encode()
        headers = {"Content-Type": "application/json"} | (headers or {})
        return request(f"{self.url}/api/v1/streams/{stream}/rows", body, headers)

    def streams(self):
        return {stream["name"]: stream for stream in self.get("/api/v1/streams")}

    def stream(self, name):
        """Return a stream's record, which is empty until the stream exists."""
        return self.streams().get(name, {})

    def wait_until(self, name, **fields):
        """Wait until a stream's record has these values."""
        self.wait_for(lambda: fields.items() <= self.stream(name).items())

    def alerts(self, **fields):
        return [alert for alert in self.get("/api/v1/alerts") if fields.items() <= alert.items()]

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics"))
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """Return the value of the one series that has these labels, or None."""
        found = [s for s in self.samples() if s.name == name and labels.items() <= s.labels.items()]
        assert len(found) <= 1, found
        return found[0].value if found else None


def daemon(folder, config, **options):
    """Prepare `omega-monitor run` on a configuration (a dict or YAML), on a port of its own."""
    port = free_port()
    config = yaml.safe_load(config) if isinstance(config, str) else config
    config = {"state_dir": f"state-{port}"} | config
    path = folder / f"monitor-{port}.yaml"
    path.write_text(yaml.safe_dump(config | {"listen": f"127.0.0.1:{port}"}, sort_keys=False))
    return Daemon([*COMMAND, "run", path], port, folder, **options)


class Prometheus(Server):
    def query(self, expression):
        path = "/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        return self.get(path)["data"]["result"]

    def _listening(self):
        return super()._listening() and request(f"{self.url}/-/ready").status == 200


def prometheus(folder, targets, interval="250ms", **job):
    """Prepare a Prometheus that scrapes these `host:port` targets."""
    port = free_port()
    job = {"job_name": "test", "static_configs": [{"targets": list(targets)}]} | job
    path = folder / f"prometheus-{port}.yaml"
    config = {"global": {"scrape_interval": interval}, "scrape_configs": [job]}
    path.write_text(yaml.safe_dump(config))
    argv = [
        program("prometheus"),
        f"--config.file={path}",
        f"--storage.tsdb.path={folder / f'prometheus-{port}'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    return Prometheus(argv, port, folder)
