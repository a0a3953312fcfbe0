"""A fitted monitor: everything that is learned, and everything that is carried from row to row."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from monitor.engine.alerts import KINDS, Alerts
from monitor.engine.detectors import Detector, Hsic, Subspace
from monitor.engine.explain import Explainer
from monitor.engine.intake import Intake
from monitor.engine.misfit import KEPT, Habits
from monitor.engine.result import Event, ReferenceReport, Result, Windows
from monitor.engine.rows import Rows
from monitor.engine.state import carried

NO_WINDOWS = Windows(np.empty(0, int), np.empty(0))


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
    # As of the latest row: the evidence (detectors, M + 1), the verdict, and the open alerts.
    evidence: np.ndarray
    score: float = np.nan
    firing: dict[str, Event] = field(default_factory=dict)
    rows: int = 0

    def __post_init__(self) -> None:
        self.limits = np.array([detector.limit for detector in self.detectors.values()])
        self.windowed = np.array([detector.windowed for detector in self.detectors.values()])
        subspace, hsic = self.detectors.get("subspace"), self.detectors.get("hsic")
        self.subspace = subspace if isinstance(subspace, Subspace) else None
        self.hsic = hsic if isinstance(hsic, Hsic) else None
        self.carried = list(carried(self))

    def peek(self, x: np.ndarray, held: np.ndarray, breaks: np.ndarray) -> float:
        """Score one row, and put back all that it moved. Windows, which move rarely, are copied."""
        saved, age = [array.copy() for array in self.carried], self.intake.age
        try:
            rows, trouble = self.intake.take(x, held, breaks)
            detectors: Iterable[Detector] = self.detectors.values()
            if len(rows.ends):
                detectors = [deepcopy(d) if d.windowed else d for d in detectors]
            return float(self._judge(detectors, rows, trouble)[1][0])
        finally:
            self.intake.age = age
            for array, before in zip(self.carried, saved, strict=True):
                array[...] = before

    def step(self, x: np.ndarray, held: np.ndarray, breaks: np.ndarray) -> Result:
        rows, trouble = self.intake.take(x, held, breaks)
        evidence, score, alarm, changes = self._judge(self.detectors.values(), rows, trouble)
        if self.rows < KEPT:
            self.habits.keep(self.rows, x)
        events = []
        for t, kind, fired in changes.tolist():
            if fired:
                event = self._explain(KINDS[kind], rows, t, x[t], trouble[t], evidence[:, t])
                self.firing[event.kind] = event
            else:
                event = replace(self.firing.pop(KINDS[kind]), state="resolved", row=self.rows + t)
            events.append(event)
        windows = NO_WINDOWS
        if len(rows.ends):
            scored = self.subspace.scores if self.subspace else np.full(len(rows.ends), np.nan)
            windows = Windows(self.rows + rows.ends, scored)
        result = Result(self.rows, score, alarm, events, windows)
        self.evidence, self.score = evidence[:, -1].copy(), score.item(-1)
        self.rows += len(x)
        return result

    def _judge(
        self, detectors: Iterable[Detector], rows: Rows, trouble: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        evidence = np.empty((len(self.detectors), len(trouble), len(self.channels) + 1))
        for d, detector in enumerate(detectors):
            detector.judge(rows, evidence[d])
        levels = rows.residuals[0]
        return evidence, *self.alerts.update(evidence, self.limits, self.windowed, trouble, levels)

    def _explain(
        self,
        kind: str,
        rows: Rows,
        t: int,
        x: np.ndarray,
        trouble: np.ndarray,
        evidence: np.ndarray,
    ) -> Event:
        row, end = self.rows + t, rows.past + t + 1
        if kind == "sensor":
            event = self.intake.sensors.explain(row, x, trouble, self.channels)
        else:
            z = rows.measured[end - min(rows.age[t], rows.past) : end]
            verdicts = dict(zip(self.detectors, evidence / self.limits[:, None], strict=True))
            event = self.explainer.explain(row, z, verdicts, self.intake, self.hsic)
        return self.habits.annotate(event, self.intake.conditioner)
