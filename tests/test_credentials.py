from pathlib import Path

import pytest

from monitor.credentials import Secret
from monitor.errors import InputError
from monitor.service.config import load

MQTT = "type: mqtt, topics: a, url: 'mqtts://127.0.0.1', username: u"
PROMETHEUS = "type: prometheus, preset: node-exporter, url: 'http://127.0.0.1'"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (f"{MQTT}, password: sesame", "give {file: PATH} or {env: NAME}"),
        (f"{MQTT}, password: {{env: NO_SUCH_SECRET}}", "NO_SUCH_SECRET is not set"),
        (f"{MQTT}, password: {{file: absent}}", "absent: No such file"),
        (f"{MQTT}, tls: {{cert: two-lines}}", "two-lines: not unencrypted, matching PEM"),
        (f"{PROMETHEUS}, token: {{file: two-lines}}", "must hold one line"),
        (f"{PROMETHEUS}, headers: {{X-Key: sesame}}", "give {file: PATH}"),
        (f"{PROMETHEUS}, headers: 'X-Key: sesame'", "give {file: PATH}"),
        (f"{PROMETHEUS}, tls: {{}}", "must begin with https://"),
        ("type: mqtt, topics: a, url: 'mqtt://u:sesame@127.0.0.1'", "no login"),
        ("type: mqtt, topics: a, url: '127.0.0.1:1883'", "mqtt://HOST:PORT"),
        ("type: kafka, topics: a, brokers: 'u:sesame@127.0.0.1'", "HOST:PORT"),
    ],
)
def test_a_mistake_is_explained_without_the_secret(tmp_path, source, message):
    (tmp_path / "two-lines").write_text("sesame\nsesame\n")
    block = f"{{source: {{{source}}}, reference: {{rows: 500}}}}"
    (tmp_path / "c.yaml").write_text(f"streams:\n  s: {block}\n")
    with pytest.raises(InputError) as error:
        load(tmp_path / "c.yaml")
    assert message in str(error.value)
    assert "sesame" not in str(error.value).replace(str(tmp_path), "")


def test_a_secret_saved_by_an_editor_is_read_anew_each_time(tmp_path):
    secret = Secret(file=tmp_path / "secret")
    for text in ("first", " sécond"):
        secret.file.write_bytes(f"{text}\r\n".encode("utf-8-sig"))
        assert secret.reveal() == text


@pytest.mark.parametrize(
    ("name", "splits"),
    [("mqtt", ["pump", None]), ("prometheus", ["instance", None]), ("kafka", ["pump"])],
)
def test_the_examples_load_without_any_secret(name, splits):
    config = load(Path(__file__).parents[1] / "configs" / f"{name}.yaml")
    assert [block.split for block in config.streams.values()] == splits
