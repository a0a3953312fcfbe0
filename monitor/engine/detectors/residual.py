"""Charts on each channel's departure from what was expected of it, under three expectations."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from monitor.engine.charts import SPANS, Charts, chart
from monitor.engine.compiled import in_place
from monitor.engine.parts import Part
from monitor.engine.rows import Reference, Rows
from monitor.engine.settings import Settings


@dataclass(frozen=True)
class Residual(Part):
    """Charts one of the three kinds of residual in `Rows`."""

    windowed: ClassVar[bool] = False
    WHICH: ClassVar[int]
    # Rows over which the charts average the residuals, and their sizes.
    spans: ClassVar[tuple[int, ...]] = SPANS
    size_spans: ClassVar[tuple[int, ...]] = ()

    which: int
    charts: Charts
    limit: float = np.inf

    @classmethod
    def fit(cls, reference: Reference, settings: Settings) -> tuple[Self, np.ndarray]:
        charts, evidence = Charts.fit(
            reference.rows.residuals[cls.WHICH], cls.spans, cls.size_spans
        )
        return cls(cls.WHICH, charts), evidence

    @in_place
    def judge(self, rows: Rows, out: np.ndarray) -> None:
        chart(self.charts, rows.residuals[self.which], self.limit, out)


class Level(Residual):
    """A channel is away from where it usually is. Blind to faults inside the usual range."""

    WHICH = 0


class Relation(Residual):
    """A channel is away from what the others imply. Blind to channels that move together."""

    WHICH = 1


class Dynamics(Residual):
    """A channel jumps or jitters more than the last rows imply. Nearly blind to slow drift."""

    WHICH = 2
    spans = (1, 3)
    size_spans = (8, 32, 128)
