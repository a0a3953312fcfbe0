"""The data of the benchmarks, and the engine's own time on it."""

import time

import numpy as np
import polars as pl

from monitor import Monitor
from tests.plants import CHANNELS, pump

REFERENCE = 2000
START = np.datetime64("2026-01-01", "ms")


def table(rows: int, channels: int) -> pl.DataFrame:
    """Return a time and the channels of some healthy pumps, one row a second."""
    pumps = [pump(rows, number) for number in range(channels // len(CHANNELS))]
    names = [f"{name}{number}" for number in range(len(pumps)) for name in CHANNELS]
    times = pl.Series("time", START + 1000 * np.arange(rows))
    return pl.DataFrame(np.hstack(pumps).round(4), names).insert_column(0, times)


def engine_seconds(data: pl.DataFrame, batch: int) -> float:
    """Time `Monitor.process` on what follows the reference."""
    values = data.drop("time").to_numpy(order="c")
    monitor = Monitor(false_alarm_every=30 * 86400).fit(values[:REFERENCE])
    monitor.process(values[:REFERENCE])  # Loads the compiled code.
    start = time.process_time()
    for at in range(REFERENCE, len(values), batch):
        monitor.process(values[at : at + batch])
    return time.process_time() - start
