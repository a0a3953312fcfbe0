"""Sensor health: a channel is stuck or missing when it outlasts anything in the reference."""

from dataclasses import dataclass

import numpy as np

from monitor.engine.compiled import compiled

# Rows of `Sensors.limits`: how long a channel may repeat a value, rest at a habitual one, or be away.
REPEAT, REST, AWAY = range(3)
# The shortest run that can alert, however lively the channel was.
SHORTEST = {REPEAT: 8, REST: 8, AWAY: 30}
# A channel that changed less often than this is a switch or a set point, and cannot be stuck.
FEWEST_RUNS = 20


@dataclass
class Sensors:
    """Counts each channel's run of equal or missing values."""

    limits: np.ndarray  # (3, M)
    longest: np.ndarray  # (3, M): the runs that the reference held
    habits: np.ndarray  # (3, M): the lowest, highest and commonest value, where they recur
    span: np.ndarray  # (2, M): the reference's range
    last: np.ndarray  # (M,)
    runs: np.ndarray  # (3, M): equal rows, those of them that were fresh readings, missing rows

    @classmethod
    def fit(cls, x: np.ndarray, every: float) -> "Sensors":
        channels = x.shape[1]
        limits, longest = np.full((3, channels), np.inf), np.zeros((3, channels))
        habits, span = np.full((3, channels), np.nan), np.full((2, channels), np.nan)
        for j, column in enumerate(x.T):
            missing = np.isnan(column)
            if missing.all():
                continue
            values, lengths = _runs(column[~missing])
            span[:, j] = values.min(), values.max()
            levels, which = np.unique(values, return_inverse=True)
            occupied = np.bincount(which, lengths)
            usual = np.array([0, -1, occupied.argmax()])
            habits[:, j] = np.where(occupied[usual] > 2, levels[usual], np.nan)
            away, stays = _runs(missing)
            seen = lengths[~np.isin(values, habits[:, j])], lengths, stays[away]
            for kind, runs in enumerate(seen):
                longest[kind, j] = runs.max(initial=1)
                if kind == AWAY or len(lengths) >= FEWEST_RUNS:
                    margin = _margin(len(runs), every * channels / len(x))
                    limits[kind, j] = max(SHORTEST[kind], margin * longest[kind, j])
            if len(seen[REPEAT]) < FEWEST_RUNS or len(levels) < len(values) / 5:
                limits[REPEAT, j], longest[REPEAT, j] = limits[REST, j], longest[REST, j]
        runs = np.zeros((3, channels))
        return cls(limits, longest, habits, span, np.full(channels, np.nan), runs)

    def check(self, x: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which cells to trust, and each cell's run over its limit (negative if away)."""
        return _check(
            x, held, self.limits, self.longest, self.habits, self.span, self.last, self.runs
        )

    def limit(self, channel: int, value: float, away: bool) -> float:
        kind = AWAY if away else REST if value in self.habits[:, channel] else REPEAT
        return float(self.limits[kind, channel])


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    return values[starts], np.diff(starts, append=len(values))


def _margin(count: int, horizon: float) -> float:
    """How far past the longest of `count` runs to go, to last `horizon` times as long.

    The longest of geometric runs grows with the logarithm of their number. Real ones have
    heavier tails, hence the doubling.
    """
    return 2 * (1 + np.log(max(horizon, 1)) / np.log(max(count, FEWEST_RUNS)))


@compiled
def _check(
    x: np.ndarray,
    held: np.ndarray,
    limits: np.ndarray,
    longest: np.ndarray,
    habits: np.ndarray,
    span: np.ndarray,
    last: np.ndarray,
    runs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    trusted, trouble = np.empty(x.shape, np.bool_), np.empty(x.shape)
    for t in range(len(x)):
        for j in range(x.shape[1]):
            value = x[t, j]
            present = abs(value) < np.inf
            if present and value != last[j]:
                last[j], runs[0, j], runs[1, j], runs[2, j] = value, 1, 1, 0
                trusted[t, j], trouble[t, j] = True, 0
                continue
            runs[0, j] += present
            runs[1, j] += present and not held[t, j]
            runs[2, j] = 0 if present else runs[2, j] + 1
            resting = last[j] == habits[0, j] or last[j] == habits[1, j] or last[j] == habits[2, j]
            kind = REST if resting else REPEAT
            stuck, away = runs[1, j] / limits[kind, j], runs[2, j] / limits[AWAY, j]
            trouble[t, j] = stuck if stuck > away else -away
            # A value that may be freezing is kept from the detectors, so that one dead sensor is
            # not also an anomaly. One that freezes outside the known range is news in itself.
            freezing = runs[0, j] > max(2 * longest[kind, j], limits[kind, j] / 4)
            inside = span[0, j] <= value <= span[1, j]
            trusted[t, j] = present and stuck < 1 and not (freezing and inside)
    return trusted, trouble
