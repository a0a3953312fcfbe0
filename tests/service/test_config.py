from datetime import timedelta
from pathlib import Path

import pytest

from monitor.errors import InputError
from monitor.service.config import load, parse_address

HEAD = "streams:\n  pump:\n    source: {type: http}\n    reference: {rows: 500}\n"
SOURCE = "streams:\n  pump:\n    reference: {rows: 500}\n    source:\n"
REFERENCE = "streams:\n  pump:\n    source: {type: http}\n    reference:\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "normal.csv").touch()
        (tmp_path / "c.yaml").write_bytes(text if type(text) is bytes else text.encode(encoding))
        return load(tmp_path / "c.yaml")

    return read


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "c.yaml: the file is empty"),
        (b"\x89PNG\x00\xff", "c.yaml: this is not text"),
        ("- a", "c.yaml:1: expected `key: value` settings, found a list"),
        ("streams:", "c.yaml:1: name at least one stream"),
        ("stream: {}", "c.yaml:1: unknown key 'stream'; did you mean 'streams'?"),
        ("streams:\n\tpump:", "c.yaml:2: not valid YAML: indent with spaces"),
        ("streams: &a {<<: *a}", "nested without end"),
        ("streams: " + "[" * 3000, "nested without end"),
        (HEAD + "listen: everywhere", ":5: listen: 'everywhere' is not an address"),
        (HEAD + "    windw: 3", ":5: streams.pump: unknown key 'windw'; did you mean 'window'?"),
        (
            HEAD + "    window: wide",
            ":5: streams.pump.window: expected a whole number, found 'wide",
        ),
        (HEAD + "    window: 64.5", "expected a whole number, found '64.5'"),
        (HEAD + "    window: 12:30", "expected a whole number, found '12:30'"),
        (HEAD + "    window: -4", ":5: streams.pump: window"),
        (HEAD + "    gamma: nan", ":5: streams.pump.gamma: expected a number"),
        (
            HEAD + "    reference: {rows: 600}",
            ":5: streams.pump: 'reference' is already set on line 4",
        ),
        (HEAD + "    aggregate: maen", "did you mean 'mean'?"),
        (HEAD + "    detectors: [hisc]", "did you mean 'hsic'?"),
        (HEAD + "    timezone: Europe/Berln", ":5: streams.pump: unknown timezone"),
        (HEAD + "    false_alarm_every: often", ":5: streams.pump: false_alarm_every: 'often'"),
        (HEAD + "    retire_after: 3", ":5: streams.pump.retire_after: expected a duration"),
        (HEAD + "    pairs: [[a, b, c]]", "expected a list of 2, found 3"),
        (HEAD + "    ignore: [*_raw]", "text that starts with * needs quotes"),
        (HEAD + "    pattern: {channel}", "needs quotes"),
        (
            SOURCE + "      type: htp",
            ":5: streams.pump.source.type: unknown source type 'htp'; did",
        ),
        (SOURCE + "      path: a.csv", ":4: streams.pump.source: 'type' is required"),
        (SOURCE + "      type: file", ":4: streams.pump.source: 'path' is required"),
        (SOURCE + "      {type: file, path: gone.csv}", ":4: streams.pump.source: no such file"),
        (SOURCE + "      {type: http, rate: 3}", "unknown key 'rate'"),
        (REFERENCE + "      file: normall.csv", "did you mean 'normal.csv'?"),
        (REFERENCE + "      rows: 5", ":5: streams.pump.reference: a reference of 5 rows is too"),
        (REFERENCE + "      {rows: 500, duration: 1d}", "exactly one of"),
        (REFERENCE + "      {rows: 500, timezone: UTC}", "only beside `file`"),
        ("streams: {a: {source: {type: http}}}", "'reference' is required, such as"),
        ("streams: {a: &a {source: {type: stdin}, reference: {rows: 500}}, b: *a}", "cannot share"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_mistake_is_reported_with_its_place(read, text, message):
    with pytest.raises(InputError) as caught:
        read(text)
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


def test_scalars_mean_what_they_look_like(read):
    text = HEAD + "    gamma: 1e-3\n    ignore: [off, NO, 12:30, 007, null]\n    for: 5m\n"
    text += "    false_alarm_every: 1e6\n    rename: {on: 1.10}\n    channels: flow\n"
    block = read(text + "    window:\n    retire_after: 36h\n    day_first: no").streams["pump"]
    assert (block.settings.gamma, block.settings.false_alarm_every) == (0.001, 1_000_000)
    assert (block.settings.for_, block.settings.window) == ("5m", None)
    assert block.read.ignore == ("off", "NO", "12:30", "007", "null")
    assert (block.read.rename, block.read.channels) == ({"on": "1.10"}, ("flow",))
    assert block.read.day_first is False
    assert block.splitting.retire_after == timedelta(hours=36)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(read, encoding):
    config = read((HEAD + "    ignore: [°C]\n").replace("\n", "\r\n"), encoding)
    assert config.streams["pump"].read.ignore == ("°C",)


def test_paths_are_relative_to_the_file(read, tmp_path):
    config = read(REFERENCE + "      file: normal.csv\nstate_dir: state")
    assert config.streams["pump"].settings.reference.file == str(tmp_path / "normal.csv")
    assert (config.state_dir, config.listen) == (tmp_path / "state", ("127.0.0.1", 19731))


def test_a_block_can_build_on_another(read):
    text = HEAD.replace("pump:", "pump: &base") + "    window: 64\n  fan: {<<: *base, window: 32}"
    fan = read(text).streams["fan"]
    assert (fan.settings.window, fan.settings.reference.rows) == (32, 500)


def test_a_reference_file_may_be_read_differently_from_the_feed(read):
    text = REFERENCE + "      {file: normal.csv, pattern: '{stream}_{channel}'}\n    ignore: [x]"
    block = read(text).streams["pump"]
    assert (block.read.pattern, block.split) == (None, None)
    assert block.read_reference.pattern == "{stream}_{channel}"
    assert block.read_reference.ignore == ("x",)


def test_addresses():
    assert parse_address("8080") == ("127.0.0.1", 8080)
    assert parse_address("[::1]:80") == ("::1", 80)
    with pytest.raises(InputError):
        parse_address("localhost:70000")


def test_the_http_example_is_valid():
    config = load(Path(__file__).parents[2] / "configs" / "http.yaml")
    assert [block.split for block in config.streams.values()] == [None, "motor"]
