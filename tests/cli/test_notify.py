import json

import pytest

from monitor.cli.main import main
from tests.servers import free_port
from tests.sinks.receivers import alertmanager, pages, webhook


def notify(folder, destinations, labels="{severity: page}"):
    stream = f"{{source: {{type: http}}, reference: {{rows: 500}}, labels: {labels}}}"
    (folder / "c.yaml").write_text(f"streams: {{pump: {stream}}}\ndestinations: {destinations}\n")
    return main(["notify", "--test", str(folder / "c.yaml")])


def test_each_destination_is_tried(tmp_path, capsys):
    with webhook() as pager, alertmanager(tmp_path, pager) as am:
        destinations = {
            "dead": {"type": "webhook", "url": f"http://127.0.0.1:{free_port()}/s3cret"},
            "am": {"type": "alertmanager", "urls": am.url, "resend": "1s"},
            "record": {"type": "file", "path": "alerts.jsonl"},
        }
        assert notify(tmp_path, json.dumps(destinations)) == 1
        am.wait_for(lambda: pages(pager) == ["firing", "resolved"])
    assert capsys.readouterr().out.splitlines() == [
        "dead: FAILED, cannot connect: Connection refused",
        f"am {am.url}: delivered",
        "record: delivered",
    ]
    labels = json.loads((tmp_path / "alerts.jsonl").read_text())["labels"]
    assert (labels["alertname"], labels["severity"]) == ("OmegaTest", "page")


@pytest.mark.parametrize(
    ("destinations", "labels", "message"),
    [
        ("{}", "{}", "nothing under `destinations:`"),
        ("{a: {type: webhok}}", "{}", "webhook"),
        ("{a: {type: webhook, url: 'http://127.0.0.1:1/?k=s3cret'}}", "{}", "give {file: PATH}"),
        ("{a: {type: webhook, url: 'http://me:s3cret@127.0.0.1:1'}}", "{}", "no login"),
        ("{a: {type: apprise, url: 'slack://s3cret'}}", "{}", "a secret is not written here"),
        ("{a: {type: apprise, url: {env: URL}}}", "{}", "one Apprise URL"),
        ("{a: {type: alertmanager, urls: []}}", "{}", "each Alertmanager"),
        ("{a: {type: file, path: nowhere/a.jsonl}}", "{}", "a folder that exists"),
        ("{}", "{kind: pump}", "set by the monitor"),
        ("{}", "{cost centre: 7}", "'cost centre' is not"),
    ],
)
def test_mistakes_are_named_without_secrets(
    destinations, labels, message, tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("URL", "nothing://s3cret")
    assert notify(tmp_path, destinations, labels) == 2
    error = capsys.readouterr().err
    assert message in error and "s3cret" not in error
