import csv
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from playwright.sync_api import expect

import monitor
from monitor.cli.main import main
from monitor.web import report
from tests.service.pumps import START, write_csv
from tests.web.plots import FORMULA, MARKUP, odd_rows, plotted


def faulty(**extra):
    return [
        *odd_rows(0, 900, **extra),
        *odd_rows(900, 100, fault=True, **extra),
        *odd_rows(1000, 500, **extra),
    ]


def scan(path, *flags):
    """Return the report's path and the data in it."""
    out = path.with_suffix(".html")
    assert not main(["scan", str(path), "--reference-rows=600", f"--report={out}", *flags])
    return out, json.loads(re.search(r'id="data">(.*?)</script>', out.read_text())[1])


def test_a_report_opens_by_itself_and_names_stay_text(tmp_path, page):
    closing = "</script><!--<script>"
    rows = faulty(unit=FORMULA) + odd_rows(0, 900, unit=closing) + odd_rows(0, 9, unit=MARKUP)
    flags = "--split=unit", "--timezone=Europe/Berlin", f"--scores={tmp_path / 'scores.csv'}"
    path, _ = scan(write_csv(tmp_path / "plant.csv", rows), *flags)
    page.goto(path.as_uri())
    states = [f"1 incident{FORMULA}", f"failed{MARKUP}", f"clear{closing}"]
    expect(page.locator("tbody tr")).to_contain_text(states)
    page.get_by_role("link", name=MARKUP, exact=True).click()
    expect(page.locator("dl")).to_contain_text("leaves none to scan")
    page.go_back()
    page.get_by_role("link", name=FORMULA, exact=True).click()
    x, flow = plotted(page, MARKUP)
    assert x == list(range(START + 600, START + 1500))
    assert flow == pytest.approx([row[MARKUP] for row in faulty()[600:]], abs=1e-3)
    page.locator(".incidents a").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)
    expect(page.locator("dl")).to_contain_text("2026-01-01 01:15:00 Europe/Berlin")
    expect(page.get_by_role("img", name=f"{MARKUP} and ").first).to_be_visible()
    assert page.locator("img, button:visible").count() == 0
    with open(tmp_path / "scores.csv") as file:
        assert {row["stream"] for row in csv.DictReader(file)} == {f"'{FORMULA}", closing}


def test_a_million_rows_stay_small_and_keep_their_spikes(tmp_path):
    values = np.random.default_rng(0).normal(size=(1_000_000, 2))
    values[[123_457, 999_999], [0, 1]] = 40, -50
    pl.DataFrame(values, schema=["a", "b"]).write_parquet(tmp_path / "long.parquet")
    path, data = scan(tmp_path / "long.parquet", f"--scores={tmp_path / 'scores.csv'}")
    assert path.stat().st_size < 1_000_000
    history = data["streams"][0]["history"]
    (_, (_, a)), (_, (b, _)) = history["channels"]
    assert (max(a), b[-1]) == (40, -50)
    assert 0 <= 123_457 - 600 - history["x"][np.argmax(a)] < history["rows_per_point"]
    peak = pl.read_csv(tmp_path / "scores.csv")["score"].max()
    assert max(history["score"][1]) == pytest.approx(peak, abs=1e-3)


@pytest.mark.parametrize("limit", [40_000, 4_000])
def test_a_report_that_is_too_large_gives_up_detail(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(report, "MOST_BYTES", limit)
    rows = faulty(unit="a") + faulty(unit="b")
    _, data = scan(write_csv(tmp_path / "plant.csv", rows), "--split=unit")
    assert limit / 3 < len(json.dumps(data, separators=",:", ensure_ascii=False)) <= limit
    for stream in data["streams"]:
        highs = dict(stream["history"]["channels"])[MARKUP][-1]
        assert max(highs) == pytest.approx(max(row[MARKUP] for row in rows), abs=1e-2)


def test_a_report_never_overwrites_its_input(tmp_path, capsys):
    path = write_csv(tmp_path / "pump.csv", faulty())
    assert main(["scan", str(path), "--reference-rows=600", f"--report={path}"]) == 2
    assert "already uses that file" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["array", "pandas", "polars"])
def test_a_result_shows_itself_in_a_notebook(page, kind):
    frame = pd.DataFrame(faulty()).set_index("time")
    frame.index = pd.to_datetime(frame.index, unit="s", utc=True).tz_convert("America/Lima")
    rows = {"array": frame.to_numpy(), "pandas": frame}.get(kind)
    if rows is None:
        rows = pl.DataFrame(faulty()).with_columns(pl.from_epoch("time"))
    result = monitor.Monitor().fit(frame[:600]).process(rows[600:])
    page.set_content(result._repr_html_())
    inner = page.frame_locator("iframe")
    inner.get_by_role("link", name=result.events[0].summary).click()
    began = {
        "array": "row 300",
        "pandas": "2025-12-31 19:15:00 America/Lima",
        "polars": "2026-01-01 00:15:00 UTC",
    }
    expect(inner.locator("dl")).to_contain_text(began[kind])
    assert len(plotted(inner, f"1. {MARKUP}")) == 3
