"""Charts on each channel's departure from what was expected of it, under three expectations."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from monitor.engine.charts import SPANS, Charts
from monitor.engine.rows import Reference, Rows
from monitor.engine.settings import Settings


@dataclass
class _Residual:
    windowed: ClassVar[bool] = False
    view: ClassVar[int]
    # Rows over which the charts average the residuals, and their sizes.
    spans: ClassVar[tuple[int, ...]] = SPANS
    size_spans: ClassVar[tuple[int, ...]] = ()

    charts: Charts
    limit: float = np.inf

    @classmethod
    def fit(cls, reference: Reference, settings: Settings) -> tuple[Self, np.ndarray]:
        charts, evidence = Charts.fit(reference.rows.residuals[cls.view], cls.spans, cls.size_spans)
        return cls(charts), evidence

    def judge(self, rows: Rows, out: np.ndarray) -> None:
        self.charts.judge(rows.residuals[self.view], self.limit, out)


class Level(_Residual):
    """A channel is away from where it usually is. Blind to faults inside the usual range."""

    view = 0


class Relation(_Residual):
    """A channel is away from what the others imply. Blind to channels that move together."""

    view = 1


class Dynamics(_Residual):
    """A channel jumps or jitters more than the last rows imply. Nearly blind to slow drift."""

    view = 2
    spans = (1, 3)
    size_spans = (8, 32, 128)
