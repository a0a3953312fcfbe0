"""False alerts and delays on the tests' simulated pump, whose truth is known."""

from collections.abc import Callable, Iterator
from copy import deepcopy

import numpy as np

import monitor
from tests.plants import CHANNELS, DAY, HABITS, pump

WEEK, SEEDS, WATCHED = 7 * DAY, range(3), 100_000
LEAD, LENGTH, PRESSURE = 300, 1000, CHANNELS.index("pressure")
# Each takes the pressure, whose noise is 0.04 and whose usual deviation is about 0.2.
FAULTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "offset": lambda x: x + 0.1,
    "noise": lambda x: x + 0.1 * np.random.default_rng(0).normal(size=len(x)),
    "decoupled": lambda x: x[::-1].copy(),
    "stuck": lambda x: np.full(len(x), x[~np.isnan(x)][0]),
}
HEADER = ("habit", "false alerts", "with 2,000 rows", *FAULTS)


def fired(m: monitor.Monitor, rows: np.ndarray) -> list[int]:
    return [e.row for e in deepcopy(m).process(rows).events if e.state == "firing"]


def delay(m: monitor.Monitor, rows: np.ndarray, fault: Callable[..., np.ndarray]) -> float:
    rows = rows[: LEAD + LENGTH].copy()
    rows[LEAD:, PRESSURE] = fault(rows[LEAD:, PRESSURE])
    return min((row - LEAD for row in fired(m, rows) if row >= LEAD), default=np.inf)


def table() -> Iterator[list[str]]:
    """For each habit: alerts on healthy rows, and each fault's median delay in rows."""
    for habit in HABITS:
        false, delays = np.zeros(2, int), []
        for seed in SEEDS:
            x = pump(WEEK + WATCHED, 100 + seed, habit)
            long, short = (monitor.Monitor().fit(x[WEEK - n : WEEK]) for n in (WEEK, 2000))
            false += [len(fired(m, x[WEEK:])) for m in (long, short)]
            delays.append([delay(long, x[WEEK:], fault) for fault in FAULTS.values()])
        medians = (f"{d:.0f}" if d < np.inf else "missed" for d in np.median(delays, axis=0))
        yield [habit, *map(str, false), *medians]
