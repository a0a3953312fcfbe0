"""Who gets in. Every server here listens on 127.0.0.1 alone."""

from base64 import b64encode

import pytest
import trustme
import yaml
from influxdb_client import InfluxDBClient
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

from monitor.cli import demo
from monitor.errors import InputError
from monitor.service.config import load
from tests.servers import daemon, prometheus, request

TOKEN = "k3y:of+the/plant=="
BEARER = {"Authorization": f"Bearer {TOKEN}"}
STREAMS = {"pump": {"source": {"type": "http"}, "reference": {"rows": 5000}}}
ROWS = "/api/v1/streams/pump/rows"
READS = ["/", "/metrics", "/api/v1/streams", "/api/v1/alerts", "/api/v1/sources"]


def basic(password):
    return {"Authorization": "Basic " + b64encode(f"anyone:{password}".encode()).decode()}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    (folder / "token").write_text(f"\ufeff{TOKEN} \r\n")
    with daemon(folder, {"token": {"file": "token"}, "streams": STREAMS}) as server:
        yield server
    assert TOKEN[:7] not in server.log and "Traceback" not in server.log


@pytest.fixture(scope="module")
def unlocked(tmp_path_factory):
    names = {"external_url": "https://Plant.example/omega", "hosts": ["monitor:19731"]}
    with daemon(tmp_path_factory.mktemp("open"), names | {"streams": STREAMS}) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.mark.parametrize("value", [None, "Bearer", f"Bearer {TOKEN[:-1]}", "Basic é", "Token é"])
def test_only_health_is_open_without_the_token(locked, value):
    headers = {"Authorization": value} if value else {}
    posts = [(path, b"m a=1") for path in (ROWS, "/write", "/api/v2/write", "/query")]
    for path, body in posts + [(path, None) for path in [*READS, "/ping", "/absent"]]:
        reply = request(locked.url + path, body, headers)
        assert (reply.status, reply.headers["WWW-Authenticate"][:5]) == (401, "Basic"), path
    assert locked.get("/-/healthy") == locked.get("/-/ready") == "OK\n"


def test_a_browser_logs_in_and_may_post_from_our_page_alone(locked):
    for path in READS:
        reply = request(locked.url + path, None, basic(TOKEN) | {"Host": "any.example"})
        assert reply.status == 200 and TOKEN not in str(reply.body)
    assert locked.post("pump", [{"a": 1}], basic(TOKEN) | {"Origin": locked.url}).status == 200
    assert locked.post("pump", [{"a": 1}], basic(TOKEN) | {"Origin": "null"}).status == 403
    assert locked.post("pump", [{"a": 1}], basic("wrong")).status == 401


def test_influxdb_clients_log_in(locked):
    def write(token):
        with InfluxDBClient(locked.url, token, org="plant") as client:
            client.write_api(SYNCHRONOUS).write("pump", record="m a=1")

    write(TOKEN)
    with pytest.raises(ApiException, match="401"):
        write("wrong")
    login = "?u=me&p=" + TOKEN.replace("+", "%2B")
    assert request(f"{locked.url}/write{login}", b"m a=1").status == 204
    assert request(f"{locked.url}/metrics{login}").status == 401


def test_the_token_can_be_rotated_and_its_loss_locks_the_door(locked):
    file, url = locked.folder / "token", f"{locked.url}/metrics"
    file.write_text("another")
    assert [request(url, None, basic(key)).status for key in (TOKEN, "another")] == [401, 200]
    file.write_text(" ")
    assert [request(url, None, basic(key)).status for key in ("", "another")] == [503, 503]
    assert locked.log.count("refusing all requests") == 1
    file.write_text(TOKEN)


def test_prometheus_scrapes_over_tls_with_the_token(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    (tmp_path / "token").write_text(TOKEN + "\n")
    config = {"token": {"file": "token"}, "tls": {"cert": "pem"}, "streams": STREAMS}
    job = {"scheme": "https", "tls_config": {"ca_file": "ca.pem"}}
    job["authorization"] = {"credentials_file": "token"}
    with (
        daemon(tmp_path, config) as server,
        prometheus(tmp_path, [f"127.0.0.1:{server.port}"], **job) as scraper,
    ):
        scraper.wait_for(lambda: scraper.query('omega_source_up{stream="pump"}'))
        with pytest.raises(OSError):
            request(f"{server.url}/metrics", None, BEARER)
    assert "listening on https://" in server.log and "Traceback" not in server.log


@pytest.mark.parametrize(
    ("headers", "read", "write"),
    [
        ({}, 200, 200),
        ({"Host": "LOCALHOST:8000", "Origin": "http://localhost:8000"}, 200, 200),
        ({"Host": "[::1]:19731"}, 200, 200),
        ({"Host": "monitor:19731"}, 200, 200),
        ({"Host": "plant.example"}, 200, 200),
        ({"Origin": "https://plant.example"}, 200, 200),
        ({"Origin": "http://127.0.0.1:1"}, 403, 403),
        ({"Origin": "null"}, 403, 403),
        ({"Origin": "http://["}, 403, 403),
        ({"Sec-Fetch-Site": "same-origin"}, 200, 200),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}, 403, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403, 403),
        # A link in an alert opens the page; a form posts nothing.
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200, 403),
        # Another site's name, pointed at this machine.
        ({"Host": "other.example", "Sec-Fetch-Site": "same-origin"}, 403, 403),
        ({"Host": "127.0.0.1.example", "Origin": "http://127.0.0.1.example"}, 403, 403),
    ],
)
def test_other_sites_can_neither_read_nor_write(unlocked, headers, read, write):
    for path in READS:
        reply = request(unlocked.url + path, None, headers)
        assert reply.status == read
        assert reply.headers["Cross-Origin-Resource-Policy"] == "same-origin"
        assert "Access-Control-Allow-Origin" not in reply.headers
    assert unlocked.post("pump", [{"a": 1}], headers).status == write
    assert request(f"{unlocked.url}/write", b"m a=1", headers).status == {200: 204, 403: 403}[write]


def loaded(folder, **keys):
    (folder / "token").write_text(TOKEN)
    (folder / "c.yaml").write_text(yaml.safe_dump(keys | {"streams": STREAMS}))
    return load(folder / "c.yaml")


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "0", "192.0.2.1", "localhost.example"])
def test_beyond_loopback_a_token_or_a_waiver_is_required(tmp_path, host):
    """Only the settings are read: nothing is bound or looked up."""
    with pytest.raises(InputError, match=r"c.yaml:1: listen: other machines could reach .*token"):
        loaded(tmp_path, listen=f"{host}:80")
    with pytest.raises(InputError, match="--token-file"):
        demo._config(f"{host}:80", None)
    assert loaded(tmp_path, listen=f"{host}:80", token={"file": "token"}).access.token
    assert loaded(tmp_path, listen=f"{host}:80", allow_anonymous=True).access.token is None
    assert demo._config(f"{host}:80", tmp_path / "token").access.token.reveal() == TOKEN


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"token": TOKEN}, "a secret is not written here"),
        ({"token": None}, "token: a value is required"),
        ({"token": {"env": "OMEGA_UNSET"}}, "OMEGA_UNSET is not set"),
        ({"token": {"file": "token"}, "allow_anonymous": True}, "contradicts"),
        ({"tls": {"cert": "token"}}, "not unencrypted, matching PEM"),
        ({"tls": None}, "tls: a value is required"),
        ({"external_url": f"https://me:{TOKEN}@plant.example"}, "external_url must look like"),
    ],
)
def test_bad_settings_are_named_but_never_a_secret(tmp_path, keys, message):
    with pytest.raises(InputError, match=message) as error:
        loaded(tmp_path, **keys)
    assert TOKEN not in str(error.value)
