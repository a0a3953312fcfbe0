"""A fitted monitor: everything that is learned, and everything that is carried from row to row."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from monitor.engine import core
from monitor.engine.alerts import KINDS, Alerts
from monitor.engine.carried import gathered
from monitor.engine.core import Marks
from monitor.engine.detectors import Detector
from monitor.engine.explain import Explainer
from monitor.engine.intake import DUE, Intake
from monitor.engine.misfit import KEPT, Habits
from monitor.engine.result import Event, ReferenceReport, Result, Windows
from monitor.errors import InputError

# Scores, alarms, and what `core.conclude` returned.
Verdict = tuple[np.ndarray, np.ndarray, Any]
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
    firing: dict[str, Event] = field(default_factory=dict)
    rows: int = 0

    def __post_init__(self) -> None:
        parts, *self._memory = gathered([self.intake, self.detectors, self.alerts])
        self.intake, self.detectors, self.alerts = parts
        detectors = list(self.detectors.values())
        self._core = core.Core.of(self.intake, detectors, self.alerts)
        self._others = [pair for pair in enumerate(detectors) if pair[0] not in self._core.slots]
        self._piece = self.intake.room
        self.subspace = next(iter(self._core.subspaces), None)
        self.hsic = next(iter(self._core.hsics), None)
        # While a peek's work stands: the row, its verdict, the memory, and what that held before.
        self._ahead: tuple[bytes, Verdict, memoryview, memoryview] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        self.settle()
        return Model, tuple(getattr(self, part.name) for part in fields(self))

    def settle(self) -> None:
        """Clear all trace of peeks and of batching, so that equal models are stored alike."""
        self.rewind()
        self.intake.settle()

    def rewind(self) -> None:
        """Undo the last peek. Call this before reading what rows change."""
        if self._ahead:
            self._ahead[2][:], self._ahead = self._ahead[3], None

    def peek(self, x: np.ndarray) -> float:
        """Score one row. That work is used if this row does come next, and else undone."""
        row = x.tobytes()
        if self._ahead and self._ahead[0] == row:
            return self._ahead[1][0].item()
        self.rewind()
        memory, before = self._undoing[self.intake.clock.item(DUE) == 1]
        before[:] = memory
        try:
            verdict = self._judge(x, None, None)
        except BaseException:
            memory[:] = before
            raise
        self._ahead = row, verdict, memory, before
        return verdict[0].item()

    def process(self, x: np.ndarray, held: Marks, breaks: Marks) -> Result:
        if self._ahead and len(x) == 1 and self._ahead[0] == x.tobytes() and held is breaks is None:
            (score, alarm, news), self._ahead = self._ahead[1], None
        elif 0 < len(x) <= self._piece:
            self.rewind()
            score, alarm, news = self._judge(x, held, breaks)
        else:
            return self._in_pieces(x, held, breaks)
        if self.rows < KEPT:
            self.habits.keep(self.rows, x)
        result = Result(self.rows, score, alarm, [], NO_WINDOWS)
        if news:
            ends, subspace, detail = news
            result.windows = Windows(ends + self.rows, subspace)
            if detail:
                changes, *causes = detail
                result.events = [self._event(x, *change, *causes) for change in changes.tolist()]
        self.rows += len(x)
        return result

    @cached_property
    def _undoing(self) -> list[tuple[memoryview, memoryview]]:
        """What any row changes, and what a stride's last one does, each with room for a copy."""
        return [(memory, memoryview(bytearray(memory))) for memory in self._memory]

    def _in_pieces(self, x: np.ndarray, held: Marks, breaks: Marks) -> Result:
        first, parts = self.rows, []
        for start in range(0, len(x), self._piece):
            cut = slice(start, start + self._piece)
            marks = (None if mark is None else mark[cut] for mark in (held, breaks))
            parts.append(self.process(x[cut], *marks))
        return _joined(first, parts)

    def _judge(self, x: np.ndarray, held: Marks, breaks: Marks) -> Verdict:
        n, m = x.shape
        if m != len(self.channels):  # The compiled code would run past the ends of its arrays.
            raise InputError(f"expected rows of {len(self.channels)} channels, not {m}")
        score, alarm = np.empty(n), np.empty(n, bool)
        if not self._others:
            return score, alarm, core.entrance(core.step)(self._core, x, held, breaks, score, alarm)
        seen = core.entrance(core.see)(self._core, x, held, breaks)
        for slot, detector in self._others:
            detector.judge(seen.rows, seen.evidence[slot])
        return score, alarm, core.conclude(self._core, seen, score, alarm)

    def _event(self, x: np.ndarray, t: int, which: int, fired: bool, *causes: np.ndarray) -> Event:
        kind, row, (age, trouble, evidence) = KINDS[which], self.rows + t, causes
        if not fired:
            return replace(self.firing.pop(kind), state="resolved", row=row)
        if kind == "sensor":
            event = self.intake.sensors.explain(row, x[t], trouble[t], self.channels)
        else:
            z, absent = self.intake.history(len(x) - 1 - t, age[t])
            verdicts = evidence[:, t] / self.alerts.limits[:, None]
            named = dict(zip(self.detectors, verdicts, strict=True))
            event = self.explainer.explain(row, z, absent, named, self.intake, self.hsic)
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
