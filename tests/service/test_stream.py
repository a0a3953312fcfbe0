"""A feed and its streams in this process, where the runner can be watched and broken."""

import asyncio

import numpy as np

from monitor.feeds.reading import ReadSettings
from monitor.feeds.source import Batch, Source
from monitor.service.config import Block
from monitor.service.feed import Feed
from monitor.service.fleet import Fleet
from monitor.service.references import References
from monitor.service.stream import SLICE_WEIGHT
from monitor.stream.rows import Rows
from monitor.stream.runner import Runner
from monitor.stream.settings import ReferenceSettings, StreamSettings


def batch(key, count, first=0):
    values = np.random.default_rng(first).normal(size=(count, 2))
    return Batch(Rows(("a", "b"), values, (1_767_225_600 + first + np.arange(count)) * 10**9), key)


class Scripted(Source, frozen=True, kw_only=True):
    live: list
    past: list = []  # noqa: RUF012

    @property
    def split_label(self):
        return "pump"

    async def history(self, intake, seconds):
        assert seconds == 400
        return self.past

    async def run(self, intake):
        for position, item in enumerate(self.live):
            await intake.put([item], position)
            await asyncio.sleep(0.05)


def play(source, **reference):
    async def run():
        settings = StreamSettings(reference=ReferenceSettings(**reference))
        fleet = Fleet(["pumps"])
        block = Block("pumps", source, settings, ReadSettings(), ReadSettings())
        feed = Feed(block, References(), fleet)
        await feed.run()
        while any(stream.busy for stream in fleet.streams.values()):
            await asyncio.sleep(0.02)
        fleet.close()
        return feed

    return asyncio.run(run())


def test_history_is_the_start_of_each_streams_feed():
    past = [batch("long", 400), batch("short", 100, 300)]
    feed = play(Scripted(past=past, live=[batch("long", 50, 400)]), duration="400s")
    long, short = (feed.streams[key].status for key in ("long", "short"))
    assert (long.state, long.rows, long.report.rows) == ("watching", 450, 400)
    assert (short.state, short.rows) == ("learning", 100)
    assert feed.position == 0


def test_rows_that_pile_up_during_a_fit_are_still_scored_in_slices(monkeypatch):
    scored, step = [], Runner.step

    def watched(runner, entries):
        outputs = step(runner, entries)
        scored.append(sum(verdicts.values.size for verdicts in outputs.verdicts))
        return outputs

    monkeypatch.setattr(Runner, "step", watched)
    play(Scripted(live=[batch("p7", 120_400)]), rows=400)
    assert sum(scored) == 2 * 120_000
    assert max(scored) <= 4 * SLICE_WEIGHT


def test_a_crashed_runner_fails_its_own_stream_only(monkeypatch):
    step = Runner.step
    monkeypatch.setattr(Runner, "step", lambda r, e: 1 / 0 if r.name == "bad" else step(r, e))
    live = [batch("bad", 10), batch("good", 10), batch("bad", 7, 10), batch("good", 10, 10)]
    feed = play(Scripted(live=live), rows=400)
    bad = feed.streams["bad"].status
    assert (bad.state, "ZeroDivisionError" in bad.reason) == ("failed", True)
    assert (feed.streams["good"].status.rows, feed.malformed_count) == (20, 7)
