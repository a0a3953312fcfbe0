"""Sensor health: a channel is stuck or missing when it outlasts anything in the reference."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from monitor.engine.compiled import in_place
from monitor.engine.condition import too_sparse
from monitor.engine.parts import Float1, Float2, Part
from monitor.engine.result import Blame, Event
from monitor.engine.words import amount, listing

# The kinds of run: a channel repeats a value, rests at a habitual one, or is away.
REPEAT, REST, AWAY = range(3)
# The shortest runs that can alert, however lively and reliable the channel was.
SHORTEST_REPEAT, SHORTEST_ABSENCE = 8, 30
# A channel that changed less often than this is a switch or a set point, and cannot be stuck.
FEWEST_RUNS = 20


@dataclass(frozen=True)
class Sensors(Part):
    """Counts each channel's run of equal or missing values."""

    CARRIED: ClassVar = ("last", "runs")

    limits: Float2  # (3, M)
    longest: Float2  # (3, M): the runs that the reference held
    habits: Float2  # (3, M): the lowest, highest and commonest value, where they recur
    span: Float2  # (2, M): the reference's range
    last: Float1  # (M,)
    runs: Float2  # (3, M): equal rows, those of them that were fresh readings, missing rows

    @classmethod
    def fit(cls, x: np.ndarray, held: np.ndarray, every: float) -> Self:
        channels, horizon = x.shape[1], every * x.shape[1] / len(x)
        learned = [_learn(x[:, j], held[:, j], horizon) for j in range(channels)]
        limits, longest, habits, span = (np.column_stack(p) for p in zip(*learned, strict=True))
        return cls(
            limits, longest, habits, span, np.full(channels, np.nan), np.zeros((3, channels))
        )

    def explain(
        self, row: int, x: np.ndarray, trouble: np.ndarray, channels: tuple[str, ...]
    ) -> Event:
        """The alert for a row's values and trouble, both (M,)."""
        failed = [j for j in np.argsort(-np.abs(trouble), kind="stable") if abs(trouble[j]) >= 1]
        first = failed[0]
        kind = AWAY if trouble[first] < 0 else REST if x[first] in self.habits[:, first] else REPEAT
        run = round(abs(trouble[first]) * self.limits[kind, first])
        stuck, away = ([channels[j] for j in failed if sign * trouble[j] > 0] for sign in (1, -1))
        summary = "; ".join(
            f"{listing(names)} {'are' if names[1:] else 'is'} {what}"
            for names, what in ((stuck, "stuck"), (away, "missing"))
            if names
        )
        if len(failed) == 1:
            summary += f" at {amount(x[first])}" * bool(stuck) + f", and has been for {run:,} rows"
        blame = tuple(
            Blame(channels[j], 1 / len(failed), float(x[j]) if trouble[j] > 0 else None)
            for j in failed
        )
        return Event("firing", "sensor", row, row - run + 1, 1.0, summary, ("sensor",), blame)


def _learn(column: np.ndarray, held: np.ndarray, horizon: float) -> tuple[np.ndarray, ...]:
    """One channel's limits, longest runs, habitual values and range."""
    limits, longest, present = np.full(3, np.inf), np.ones(3), np.isfinite(column)
    if too_sparse(column):
        return limits, longest, np.full(3, np.nan), np.full(2, np.nan)
    values, lengths = _runs(column[present])
    fresh = np.add.reduceat(~held[present], lengths.cumsum() - lengths, dtype=int)
    levels, which = np.unique(values, return_inverse=True)
    occupied = np.bincount(which, lengths)
    usual = np.array([0, -1, occupied.argmax()])
    habits = np.where(occupied[usual] > 2, levels[usual], np.nan)
    # Resting long at 0 says nothing of a pump's flow while it runs. But a channel with only a few
    # values may rest at any of them.
    lively = ~np.isin(values, habits)
    lively |= lively.sum() < FEWEST_RUNS or len(levels) < len(values) / 5
    for kind, chosen in (REPEAT, lively), (REST, slice(None)):
        longest[kind] = lengths[chosen].max()
        if len(values) >= FEWEST_RUNS:
            limits[kind] = _limit(fresh[chosen], horizon, SHORTEST_REPEAT)
    there, stays = _runs(present)
    limits[AWAY] = _limit(stays[~there], horizon, SHORTEST_ABSENCE)
    return limits, longest, habits, levels[[0, -1]]


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    return values[starts], np.diff(starts, append=len(values))


def _limit(runs: np.ndarray, horizon: float, shortest: int) -> float:
    """A length that such runs will not reach in `horizon` times as many rows.

    The longest of geometric runs grows with the logarithm of their number. Real ones have
    heavier tails, hence the doubling.
    """
    growth = 1 + np.log(max(horizon, 1)) / np.log(max(len(runs), FEWEST_RUNS))
    return max(shortest, 2 * growth * runs.max(initial=1))


@in_place
def check(
    sensors: Sensors,
    x: np.ndarray,
    held: np.ndarray | None,
    trusted: np.ndarray,
    trouble: np.ndarray,
) -> None:
    """Fill in which cells to trust, and each cell's run over its limit (negative if away)."""
    limits, longest, habits = sensors.limits, sensors.longest, sensors.habits
    span, last, runs = sensors.span, sensors.last, sensors.runs
    for t in range(len(x)):
        for j in range(x.shape[1]):
            value = x[t, j]
            present = abs(value) < np.inf
            if present and value != last[j]:
                last[j], runs[0, j], runs[1, j], runs[2, j] = value, 1, 1, 0
                trusted[t, j], trouble[t, j] = True, 0
                continue
            runs[0, j] += present
            runs[1, j] += present and not (held is not None and held[t, j])
            runs[2, j] = 0 if present else runs[2, j] + 1
            resting = last[j] == habits[0, j] or last[j] == habits[1, j] or last[j] == habits[2, j]
            kind = REST if resting else REPEAT
            stuck, away = runs[1, j] / limits[kind, j], runs[2, j] / limits[AWAY, j]
            trouble[t, j] = stuck if stuck > away else -away
            # A value that may be freezing is kept from the detectors, so that one dead sensor is
            # not also an anomaly. One that freezes outside the known range is news in itself.
            freezing = runs[0, j] > max(2 * longest[kind, j] - 1, limits[kind, j] / 8)
            inside = span[0, j] <= value <= span[1, j]
            trusted[t, j] = present and stuck < 1 and not (freezing and inside)
