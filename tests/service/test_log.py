import asyncio
from contextlib import closing

import numpy as np
import pytest

from monitor.engine.packing import pack
from monitor.service.log import Log
from monitor.service.store import Store
from monitor.stream.durations import MINUTE, SECOND
from monitor.stream.log import Data, End, Joined, Pause
from monitor.stream.rows import Rows
from monitor.stream.runner import Runner
from monitor.stream.settings import ReferenceSettings, StreamSettings
from tests.stream.drive import NAMES, T0, Driver, at, pump, readings, rows

STREAM = "pumps", "p7"


def replayed(folder, entries, *stretch):
    async def run():
        with closing(Store(folder)) as store:
            log = Log(store)
            for entry in entries:
                log.append(STREAM, entry)
            await store.commit()
            restarted = Log(store)
            at_once = restarted.entries(STREAM, *stretch or [0])
            await asyncio.sleep(0)
            assert pack(restarted.entries(STREAM, *stretch or [0])) == pack(at_once)
            return at_once

    return asyncio.run(run())


def test_only_live_rows_of_the_same_kind_are_joined_and_they_come_apart_again(tmp_path):
    entries = [Data(rows(range(n), range(2 * n), "ab"), T0 + n) for n in (1, 3, 2)]
    entries += [Data(rows(None, [n, 1], "ab"), T0) for n in (1, 2)]
    entries += [Data(rows(None, [1, 2], "ac"), T0)]
    entries += [Data(rows([n], [1, 2], "ac"), T0, recorded=True) for n in (1, 2)]
    entries += [Data(readings((n, "a", 1)), T0) for n in (1, 2)]
    found = replayed(tmp_path, entries)
    assert [number for number, _ in found] == [3, 5, 6, 7, 8, 9, 10]
    apart = [part for _, e in found for part in (e.parts() if isinstance(e, Joined) else [e])]
    assert pack(apart) == pack(entries)
    ((number, middle),) = replayed(tmp_path, [], 1, 3)
    assert (number, middle.lengths) == (3, [3, 2])


@pytest.mark.parametrize("feed", ["timed", "untimed", "unruly", "unset clock", "grid", "paused"])
def test_a_joined_log_gives_what_its_entries_would(tmp_path, feed):
    rng = np.random.default_rng(0)
    values, times = pump(1000, fault=(700, 780)), at(range(1000))
    if feed == "unruly":
        values[rng.random(values.shape) < 0.2] = np.nan
        times += rng.choice([0, -1, -3, 10**6], 1000, p=[0.9, 0.05, 0.04, 0.01]) * SECOND
    if feed == "unset clock":
        times[600:650] -= T0
    entries = [
        Data(Rows(NAMES, values[i], None if feed == "untimed" else times[i]), int(at(i[-1] * 2)))
        for i in np.split(np.arange(1000), np.unique(rng.integers(1, 1000, 700)))
    ]

    def run(log):
        interval = "1s" if feed == "grid" else None
        settings = StreamSettings(reference=ReferenceSettings(rows=400), interval=interval)
        pause = [Pause(T0, T0 + 2 * MINUTE)] * (feed == "paused")
        driver = Driver(Runner("p7", settings)).step(*pause, *log, End())
        return driver, pack(driver.runner.snapshot()["stream"])

    joined = [entry for _, entry in replayed(tmp_path, entries)]
    assert len(joined) == 1
    (whole, state), (single, expected) = run(joined), run(entries)
    assert state == expected
    assert whole.story() == single.story() != []
    np.testing.assert_array_equal(whole.all("times"), single.all("times"))
    np.testing.assert_array_equal(whole.all("score"), single.all("score"))
