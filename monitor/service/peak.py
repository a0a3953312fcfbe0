"""A stream's highest recent score. Reading it resets nothing, so any number of scrapers agree."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable

import numpy as np

from monitor.stream.outputs import Verdicts

# Twice Prometheus's default scrape interval.
PEAK_SECONDS = 120


class Peak:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # The highest score of each second in which rows were scored.
        self._seconds: deque[tuple[int, float]] = deque(maxlen=PEAK_SECONDS + 1)

    def add(self, verdicts: Iterable[Verdicts]) -> None:
        for part in verdicts:
            scores = part.score
            score = scores.item() if len(scores) == 1 else np.fmax.reduce(scores, initial=math.nan)
            if not math.isnan(score):
                second = int(self._clock())
                if self._seconds and self._seconds[-1][0] == second:
                    score = max(score, self._seconds.pop()[1])
                self._seconds.append((second, float(score)))

    @property
    def value(self) -> float:
        """NaN if no row had a score in that time."""
        since = int(self._clock()) - PEAK_SECONDS
        return max((score for second, score in self._seconds if second >= since), default=math.nan)
