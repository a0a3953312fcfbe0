"""A fitted monitor: everything that is learned, and everything that is carried from row to row."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from monitor.engine import core
from monitor.engine.alerts import KINDS, Alerts
from monitor.engine.carried import gathered
from monitor.engine.detectors import Detector
from monitor.engine.explain import Explainer
from monitor.engine.intake import DUE, Intake
from monitor.engine.misfit import KEPT, Habits
from monitor.engine.result import Event, ReferenceReport, Result, Windows

NO_WINDOWS = Windows(np.empty(0, int), np.empty(0))
NOT_HELD, NO_BREAKS = np.empty((0, 0), bool), np.empty(0, bool)


@dataclass
class Model:
    """Takes rows through intake, detectors and alerts."""

    channels: tuple[str, ...]
    report: ReferenceReport
    intake: Intake
    detectors: dict[str, Detector]
    alerts: Alerts
    explainer: Explainer
    habits: Habits
    firing: dict[str, Event] = field(default_factory=dict)
    rows: int = 0

    def __post_init__(self) -> None:
        parts, self._by_row, self._by_stride = gathered([self.intake, self.detectors, self.alerts])
        self.intake, self.detectors, self.alerts = parts
        detectors = list(self.detectors.values())
        self._core = core.Core.of(self.intake, detectors, self.alerts)
        self._others = [pair for pair in enumerate(detectors) if pair[0] not in self._core.slots]
        self._piece = self.intake.past
        self.subspace = next(iter(self._core.subspaces), None)
        self.hsic = next(iter(self._core.hsics), None)
        # The row just peeked at, the memory as it would leave it, and its verdict.
        self._ahead: tuple[Any, ...] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        self.settled()
        return Model, tuple(getattr(self, part.name) for part in fields(self))

    def settled(self) -> Self:
        """Clear all trace of peeks and of batching, so that equal models are stored alike."""
        self._ahead = None
        self.intake.settle()
        return self

    def peek(self, x: np.ndarray) -> float:
        """Score one row and put back all that it moved. If it does come next, that work is used."""
        memory = self._by_stride if self.intake.clock[DUE] == 1 else self._by_row
        before, self._ahead = memory.tobytes(), None
        try:
            verdict = self._judge(x, NOT_HELD, NO_BREAKS)
            self._ahead = x.tobytes(), memory, memory.tobytes(), verdict
        finally:
            memory[:] = before
        return verdict[0].item()

    def process(self, x: np.ndarray, held: np.ndarray, breaks: np.ndarray) -> Result:
        if 0 < len(x) <= self._piece:
            return self._step(x, held, breaks)
        first, cuts = self.rows, (slice(i, i + self._piece) for i in range(0, len(x), self._piece))
        return _joined(first, [self._step(x[cut], held[cut], breaks[cut]) for cut in cuts])

    def _step(self, x: np.ndarray, held: np.ndarray, breaks: np.ndarray) -> Result:
        ahead, self._ahead = self._ahead, None
        if ahead and held is NOT_HELD and breaks is NO_BREAKS and ahead[0] == x.tobytes():
            ahead[1][:], (score, alarm, news) = ahead[2:]
        else:
            score, alarm, news = self._judge(x, held, breaks)
        if self.rows < KEPT:
            self.habits.keep(self.rows, x)
        result = Result(self.rows, score, alarm, [], NO_WINDOWS)
        if news:
            ends, subspace, changes, *detail = news
            result.windows = Windows(self.rows + ends, subspace)
            result.events = [self._event(x, *change, *detail) for change in changes.tolist()]
        self.rows += len(x)
        return result

    def _judge(self, x: np.ndarray, held: np.ndarray, breaks: np.ndarray) -> tuple[Any, ...]:
        score, alarm = np.empty(len(x)), np.empty(len(x), bool)
        if not self._others:
            return score, alarm, core.step(self._core, x, held, breaks, score, alarm)
        seen = core.see(self._core, x, held, breaks)
        for slot, detector in self._others:
            detector.judge(seen.rows, seen.evidence[slot])
        return score, alarm, core.conclude(self._core, seen, score, alarm)

    def _event(self, x: np.ndarray, t: int, which: int, fired: bool, *detail: np.ndarray) -> Event:
        kind, row, (measured, age, trouble, evidence) = KINDS[which], self.rows + t, detail
        if not fired:
            return replace(self.firing.pop(kind), state="resolved", row=row)
        if kind == "sensor":
            event = self.intake.sensors.explain(row, x[t], trouble[t], self.channels)
        else:
            end = self.intake.past + t + 1
            z = measured[end - min(age[t], self.intake.past) : end]
            verdicts = evidence[:, t] / self.alerts.limits[:, None]
            named = dict(zip(self.detectors, verdicts, strict=True))
            event = self.explainer.explain(row, z, named, self.intake, self.hsic)
        self.firing[kind] = self.habits.annotate(event, self.intake.conditioner)
        return self.firing[kind]


def _joined(first_row: int, parts: list[Result]) -> Result:
    def join(arrays: list[np.ndarray], kind: type) -> np.ndarray:
        return np.concatenate([np.empty(0, kind), *arrays])

    return Result(
        first_row,
        join([part.score for part in parts], float),
        join([part.alarm for part in parts], bool),
        [event for part in parts for event in part.events],
        Windows(
            join([part.windows.row for part in parts], int),
            join([part.windows.subspace for part in parts], float),
        ),
    )
