"""Turn raw values into comparable, complete ones: counters to rates, units away, holes filled."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from monitor.engine.compiled import compiled, in_place
from monitor.engine.parts import Bool1, Float1, Float2, Part

# Beyond this many standard deviations all values are alike, and squares stay finite.
FARTHEST = 1e15
# A constant channel has no spread to measure by, and is given this share of its value, or of 1.
STILL = 1e-5
# Changes below this share of a value are rounding, as in a trip through single precision.
ROUNDING = 2e-7
SWEEPS = 12


@dataclass(frozen=True)
class Conditioner(Part):
    """Standardises rows."""

    CARRIED: ClassVar = ("count",)

    counter: Bool1  # (M,)
    constant: Bool1  # (M,)
    centre: Float1  # (M,); NaN for a channel that the reference lacks
    scale: Float1  # (M,)
    # A linear model of a row given the one before, to fill holes with.
    carry: Float2  # (M, M): row j predicts channel j
    precision: Float2  # (M, M), each row divided by its diagonal entry
    count: Float1  # (M,): each counter's last value

    @classmethod
    def fit(cls, x: np.ndarray) -> Self:
        channels = x.shape[1]
        counter = np.array([_is_counter(column) for column in x.T])
        x = x.copy()
        steps = np.diff(x[:, counter], axis=0, prepend=np.nan)
        x[:, counter] = np.where(steps >= 0, steps, np.nan)
        centre, scale = np.array([_moments(column) for column in x.T]).T.copy()
        constant = scale == 0
        scale[constant] = np.where(centre[constant] != 0, np.abs(centre[constant]), 1) * STILL
        z = np.clip(np.nan_to_num((x - centre) / scale), -10, 10) * ~constant
        ridge = 1e-3 * len(z) * np.eye(channels) * max(1, 100 * channels / len(z))
        carry = np.linalg.solve(z[:-1].T @ z[:-1] + ridge, z[:-1].T @ z[1:])
        shocks = z[1:] - z[:-1] @ carry
        precision = np.linalg.inv(shocks.T @ shocks + ridge)
        precision /= precision.diagonal()[:, None].copy()
        return cls(counter, constant, centre, scale, carry.T, precision, np.full(channels, np.nan))

    def apart(self, x: np.ndarray, known: np.ndarray, age: np.ndarray, past: int) -> np.ndarray:
        """Condition rows that are no part of the feed. They follow `past` rows of zeros."""
        z = np.zeros((past + len(x), x.shape[1]))
        condition(replace(self, count=self.count.copy()), x, known, age, z)
        return z

    def in_units(self, z: np.ndarray) -> np.ndarray:
        """Undo the standardising. A counter stays a change per row."""
        return self.centre + self.scale * z


def quantiles(x: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    """As `np.quantile` down the columns, which selects more slowly than `np.sort` sorts."""
    ranked, places = np.sort(x, axis=0).T, np.multiply(shares, len(x) - 1)
    below, above = ranked[..., places.astype(int)], ranked[..., np.ceil(places).astype(int)]
    return (below + (above - below) * (places % 1)).T.copy()


def fences(x: np.ndarray) -> np.ndarray:
    """Bounds on each column that hold all but its few wildest values, with room to spare."""
    low, high = quantiles(x[:: len(x) // 20_000 + 1], (0.005, 0.995))
    if not np.all(high > low):
        low, high = np.where(high > low, [low, high], [x.min(axis=0), x.max(axis=0)])
    return np.array([2 * low - high, 2 * high - low])


def too_sparse(column: np.ndarray) -> bool:
    """A channel with so few readings in the reference is not watched."""
    return bool(np.isfinite(column).sum() < max(10, len(column) // 100))


def _is_counter(column: np.ndarray) -> bool:
    """A counter rises again and again, and falls rarely and far, if at all."""
    steps = np.diff(column[~np.isnan(column)])
    rises, falls = steps[steps > 0], -steps[steps < 0]
    if len(rises) < max(20, 20 * len(falls)):
        return False
    return not len(falls) or bool(np.median(falls) > 10 * np.median(rises))


def _moments(column: np.ndarray) -> tuple[float, float]:
    """Mean and deviation, with the few wildest values reined in. A constant has deviation 0."""
    values = column[~np.isnan(column)]
    if too_sparse(column):
        return np.nan, 1.0
    values = values.clip(*fences(values))
    low = values.min()
    spread = np.ptp(values)
    if spread <= 1e-14 * abs(low):
        return low, 0.0
    return low + (values - low).mean(), spread * ((values - low) / spread).std()


@in_place
def condition(
    conditioner: Conditioner, x: np.ndarray, known: np.ndarray, age: np.ndarray, z: np.ndarray
) -> None:
    """Write the last rows of `z`, which holds the row before them. Clears `known` where it must."""
    counter, constant, count = conditioner.counter, conditioner.constant, conditioner.count
    centre, scale = conditioner.centre, conditioner.scale
    past, channels = len(z) - len(x), x.shape[1]
    for t in range(len(x)):
        row, holes = z[past + t], 0
        for j in range(channels):
            value = x[t, j] if known[t, j] else np.nan
            if counter[j]:
                value, count[j] = value - count[j], value
                if value < 0 or age[t] == 1:
                    value = np.nan
            value = (value - centre[j]) / scale[j]
            if constant[j] and value == value:
                value = value if abs(value) * scale[j] > ROUNDING * abs(centre[j]) else 0.0
            known[t, j] = value == value
            holes += not known[t, j]
            row[j] = min(max(value, -FARTHEST), FARTHEST) if known[t, j] else 0.0
        if holes:
            _fill(row, z[past + t - 1], known[t], conditioner.carry, conditioner.precision)


@compiled
def _fill(
    row: np.ndarray, before: np.ndarray, known: np.ndarray, carry: np.ndarray, precision: np.ndarray
) -> None:
    """Give unknown cells their mean given the rest of the row and the one before (Gauss–Seidel)."""
    shock = np.zeros(len(row))
    for j in range(len(row)):
        prior = 0.0
        for i in range(len(row)):
            prior += carry[j, i] * min(max(before[i], -10), 10)
        if known[j]:
            shock[j] = min(max(row[j], -10), 10) - prior
        else:
            row[j] = prior
    for _ in range(SWEEPS):
        moved = 0.0
        for j in range(len(row)):
            if not known[j]:
                step = 0.0
                for i in range(len(row)):
                    step -= precision[j, i] * shock[i]
                shock[j] += step
                row[j] += step
                moved += abs(step)
        if moved < 1e-3:
            break
