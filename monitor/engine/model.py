"""A fitted monitor: everything that is learned, and everything that is carried from row to row."""

from dataclasses import dataclass, field, replace

import numpy as np

from monitor.engine.alerts import KINDS, Alerts
from monitor.engine.detectors import Detector, Hsic, Subspace
from monitor.engine.explain import Explainer
from monitor.engine.intake import Intake
from monitor.engine.misfit import Habits
from monitor.engine.result import Event, ReferenceReport, Result, Windows
from monitor.engine.rows import Rows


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

    def step(self, x: np.ndarray, held: np.ndarray, breaks: np.ndarray) -> Result:
        rows, trouble = self.intake.take(x, held, breaks)
        evidence = np.empty((len(self.detectors), len(x), x.shape[1] + 1))
        for detector, out in zip(self.detectors.values(), evidence, strict=True):
            detector.judge(rows, out)
        score, alarm, changes = self.alerts.update(
            evidence, self.limits, self.windowed, trouble, rows.residuals[0]
        )
        events = []
        for t, kind, fired in changes.tolist():
            if fired:
                event = self._explain(KINDS[kind], rows, t, x[t], trouble[t], evidence[:, t])
                self.firing[event.kind] = event
            else:
                event = replace(self.firing.pop(KINDS[kind]), state="resolved", row=self.rows + t)
            events.append(event)
        scored = self.subspace.scores if self.subspace and len(rows.ends) else rows.ends * np.nan
        result = Result(self.rows, score, alarm, events, Windows(self.rows + rows.ends, scored))
        self.evidence, self.score = evidence[:, -1].copy(), float(score[-1])
        self.rows += len(x)
        return result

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
        z = rows.measured[end - min(rows.age[t], rows.past) : end]
        if kind == "sensor":
            event = self.intake.sensors.explain(row, x, trouble, self.channels)
        else:
            verdicts = dict(zip(self.detectors, evidence / self.limits[:, None], strict=True))
            event = self.explainer.explain(row, z, verdicts, self.intake, self.hsic)
        measured = np.where(rows.known[t], z, np.nan)
        return self.habits.annotate(event, measured, self.channels, self.intake.conditioner)
