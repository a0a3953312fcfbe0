"""The way from raw values to the `Rows` that detectors judge."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor.engine.compiled import compiled
from monitor.engine.condition import Conditioner
from monitor.engine.groups import groups
from monitor.engine.predict import Predictor
from monitor.engine.regress import LAGS
from monitor.engine.rows import Rows, trial_stride
from monitor.engine.sensors import Sensors
from monitor.engine.settings import MIN_REFERENCE_ROWS
from monitor.engine.tolerance import Tolerance
from monitor.errors import InputError


@dataclass
class Intake:
    """Checks the sensors, conditions the values, predicts each channel and marks the strides."""

    window: int
    stride: int
    sensors: Sensors
    conditioner: Conditioner
    # Each group of channels has its own predictor.
    groups: list[np.ndarray]
    predictors: list[Predictor]
    tolerance: Tolerance | None = None
    age: int = 0

    @classmethod
    def fit(
        cls, x: np.ndarray, breaks: np.ndarray, sensors: Sensors, window: int, stride: int
    ) -> tuple[Self, Rows]:
        """Return the intake, and the reference's rows with held-out residuals."""
        conditioner = Conditioner.fit(x, past=window + min(stride, window) + LAGS)
        (age, ends), known = _count(breaks, 0, window, trial_stride(window, stride)), ~np.isnan(x)
        z = conditioner.condition(x, known, age)
        conditioner.tail[:] = 0
        if (known.any(axis=1) & (age > LAGS)).sum() < MIN_REFERENCE_ROWS // 2:
            raise InputError("the reference has too many gaps and too few readings to learn from")
        intake = cls(window, stride, sensors, conditioner, groups(z), [])
        residuals = np.empty((3, *x.shape))
        for group in intake.groups:
            predictor, held_out = Predictor.fit(z.take(group, 1), known.take(group, 1), age)
            intake.predictors.append(predictor)
            residuals[:, :, group] = held_out
        return intake, Rows(z, z, known, age, ends, residuals)

    def tolerate(self, amounts: np.ndarray, reference: Rows) -> None:
        """Forgive departures up to `amounts` (M,), in the channels' units, from now on."""
        columns, m = np.flatnonzero(amounts), len(amounts)
        slopes = np.array([
            self.between(lambda p, g: p.slopes()[:, : len(g)]),
            self.between(lambda p, g: p.slopes()[:, len(g) :]),
        ]) * (1 - np.eye(m))  # fmt: skip
        small = (amounts / self.conditioner.scale)[columns]
        offsets = np.zeros((reference.past, len(columns)))
        self.tolerance = Tolerance(columns, small, slopes[:, columns], offsets)
        self.tolerance.level_out(reference)
        offsets[:] = 0

    def take(self, x: np.ndarray, held: np.ndarray, breaks: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Return the rows, and each cell's sensor trouble."""
        age, ends = _count(breaks, self.age, self.window, self.stride)
        self.age = int(age[-1])
        known, trouble = self.sensors.check(x, held)
        z = self.conditioner.condition(x, known, age)
        rows = Rows(z, z, known, age, ends, self._residuals(z, known, age))
        if self.tolerance:
            self.tolerance.forgive(rows)
        return rows, trouble

    def expected(self, z: np.ndarray) -> np.ndarray:
        """What the other channels imply for each cell of conditioned rows."""
        implied = np.empty(z.shape)
        for predictor, group in zip(self.predictors, self.groups, strict=True):
            implied[:, group] = predictor.expected(z.take(group, 1))
        return implied

    def between(self, measure: Callable[[Predictor, np.ndarray], np.ndarray]) -> np.ndarray:
        """Gather a channel-by-channel measure of each predictor into one (M, M) matrix."""
        whole = np.zeros(self.conditioner.carry.shape)
        for predictor, group in zip(self.predictors, self.groups, strict=True):
            whole[np.ix_(group, group)] = measure(predictor, group)
        return whole

    def _residuals(self, z: np.ndarray, known: np.ndarray, age: np.ndarray) -> np.ndarray:
        if len(self.groups) == 1:
            return self.predictors[0].residuals(z, known, age)
        residuals, z = np.empty((3, *known.shape)), z[-len(age) - LAGS :]
        for predictor, group in zip(self.predictors, self.groups, strict=True):
            residuals[:, :, group] = predictor.residuals(
                z.take(group, 1), known.take(group, 1), age
            )
        return residuals


@compiled
def _count(breaks: np.ndarray, age: int, window: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    ages, ends, count = np.empty(len(breaks), np.int64), np.empty(len(breaks), np.int64), 0
    for t in range(len(breaks)):
        ages[t] = age = 1 if breaks[t] else age + 1
        if age >= window and (age - window) % stride == 0:
            ends[count] = t
            count += 1
    return ages, ends[:count]
