"""The demo's simulated pump."""

import asyncio
import time

import numpy as np

from monitor.feeds.source import Batch, Intake, Source
from monitor.stream.durations import SECOND
from monitor.stream.rows import Rows

CHANNELS = ("speed", "flow", "pressure", "current", "vibration", "temperature")
ROWS_PER_SECOND = 100
REFERENCE_ROWS = 3000
# Each cycle after the reference is healthy, then faulty from FAULT.start to FAULT.stop.
CYCLE_ROWS = 60 * ROWS_PER_SECOND
FAULT = range(10 * ROWS_PER_SECOND, 22 * ROWS_PER_SECOND)


class Plant:
    """A pump that follows a wandering demand.

    In the fault, flow follows a demand of its own. That one wanders in just the same way, so flow
    keeps its range, its spread and its pace, and only its tie to the other sensors is gone.
    """

    def __init__(self, seed: int = 7) -> None:
        self._random = np.random.default_rng(seed)
        self._drives = np.zeros(3)
        self.row = -REFERENCE_ROWS

    def take(self, count: int) -> np.ndarray:
        return np.array([self._next() for _ in range(count)]).reshape(count, len(CHANNELS))

    def _next(self) -> np.ndarray:
        self._drives = 0.9 * self._drives + 0.44 * self._random.normal(size=3)
        demand, stray, weather = np.tanh(0.7 * self._drives)
        load = 0.75 + 0.2 * demand
        faulty = self.row >= 0 and self.row % CYCLE_ROWS in FAULT
        self.row += 1
        clean = (
            1800 * load,
            60 * (0.75 + 0.2 * stray if faulty else load),
            1 + 5 * load**2,
            4 + 20 * load**3,
            1.5 + 2 * demand**2,
            55 + 2 * weather,
        )
        return clean + self._random.normal(size=6) * (10, 0.5, 0.06, 0.25, 0.08, 0.2)


class PlantSource(Source, frozen=True, kw_only=True):
    """Sends the reference at once, as the pump's past, and then keeps pace with the clock."""

    async def run(self, intake: Intake) -> None:
        plant, start, step = Plant(), time.time_ns(), SECOND // ROWS_PER_SECOND
        intake.up()
        while True:
            due = np.arange(plant.row, (time.time_ns() - start) // step)
            await intake.put([Batch(Rows(CHANNELS, plant.take(len(due)), start + due * step))])
            await asyncio.sleep(0.1)
