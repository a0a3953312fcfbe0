"""A feed and its streams in this process, where the runner can be watched and broken."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from monitor.feeds.reading import ReadSettings
from monitor.feeds.source import Batch, Source
from monitor.service.config import Block
from monitor.service.feed import Feed
from monitor.service.fleet import Fleet
from monitor.service.references import References
from monitor.service.scorer import Scorer
from monitor.service.store import Store
from monitor.service.weights import SLICE_WEIGHT
from monitor.service.workers import STARTS, WorkerLost
from monitor.stream.log import Data, Joined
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
    async def run(folder):
        settings = StreamSettings(reference=ReferenceSettings(**reference))
        fleet = Fleet(Store(folder))
        block = Block("pumps", source, settings, ReadSettings(), ReadSettings())
        feed = Feed(block, References(), fleet)
        while not feed.ended or any(stream.busy for stream in fleet.streams.values()):
            await asyncio.sleep(0.02)
        await feed.close()
        fleet.workers.close()
        fleet.store.close()
        return feed

    with TemporaryDirectory() as folder:
        return asyncio.run(run(Path(folder)))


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


def test_a_crashed_runner_fails_its_own_stream_only_and_is_tried_again(monkeypatch):
    step, crashes = Runner.step, {"bad": 10**6, "shaky": 2, "good": 0}

    def crashing(runner, entries):
        outputs = step(runner, entries)
        if any(isinstance(entry, Data | Joined) for entry in entries) and runner.status().rows > 10:
            crashes[runner.name] -= 1
            return outputs if crashes[runner.name] < 0 else 1 / 0
        return outputs

    monkeypatch.setattr(Runner, "step", crashing)
    monkeypatch.setattr("monitor.service.stream.FIRST_RETRY_SECONDS", 0.01)
    live = [batch(key, 10, first) for first in range(0, 100, 10) for key in crashes]
    feed = play(Scripted(live=live), rows=400)
    bad, shaky, good = (feed.streams[key].status for key in crashes)
    assert (bad.state, "ZeroDivisionError" in bad.reason) == ("failed", True)
    assert (shaky.state, shaky.rows, good.rows, feed.malformed_count) == ("learning", 100, 100, 0)


def test_a_lost_worker_holds_its_source_back_and_no_row_is_rejected(monkeypatch):
    step, losses = Runner.step, [WorkerLost("gone")] * 3

    def losing(runner, entries):
        if losses and runner.status().rows >= 20:
            raise losses.pop()
        return step(runner, entries)

    monkeypatch.setattr(Runner, "step", losing)
    monkeypatch.setattr("monitor.service.stream.FIRST_RETRY_SECONDS", 0.2)
    monkeypatch.setattr("monitor.service.feed.STREAM_BACKLOG", 100)
    feed = play(Scripted(live=[batch("p7", 10, first) for first in range(0, 150, 10)]), rows=400)
    assert (feed.streams["p7"].status.rows, feed.malformed_count, losses) == (150, 0, [])


def test_streams_that_cannot_start_leave_room_for_others_to(monkeypatch):
    start = Scorer.start

    def failing(scorer, checkpoint, firing):
        return start(scorer, checkpoint, firing) if scorer._recipe.name == "good" else 1 / 0

    monkeypatch.setattr(Scorer, "start", failing)
    keys = [*(f"bad{number}" for number in range(STARTS + 1)), "good"]
    feed = play(Scripted(live=[batch(key, 10) for key in keys]), rows=400)
    *bad, good = (feed.streams[key].status for key in keys)
    assert ({status.state for status in bad}, good.rows) == ({"failed"}, 10)
