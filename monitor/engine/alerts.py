"""One verdict from all the evidence, and alerts that go pending, firing and resolved.

    quiet   → pending   the score reaches 1
    pending → quiet     it falls below RELEASE
    pending → firing    it is at 1 or more, `for_rows` rows later
    firing  → quiet     enough calm has built up: the farther below RELEASE, the faster it does

Enough is a few rows' worth after a plain fault, so that the alert ends with it. It grows while the
score hovers near the limit, when windows carry the alert, and each time the alert comes straight
back, so that a weak or fitful fault is one alert. A row without a score changes nothing.
"""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from monitor.engine.compiled import in_place, inlined
from monitor.engine.parts import Bool1, Float1, Float2, Int1, Part

KINDS = ("anomaly", "sensor")
STATES = ("quiet", "pending", "firing")
QUIET, PENDING, FIRING = range(3)
# An alert's counters: its state; rows since it was quiet; calm built up; rows since it resolved;
# the calm that it needs; and the rows of this incident that were not plainly faulty.
STATE, WAITED, CALM, GAP, HOLD, DOUBT = range(6)
# A score of HEALTHY or less is a whole row of calm, and one of PLAIN or more leaves no doubt.
HEALTHY, RELEASE, PLAIN = 0.55, 0.8, 1.3
SHORTEST_HOLD, WINDOW_HOLD, LONGEST_HOLD = 2, 24, 64
DOUBT_PER_ROW = 32
# The slow charts need some rows to take over, so a young alert is not let go at once.
YOUNG, YOUNG_HOLD = 24, 8
# An alert that returns within this many rows is the same incident.
RETURN = 128
# An ordinary row is within this many standard deviations, in root mean square over its channels.
USUAL_REACH = 1.5


def _fresh_counters() -> np.ndarray:
    counters = np.zeros((len(KINDS), 6))
    counters[:, GAP] = RETURN
    return counters


@dataclass(frozen=True)
class Alerts(Part):
    """The two alerts of one stream."""

    CARRIED: ClassVar = ("evidence", "score", "counters", "explained")

    for_rows: int
    # How long a row stays in the windows' evidence.
    reach: int
    # (detectors,): each one's limit, and whether it judges windows.
    limits: Float1
    windowed: Bool1
    # As of the latest row: the evidence (detectors, M + 1) and the verdict.
    evidence: Float2
    score: Float1 = field(default_factory=lambda: np.full(1, np.nan))
    counters: Float2 = field(default_factory=_fresh_counters)
    # Rows for which the windows still hold an incident that single rows showed first.
    explained: Int1 = field(default_factory=lambda: np.zeros(1, np.int64))


@inlined
def _advance(alert: np.ndarray, score: float, for_rows: int) -> None:
    if score != score:
        return
    calm = min((RELEASE - score) / (RELEASE - HEALTHY), 1)
    alert[CALM] = 0 if score >= 1 else max(alert[CALM] + calm, 0)
    alert[GAP] += 1
    if alert[STATE] == FIRING:
        alert[DOUBT] += score < PLAIN
        alert[WAITED] += 1
        needed = alert[HOLD] + alert[DOUBT] / DOUBT_PER_ROW
        if alert[WAITED] < for_rows + YOUNG:
            needed = max(needed, YOUNG_HOLD)
        if alert[CALM] >= min(needed, LONGEST_HOLD):
            alert[STATE], alert[GAP] = QUIET, 0
    elif score < RELEASE:
        alert[STATE] = QUIET
    elif alert[STATE] == PENDING or score >= 1:
        alert[WAITED] = alert[WAITED] + 1 if alert[STATE] == PENDING else 0
        alert[STATE] = FIRING if score >= 1 and alert[WAITED] >= for_rows else PENDING
        if alert[STATE] == FIRING and alert[GAP] > RETURN:
            alert[HOLD], alert[DOUBT] = SHORTEST_HOLD, 0
        elif alert[STATE] == FIRING:
            alert[HOLD] += min(alert[GAP], alert[DOUBT])
            alert[DOUBT] += alert[GAP]


@inlined
def _graded(verdict: float, levels: np.ndarray) -> float:
    """Evidence saturates, so raise it by how far out the row is, but never across the limit."""
    squares = 0.0
    for level in levels:
        squares += min(level**2, 1e4) if level == level else 0
    size = max(np.sqrt(squares / len(levels)) / USUAL_REACH, 1)
    return verdict if size == 1 else verdict * size if verdict >= 1 else verdict ** (1 / size)


@in_place
def update(
    alerts: Alerts,
    evidence: np.ndarray,
    trouble: np.ndarray,
    levels: np.ndarray,
    scores: np.ndarray,
    alarms: np.ndarray,
    changes: np.ndarray,
) -> int:
    """Fill `scores`, `alarms` and `changes`, as (row, kind, fired). Return how many there are.

    `evidence` (detectors, n, M + 1) is blanked where it was not counted.
    """
    limits, windowed, for_rows = alerts.limits, alerts.windowed, alerts.for_rows
    counters, explained, n = alerts.counters, alerts.explained, len(trouble)
    count = 0
    for t in range(n):
        of_rows = of_windows = np.nan
        for d in range(len(limits)):
            if not windowed[d]:
                of_rows = np.fmax(of_rows, evidence[d, t, -1] / limits[d])
            elif explained[0]:
                for j in range(evidence.shape[2]):
                    evidence[d, t, j] = np.nan
            else:
                of_windows = np.fmax(of_windows, evidence[d, t, -1] / limits[d])
        # Single rows also show when such an incident ends; a window would drag it out.
        first = of_rows >= 1 and not of_windows >= 1
        explained[0] = alerts.reach if first else max(explained[0] - 1, 0)
        anomaly, sensor = np.fmax(of_rows, of_windows), 0.0
        for j in range(trouble.shape[1]):
            sensor = max(sensor, abs(trouble[t, j]))
        for kind in range(2):
            was_firing = counters[kind, STATE] == FIRING
            _advance(counters[kind], sensor if kind else anomaly, for_rows)
            if of_windows >= 1 and not of_rows >= 1:
                counters[0, HOLD] = max(counters[0, HOLD], WINDOW_HOLD)
            if was_firing != (counters[kind, STATE] == FIRING):
                changes[count, 0], changes[count, 1], changes[count, 2] = t, kind, not was_firing
                count += 1
        scores[t] = _graded(np.fmax(anomaly, 1.0) if sensor >= 1 else anomaly, levels[t])
        alarms[t] = counters[0, STATE] == FIRING or counters[1, STATE] == FIRING
    for d in range(len(limits)):
        for j in range(evidence.shape[2]):
            alerts.evidence[d, j] = evidence[d, n - 1, j]
    alerts.score[0] = scores[n - 1]
    return count
