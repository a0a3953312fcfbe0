"""What the engine reports. Rows are numbered from 0 at the first processed row."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True, slots=True)
class Blame:
    """A channel's share of an alert, with recent means in the channel's own units."""

    channel: str
    share: float
    observed: float | None = None
    expected: float | None = None


@dataclass(frozen=True, slots=True)
class PairChange:
    """A pair whose normalised HSIC has left its usual range, or whose relation is "broken".

    A few rows show that one channel no longer fits the other, before HSIC can be measured.
    """

    channels: tuple[str, str]
    change: Literal["lost", "gained", "broken"]
    usual: float | None = None
    now: float | None = None


@dataclass(frozen=True, slots=True)
class Event:
    """An alert fired or resolved at `row`; the trouble is estimated to date from `start`."""

    state: Literal["firing", "resolved"]
    kind: Literal["anomaly", "sensor"]
    row: int
    start: int
    score: float
    summary: str
    detectors: tuple[str, ...] = ()
    blame: tuple[Blame, ...] = ()
    pair_changes: tuple[PairChange, ...] = ()

    @property
    def channels(self) -> list[str]:
        """The channels at fault, most to blame first."""
        return [blame.channel for blame in self.blame]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [pair.channels for pair in self.pair_changes]


@dataclass(slots=True)
class Windows:
    """For each stride completed in a call: its last row, and a(D, D′)."""

    row: np.ndarray
    subspace: np.ndarray


@dataclass(slots=True)
class Result:
    """The verdicts of one call: `score` is 1 at the limit, and NaN while there is none."""

    first_row: int
    score: np.ndarray
    alarm: np.ndarray
    events: list[Event]
    windows: Windows
    # The rows as they were given, and the monitor that judged them.
    source: Any = field(default=None, repr=False)
    monitor: Any = field(default=None, repr=False)

    def to_frame(self) -> Any:
        """Score, alarm and the latest a(D, D′) for each row, on the processed frame's own times."""
        from monitor.engine.frames import with_index

        rows = self.first_row + np.arange(len(self.score))
        latest = np.r_[np.nan, self.windows.subspace][
            np.searchsorted(self.windows.row, rows, "right")
        ]
        columns = {"score": self.score, "alarm": self.alarm, "subspace": latest}
        return with_index(self.source, self.first_row, columns)


@dataclass(frozen=True, slots=True)
class Status:
    """The engine as of its latest row. What it does not know is NaN."""

    score: float
    subspace: float
    # For each detector, its own verdict on the scale of `score`.
    detectors: dict[str, float]
    # "anomaly" and "sensor", each "quiet", "pending" or "firing".
    alerts: dict[str, str]
    # Normalised HSIC, now and on the reference, in the order of `Monitor.watched_pairs`.
    hsic: np.ndarray
    usual_hsic: np.ndarray
    # Each channel's share of the present evidence, in the order of `Monitor.channels`.
    blame: np.ndarray


@dataclass(frozen=True, slots=True)
class ReferenceReport:
    """How good a reference is."""

    rows: int
    effective_rows: int
    # Channels that the joint detectors do not use, and why.
    set_aside: dict[str, str]
    # Stretches that look abnormal and were not learned: (first row, one past the last).
    abnormal: list[tuple[int, int]]
    # Sentences for the user.
    notes: list[str]
