"""The way from raw values to the `Rows` that detectors judge."""

from dataclasses import dataclass

import numpy as np

from monitor.engine.compiled import compiled
from monitor.engine.condition import Conditioner
from monitor.engine.predict import LAGS, Predictor
from monitor.engine.rows import Rows
from monitor.engine.sensors import Sensors


@dataclass
class Intake:
    """Checks the sensors, conditions the values, predicts each channel and marks the strides."""

    window: int
    stride: int
    sensors: Sensors
    conditioner: Conditioner
    predictor: Predictor
    age: int = 0

    @classmethod
    def fit(
        cls, x: np.ndarray, breaks: np.ndarray, sensors: Sensors, window: int, stride: int
    ) -> tuple["Intake", Rows]:
        """Return the intake, and the reference's rows with held-out residuals."""
        conditioner = Conditioner.fit(x, past=window + min(stride, window) + LAGS)
        age, ends = _count(breaks, 0, window, stride)
        known = ~np.isnan(x)
        z = conditioner.condition(x, known, age)
        conditioner.tail[:] = 0
        predictor, residuals = Predictor.fit(z, known, age)
        return cls(window, stride, sensors, conditioner, predictor), Rows(
            z, known, age, ends, residuals
        )

    def take(self, x: np.ndarray, held: np.ndarray, breaks: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Return the rows, and each cell's sensor trouble."""
        age, ends = _count(breaks, self.age, self.window, self.stride)
        self.age = int(age[-1])
        known, trouble = self.sensors.check(x, held)
        z = self.conditioner.condition(x, known, age)
        return Rows(z, known, age, ends, self.predictor.residuals(z, known, age)), trouble


@compiled
def _count(breaks: np.ndarray, age: int, window: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    ages, ends, count = np.empty(len(breaks), np.int64), np.empty(len(breaks), np.int64), 0
    for t in range(len(breaks)):
        ages[t] = age = 1 if breaks[t] else age + 1
        if age >= window and (age - window) % stride == 0:
            ends[count] = t
            count += 1
    return ages, ends[:count]
