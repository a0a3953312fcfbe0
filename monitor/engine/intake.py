"""The way from raw values to the `Rows` that detectors judge."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from monitor.engine.compiled import compiled, inlined, merged
from monitor.engine.condition import Conditioner, condition
from monitor.engine.groups import groups
from monitor.engine.parts import Bool2, Float1, Float3, Int1, Part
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
# A channel is absent from a window if it lacks this share more of the rows than it usually does.
ABSENT = 0.25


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
    # (past + room, M): which of those cells were measured. (M,): how few a window may have.
    heard: Bool2
    fewest: Float1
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
        recent = np.zeros((1, past + room, x.shape[1]))
        fewest = window * (known[known.any(axis=1)].mean(axis=0) - ABSENT)
        intake = cls(
            window, stride, past, sensors, conditioner, predictors, Tolerance.none(),
            recent, np.zeros(recent.shape[1:]), fewest, clock,
        )  # fmt: skip
        absent = np.zeros((len(ends), x.shape[1]), bool)
        return intake, Rows(z, known, age, ends, absent, residuals)

    def tolerating(self, amounts: np.ndarray, reference: Rows) -> tuple[Self, Rows]:
        """Forgive departures up to `amounts` (M,), in the channels' units."""
        columns, m = np.flatnonzero(amounts), len(amounts)
        slopes = self.between(Predictor.slopes) * (1 - np.eye(m))
        small, z = (amounts / self.conditioner.scale)[columns], reference.z.copy()
        tolerance = Tolerance(columns, small, slopes[:, columns], np.zeros(len(columns)))
        forgive(tolerance, z[reference.past :], reference.residuals.copy())
        tolerance.offsets[:] = 0
        intake = replace(self, tolerance=tolerance, recent=self.recent.repeat(2, axis=0))
        return intake, reference._replace(z=z)

    @property
    def room(self) -> int:
        """How many rows `take` accepts at once."""
        return self.recent.shape[1] - self.past

    def settle(self) -> None:
        """Move the past rows to the front, and blank the rest."""
        filled, past = self.clock[FILLED], self.past
        for rows in *self.recent, self.heard:
            rows[:past] = rows[filled - past : filled]
            rows[past:] = 0
        self.clock[FILLED] = past

    def history(self, back: int, age: int) -> tuple[np.ndarray, np.ndarray]:
        """The measured rows up to `back` before the latest, and the channels absent from them."""
        stop = self.clock[FILLED] - back
        absent = _absent(self, self.heard[stop - self.past - 1 : stop], np.zeros(1, np.int64))
        return self.recent[0, stop - min(age, self.past) : stop], absent[0]

    def expected(self, z: np.ndarray) -> np.ndarray:
        """What the other channels imply for each cell of conditioned rows."""
        implied = np.empty(z.shape)
        for predictor in self.predictors:
            implied[:, predictor.columns] = predictor.expected(z.take(predictor.columns, 1))
        return implied

    def between(self, measure: Callable[[Predictor], np.ndarray]) -> np.ndarray:
        """Gather each predictor's channel-by-channel measures into (..., M, M)."""
        parts = [measure(predictor) for predictor in self.predictors]
        whole = np.zeros(parts[0].shape[:-2] + self.conditioner.carry.shape)
        for predictor, part in zip(self.predictors, parts, strict=True):
            whole[..., predictor.columns[:, None], predictor.columns] = part
        return whole


@merged
def take(
    intake: Intake, x: np.ndarray, held: np.ndarray | None, breaks: np.ndarray | None
) -> tuple[Rows, np.ndarray]:
    """Return the rows, and each cell's sensor trouble."""
    age, ends = _count(intake.clock, len(x), breaks, intake.window, intake.stride)
    measured, z, heard = _make_room(intake, len(x))
    known, trouble = heard[intake.past :], np.empty(x.shape)
    check(intake.sensors, x, held, known, trouble)
    condition(intake.conditioner, x, known, age, measured)
    residuals = _residuals(intake, measured, known, age)
    if len(intake.recent) > 1:
        _copy(measured[-len(x) :], z[-len(x) :])
        forgive(intake.tolerance, z[-len(x) :], residuals)
    return Rows(z, known, age, ends, _absent(intake, heard, ends), residuals), trouble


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
def _make_room(intake: Intake, n: int) -> tuple[np.ndarray, ...]:
    """Return the past rows with room for n more: as measured, as forgiven, and what was heard."""
    recent, filled, past = intake.recent, intake.clock[FILLED], intake.past
    if filled + n > recent.shape[1]:
        for rows in recent:
            _copy(rows[filled - past : filled], rows)
        _copy(intake.heard[filled - past : filled], intake.heard)
        filled = past
    intake.clock[FILLED] = filled + n
    first, stop = filled - past, filled + n
    return recent[0, first:stop], recent[-1, first:stop], intake.heard[first:stop]


@compiled
def _absent(intake: Intake, heard: np.ndarray, ends: np.ndarray) -> np.ndarray:
    absent = np.empty((len(ends), heard.shape[1]), np.bool_)
    for w, end in enumerate(ends):
        counts = np.zeros(heard.shape[1], np.int32)
        for t in range(intake.past + end + 1 - intake.window, intake.past + end + 1):
            for j in range(len(counts)):
                counts[j] += heard[np.uint64(t), j]
        for j in range(len(counts)):
            absent[w, j] = counts[j] < intake.fewest[j]
    return absent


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
