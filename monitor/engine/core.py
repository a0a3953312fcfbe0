"""The compiled way of a row: intake, the default detectors and the alerts, in one call."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numba import types

from monitor.engine.alerts import Alerts, update
from monitor.engine.compiled import Function, compiled, in_place, merged
from monitor.engine.detectors import Detector, Hsic, Residual, Subspace
from monitor.engine.detectors.windows import hold
from monitor.engine.intake import Intake, take
from monitor.engine.parts import Int1, Part
from monitor.engine.rows import Rows

Marks = np.ndarray | None
_residual, _subspace, _hsic = Residual.judge, Subspace.judge, Hsic.judge


class Seen(NamedTuple):
    """What the sensor checks and the detectors made of n rows."""

    rows: Rows
    trouble: np.ndarray  # (n, M)
    evidence: np.ndarray  # (detectors, n, M + 1)
    subspace: np.ndarray  # a(D, D′) at each of `rows.ends`


@dataclass(frozen=True)
class Core(Part):
    """The parts that are compiled together. Other detectors judge between `see` and `conclude`."""

    intake: Intake
    alerts: Alerts
    residuals: list[Residual]
    subspaces: list[Subspace]
    hsics: list[Hsic]
    # Where the evidence of each of those detectors goes.
    slots: Int1

    @classmethod
    def of(cls, intake: Intake, detectors: list[Detector], alerts: Alerts) -> Self:
        kinds = Residual, Subspace, Hsic
        slots = [[s for s, d in enumerate(detectors) if isinstance(d, kind)] for kind in kinds]
        residuals, subspaces, hsics = [list[Any](detectors[s] for s in some) for some in slots]
        return cls(intake, alerts, residuals, subspaces, hsics, np.concatenate(slots))


@merged
def see(core: Core, x: np.ndarray, held: Marks, breaks: Marks) -> Seen:
    rows, trouble = take(core.intake, x, held, breaks)
    evidence = np.empty((len(core.alerts.limits), len(x), x.shape[1] + 1))
    scores = np.full(len(rows.ends), np.nan)
    if len(rows.ends):
        for subspace in core.subspaces:
            scores = _subspace(subspace, rows, evidence[core.slots[len(core.residuals)]])
        for hsic in core.hsics:
            _hsic(hsic, rows, evidence[core.slots[-1]])
    _judge_rows(core, rows, evidence)
    return Seen(rows, trouble, evidence, scores)


@in_place
def _judge_rows(core: Core, rows: Rows, evidence: np.ndarray) -> None:
    for d, residual in enumerate(core.residuals):
        _residual(residual, rows, evidence[core.slots[d]])
    for subspace in core.subspaces:
        hold(rows, subspace.window, subspace.latest, evidence[core.slots[len(core.residuals)]])
    for hsic in core.hsics:
        hold(rows, hsic.window, hsic.latest, evidence[core.slots[-1]])


@merged
def conclude(core: Core, seen: Seen, score: np.ndarray, alarm: np.ndarray) -> Any:
    """Fill `score` and `alarm`. Handing arrays to Python is dear, so most rows return None.

    Others return the strides' ends, their a(D, D′), and any changes of alerts with their causes.
    """
    rows, changes = seen.rows, np.empty((2 * len(score), 3), np.int64)
    n = update(core.alerts, seen.evidence, seen.trouble, rows.residuals[0], score, alarm, changes)
    if not n and not len(rows.ends):
        return None
    detail = (changes[:n], rows.age, seen.trouble, seen.evidence) if n else None
    return rows.ends, seen.subspace, detail


@compiled
def step(
    core: Core,
    x: np.ndarray,
    held: Marks,
    breaks: Marks,
    score: np.ndarray,
    alarm: np.ndarray,
) -> Any:
    return conclude(core, see(core, x, held, breaks), score, alarm)


@cache
def entrance(function: Any) -> Function:
    """The machine code of `see` or `step`. It trusts its arrays to be contiguous and of its types.

    Called so, it is compiled once, with marks or without, and no time goes on choosing a version.
    """
    flags = types.boolean[:, ::1], types.boolean[::1]
    inputs = Core._numba_type_, types.float64[:, ::1], *map(types.Optional, flags)
    outputs = (types.float64[::1], flags[1]) if function is step else ()
    return function.compile((*inputs, *outputs))
