"""The way from raw values to the `Rows` that detectors judge."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from monitor.engine.compiled import compiled, inlined, merged
from monitor.engine.condition import Conditioner, condition
from monitor.engine.groups import groups
from monitor.engine.parts import Float3, Int1, Part
from monitor.engine.predict import Predictor, predict
from monitor.engine.regress import LAGS
from monitor.engine.rows import Rows, trial_stride
from monitor.engine.sensors import Sensors, check
from monitor.engine.settings import MIN_REFERENCE_ROWS
from monitor.engine.tolerance import Tolerance, forgive
from monitor.errors import InputError

# The clock: rows since the last break, rows until a stride ends, and rows in `recent`.
AGE, DUE, FILLED = range(3)
# `take` accepts at least this many cells at once, so that the cost of a call is well spread.
FEWEST_CELLS = 2048


@dataclass(frozen=True)
class Intake(Part):
    """Checks the sensors, conditions the values, predicts each channel and marks the strides."""

    CARRIED: ClassVar = ("clock",)

    window: int
    stride: int
    # How many earlier rows the detectors can see.
    past: int
    sensors: Sensors
    conditioner: Conditioner
    # Each group of channels has its own predictor.
    predictors: list[Predictor]
    tolerance: Tolerance
    # (1 or 2, past + room, M): the last rows as measured and, with a tolerance, as forgiven.
    # The room exceeds the past, so one row never overwrites that, and the clock alone undoes it.
    recent: Float3
    clock: Int1

    @classmethod
    def fit(
        cls, x: np.ndarray, breaks: np.ndarray, sensors: Sensors, window: int, stride: int
    ) -> tuple[Self, Rows]:
        """Return the intake, and the reference's rows with held-out residuals."""
        conditioner, past = Conditioner.fit(x), window + min(stride, window) + LAGS
        clock, known = np.array([0, window, past]), ~np.isnan(x)
        age, ends = _count(clock.copy(), len(x), breaks, window, trial_stride(window, stride))
        z = conditioner.apart(x, known, age, past)
        if (known.any(axis=1) & (age > LAGS)).sum() < MIN_REFERENCE_ROWS // 2:
            raise InputError("the reference has too many gaps and too few readings to learn from")
        predictors, residuals = [], np.empty((3, *x.shape))
        for group in groups(z):
            predictor, residuals[:, :, group] = Predictor.fit(group, z, known, age)
            predictors.append(predictor)
        room = max(past + 1, FEWEST_CELLS // x.shape[1])
        recent, strict = np.zeros((1, past + room, x.shape[1])), Tolerance.none()
        intake = cls(window, stride, past, sensors, conditioner, predictors, strict, recent, clock)
        return intake, Rows(z, z, known, age, ends, residuals)

    def tolerating(self, amounts: np.ndarray, reference: Rows) -> tuple[Self, Rows]:
        """Forgive departures up to `amounts` (M,), in the channels' units."""
        columns, m = np.flatnonzero(amounts), len(amounts)
        slopes = np.array([
            self.between(lambda p, g: p.slopes()[:, : len(g)]),
            self.between(lambda p, g: p.slopes()[:, len(g) :]),
        ]) * (1 - np.eye(m))  # fmt: skip
        small, z = (amounts / self.conditioner.scale)[columns], reference.z.copy()
        tolerance = Tolerance(columns, small, slopes[:, columns], np.zeros(len(columns)))
        forgive(tolerance, z[reference.past :], reference.residuals.copy())
        tolerance.offsets[:] = 0
        intake = replace(self, tolerance=tolerance, recent=self.recent.repeat(2, axis=0))
        return intake, reference._replace(z=z)

    @property
    def groups(self) -> list[np.ndarray]:
        return [predictor.columns for predictor in self.predictors]

    @property
    def room(self) -> int:
        """How many rows `take` accepts at once."""
        return self.recent.shape[1] - self.past

    def settle(self) -> None:
        """Move the past rows to the front, and blank the rest."""
        filled, past = self.clock[FILLED], self.past
        self.recent[:, :past] = self.recent[:, filled - past : filled]
        self.recent[:, past:], self.clock[FILLED] = 0, past

    def expected(self, z: np.ndarray) -> np.ndarray:
        """What the other channels imply for each cell of conditioned rows."""
        implied = np.empty(z.shape)
        for predictor in self.predictors:
            implied[:, predictor.columns] = predictor.expected(z.take(predictor.columns, 1))
        return implied

    def between(self, measure: Callable[[Predictor, np.ndarray], np.ndarray]) -> np.ndarray:
        """Gather a channel-by-channel measure of each predictor into one (M, M) matrix."""
        whole = np.zeros(self.conditioner.carry.shape)
        for predictor, group in zip(self.predictors, self.groups, strict=True):
            whole[np.ix_(group, group)] = measure(predictor, group)
        return whole


@merged
def take(
    intake: Intake, x: np.ndarray, held: np.ndarray | None, breaks: np.ndarray | None
) -> tuple[Rows, np.ndarray]:
    """Return the rows, and each cell's sensor trouble."""
    age, ends = _count(intake.clock, len(x), breaks, intake.window, intake.stride)
    known, trouble = np.empty(x.shape, np.bool_), np.empty(x.shape)
    check(intake.sensors, x, held, known, trouble)
    measured, z = _make_room(intake, len(x))
    condition(intake.conditioner, x, known, age, measured)
    residuals = _residuals(intake, measured, known, age)
    if len(intake.recent) > 1:
        _copy(measured[-len(x) :], z[-len(x) :])
        forgive(intake.tolerance, z[-len(x) :], residuals)
    return Rows(z, measured, known, age, ends, residuals), trouble


@compiled
def _count(
    clock: np.ndarray, n: int, breaks: np.ndarray | None, window: int, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    ages, ends, count = np.empty(n, np.int64), np.empty(n, np.int64), 0
    for t in range(n):
        if breaks is not None and breaks[t]:
            clock[AGE], clock[DUE] = 0, window
        clock[AGE] += 1
        clock[DUE] -= 1
        ages[t] = clock[AGE]
        if not clock[DUE]:
            clock[DUE], ends[count] = stride, t
            count += 1
    return ages, ends[:count]


@merged
def _make_room(intake: Intake, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the past rows with room for n more, as measured and as forgiven."""
    recent, filled, past = intake.recent, intake.clock[FILLED], intake.past
    if filled + n > recent.shape[1]:
        for rows in recent:
            _copy(rows[filled - past : filled], rows)
        filled = past
    intake.clock[FILLED] = filled + n
    return recent[0, filled - past : filled + n], recent[-1, filled - past : filled + n]


@inlined
def _copy(source: np.ndarray, to: np.ndarray) -> None:
    for t in range(len(source)):
        for j in range(source.shape[1]):
            to[t, j] = source[t, j]


@merged
def _residuals(intake: Intake, z: np.ndarray, known: np.ndarray, age: np.ndarray) -> np.ndarray:
    if len(intake.predictors) == 1:
        return predict(intake.predictors[0], z, known, age)
    residuals, z = np.empty((3, *known.shape)), z[-len(age) - LAGS :]
    for predictor in intake.predictors:
        columns = predictor.columns
        part = predict(predictor, _columns(z, columns), _columns(known, columns), age)
        for view, t, j in np.ndindex(part.shape):
            residuals[view, t, columns[j]] = part[view, t, j]
    return residuals


@compiled
def _columns(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    out = np.empty((len(rows), len(columns)), rows.dtype)
    for t in range(len(rows)):
        for j, column in enumerate(columns):
            out[t, j] = rows[t, column]
    return out
