"""One verdict from all the evidence, and alerts that go pending, firing and resolved.

    quiet   → pending   the score reaches 1
    pending → firing    it is at 1 or more, `for_rows` rows later, and never fell below RELEASE
    pending → quiet     it falls below RELEASE
    firing  → quiet     it stays below RELEASE for `hold` rows

`hold` starts short, so that an alert ends with its fault, and grows with each dip that the score
comes back from, so that a weak or fitful fault is one alert. A row without a score changes nothing.
"""

from dataclasses import dataclass, field

import numpy as np

from monitor.engine.compiled import compiled
from monitor.engine.tune import P

KINDS = ("anomaly", "sensor")
STATES = ("quiet", "pending", "firing")
QUIET, PENDING, FIRING = range(3)
# The counters of one alert: its state, and rows pending, below RELEASE, below 1, and to hold.
STATE, WAITED, CALM, DIP, HOLD, AGE, FLAPS = range(7)
RELEASE = P("release", 0.8)
SHORTEST_HOLD = int(P("hold", 3))
# A score that returns after longer than this is a new incident.
LONGEST_DIP = int(P("dip", 128))
GROW = P("grow", 24)


@dataclass
class Alerts:
    """The two alerts of one stream."""

    for_rows: int
    window: int
    counters: np.ndarray = field(
        default_factory=lambda: np.array([[QUIET, 0, 0, LONGEST_DIP + 1, 0, 0, 0]] * 2)
    )
    # Rows for which the windows still hold an incident that single rows showed first.
    explained: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))

    def update(
        self, evidence: np.ndarray, limits: np.ndarray, windowed: np.ndarray, trouble: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return scores, alarms, and each change as (row, kind, fired).

        `evidence` (detectors, n, M + 1) is blanked where it was not counted.
        """
        return _update(
            evidence,
            limits,
            windowed,
            trouble,
            self.for_rows,
            self.window,
            self.counters,
            self.explained,
            (RELEASE, SHORTEST_HOLD, LONGEST_DIP, GROW, P("weak", 1.5)),
        )


@compiled
def _advance(counters: np.ndarray, score: float, for_rows: int, T) -> None:
    RELEASE, SHORTEST_HOLD, LONGEST_DIP, GROW, WEAK = T
    if score != score:
        return
    counters[CALM] = (
        counters[CALM] + 1 if score < RELEASE else max(counters[CALM] - 4, 0) if score < 1 else 0
    )
    counters[DIP] += 1
    if counters[STATE] == QUIET and score >= 1:
        counters[STATE], counters[WAITED] = PENDING, 0
    if counters[STATE] == PENDING:
        if counters[CALM]:
            counters[STATE] = QUIET
        elif score >= 1 and counters[WAITED] >= for_rows:
            counters[STATE] = FIRING
            again = counters[DIP] <= LONGEST_DIP
            counters[HOLD] = (
                counters[HOLD] + min(counters[DIP], counters[AGE]) if again else SHORTEST_HOLD
            )
            counters[AGE] = counters[AGE] + counters[DIP] if again else 0
        counters[WAITED] += 1
    elif counters[STATE] == FIRING:
        counters[AGE] += score < WEAK
        if counters[CALM] >= min(counters[HOLD] + counters[AGE] / GROW, LONGEST_DIP):
            counters[STATE], counters[DIP] = QUIET, 0


@compiled
def _update(
    evidence: np.ndarray,
    limits: np.ndarray,
    windowed: np.ndarray,
    trouble: np.ndarray,
    for_rows: int,
    window: int,
    counters: np.ndarray,
    explained: np.ndarray,
    T,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n = len(trouble)
    scores, alarms = np.empty(n), np.empty(n, np.bool_)
    changes, count = np.empty((2 * n, 3), np.int64), 0
    for t in range(n):
        of_rows = of_windows = np.nan
        for d in range(len(limits)):
            if not windowed[d]:
                of_rows = np.fmax(of_rows, evidence[d, t, -1] / limits[d])
            elif explained[0]:
                evidence[d, t] = np.nan
            else:
                of_windows = np.fmax(of_windows, evidence[d, t, -1] / limits[d])
        # Single rows also show when such an incident ends; a window would drag it out.
        first = of_rows >= 1 and not of_windows >= 1
        explained[0] = window if first else max(explained[0] - 1, 0)
        anomaly, sensor = np.fmax(of_rows, of_windows), 0.0
        for j in range(trouble.shape[1]):
            sensor = max(sensor, abs(trouble[t, j]))
        for kind in range(2):
            was_firing = counters[kind, STATE] == FIRING
            _advance(counters[kind], sensor if kind else anomaly, for_rows, T)
            if was_firing != (counters[kind, STATE] == FIRING):
                changes[count, 0], changes[count, 1], changes[count, 2] = t, kind, not was_firing
                count += 1
        scores[t] = np.fmax(anomaly, 1.0) if sensor >= 1 else anomaly
        alarms[t] = counters[0, STATE] == FIRING or counters[1, STATE] == FIRING
    return scores, alarms, changes[:count]
