"""The file and standard input sources, on real files and pipes."""

import asyncio
import json
import shutil
import subprocess
import time
from contextlib import asynccontextmanager

import numpy as np
import pytest

from monitor.errors import InputError
from monitor.feeds.file import FileSource
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table import tail
from tests.feeds.table.tables import T
from tests.servers import daemon

HEADER = "time,a,b\n"


class Intake:
    """Keeps what a source hands over."""

    def __init__(self):
        self.options, self.position = ReadSettings(), None
        self.a, self.problems, self.reason = [], [], None

    async def put(self, batches, position=None):
        for batch in batches:
            self.a += batch.data.values[:, batch.data.channels.index("a")].tolist()
        self.position = json.loads(json.dumps(position))

    def up(self):
        self.reason = None

    def down(self, reason):
        self.reason = reason

    def malformed(self, reason, count=1):
        self.problems += [reason] * count

    def left_out(self, name, reason):
        pass

    async def has(self, count):
        """Wait for rows 0 to count - 1, and see that no others follow."""
        async with asyncio.timeout(20):
            while len(self.a) < count:
                await asyncio.sleep(0.01)
        await asyncio.sleep(0.15)
        assert self.a == [i + 0.25 for i in range(count)]


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(tail, "POLL_SECONDS", 0.03)
    return tmp_path / "log.csv"


def rows(start, end):
    return "".join(f"{T + i},{i}.25,7.5\n" for i in range(start, end))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@asynccontextmanager
async def running(intake, path, **settings):
    task = asyncio.create_task(FileSource(path=path, **settings).run(intake))
    try:
        yield intake
    finally:
        if not task.cancel():
            task.result()


def test_a_replay_keeps_its_pace_and_resumes(log):
    log.write_text(HEADER + rows(0, 5) + "junk\n" + rows(5, 100))

    async def scenario():
        began = time.monotonic()
        async with running(Intake(), log, rate=20) as intake:
            while len(intake.a) < 10:
                await asyncio.sleep(0.01)
            assert len(intake.a) <= 1 + 20 * (time.monotonic() - began)
        await asyncio.sleep(0.1)
        for _ in range(2):
            await FileSource(path=log).run(intake)
        await intake.has(100)
        assert intake.problems == [f"{log}, line 7: expected 3 cells, found 1"]

    asyncio.run(scenario())


def test_following_waits_for_the_file_its_rows_and_whole_lines(log):
    async def scenario():
        async with running(Intake(), log, follow=True) as intake:
            while intake.reason is None:
                await asyncio.sleep(0.01)
            assert "waiting for" in intake.reason
            for text, count in [(HEADER, 0), (rows(0, 2)[:-2], 1), ("5\njunk\n", 2), ("x\n", 2)]:
                append(log, text)
                await intake.has(count)
            assert (intake.reason, len(intake.problems)) == (None, 2)

    asyncio.run(scenario())


def rename(log):
    old = log.rename(log.with_name("log.csv.1"))
    append(old, rows(3, 5))
    log.write_text(HEADER + rows(5, 9))


def copy_and_truncate(log):
    append(log, rows(3, 5))
    shutil.copy(log, log.with_name("log.csv.1"))
    log.write_text(rows(5, 9))  # The logger does not know, and writes no header.


def start_afresh(log):
    log.write_text("time,b,a\n" + "".join(f"{T + i},7.5,{i}.25\n" for i in range(3, 9)))


def save_anew(log):
    log.with_name("new").write_text(HEADER + rows(0, 9))
    log.with_name("new").replace(log)


def grow(log):
    append(log, rows(3, 9))


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("change", [rename, copy_and_truncate, start_afresh, save_anew, grow])
def test_no_row_is_lost_or_repeated(log, change, stopped):
    log.write_text(HEADER + rows(0, 3))

    async def scenario():
        async with running(Intake(), log, follow=True) as intake:
            await intake.has(3)
            if not stopped:
                change(log)
                await intake.has(9)
        if stopped:
            change(log)
        async with running(intake, log, follow=True):
            await intake.has(9)
            append(log, f"{T + 9},9.25,9.25\n")
            await intake.has(10)
        assert intake.problems == []

    asyncio.run(scenario())


def test_bad_settings(log):
    with pytest.raises(InputError, match="above 0"):
        FileSource(path=log, rate=0)
    with pytest.raises(InputError, match="no such file"):
        FileSource(path=log).check()
    FileSource(path=log, follow=True).check()


def plant(start, end, shift=0):
    rng = np.random.default_rng(start)
    values = rng.normal(size=(end - start, 1)) + 0.2 * rng.normal(size=(end - start, 3))
    values[:, 1] += shift
    return "".join(
        f"{T + i},{a:.4f},{b:.4f},{c:.4f}\n" for i, (a, b, c) in enumerate(values, start)
    )


def config(**source):
    return {"streams": {"rig": {"source": source, "reference": {"rows": 600}}}}


def assert_alert(server, total):
    server.wait_for(lambda: server.metric("omega_rows_total", stream="rig") == total)
    (alert,) = server.wait_for(lambda: server.alerts(kind="anomaly", state="firing"))
    assert alert["channels"][0] == "b"


def test_from_a_rotated_log_to_an_alert(log):
    log.write_text("time,a,b,c\n" + plant(0, 800))
    with daemon(log.parent, config(type="file", path="log.csv", follow=True)) as server:
        server.wait_until("rig", state="watching")
        log.rename(log.with_name("log.csv.1"))
        log.write_text("time,a,b,c\n" + plant(800, 1100, shift=6))
        assert_alert(server, 1100)


def test_from_a_pipe_to_an_alert(tmp_path):
    with daemon(tmp_path, config(type="stdin"), stdin=subprocess.PIPE) as server:
        text = "time,a,b,c\n" + plant(0, 800) + "junk\n" + plant(800, 1100, shift=6)
        with server.process.stdin as pipe:
            pipe.write(text.encode())
            pipe.flush()
            assert_alert(server, 1100)
            assert server.stop() == 0  # The open pipe does not hold it up.
