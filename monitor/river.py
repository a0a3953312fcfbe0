"""River estimators over the engine: an anomaly detector and a drift detector."""

from collections.abc import Hashable, Mapping
from math import hypot, isnan, nan
from operator import itemgetter
from struct import error as PackError
from struct import pack
from typing import Any
from zlib import crc32

import numpy as np
from river import base

from monitor.engine.monitor import Monitor
from monitor.engine.result import Event
from monitor.engine.settings import MIN_REFERENCE_ROWS, Settings
from monitor.errors import InputError
from monitor.stats.inputs import LARGEST, check_count

Features = Mapping[Any, Any]


class _Estimator(base.Estimator):
    """Collects a reference from the first rows, and passes the later ones to a `Monitor`."""

    # The last row as bytes and as an array. Most rows come twice, to be scored and learned.
    _last: tuple[bytes, Any] = (b"", None)

    def __init__(self, reference_rows: int = 1_000, **settings: Any) -> None:
        super().__init__()
        check_count(reference_rows, "reference_rows")
        if reference_rows < MIN_REFERENCE_ROWS:
            raise InputError(f"reference_rows must be at least {MIN_REFERENCE_ROWS}")
        Settings(**settings)  # A mistake should show now, not a thousand rows on.
        self.reference_rows = reference_rows
        self.settings = settings
        self.monitor: Monitor | None = None
        self.events: list[Event] = []
        self._collected: list[dict[Hashable, float]] = []
        self._features: list[Hashable] = []

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_last"}

    @property
    def ready(self) -> bool:
        """Whether a reference has been learned."""
        return self.monitor is not None

    def _collect(self, x: Features) -> np.ndarray | None:
        """Add a row to the reference. If that completes it, fit, and return its rows."""
        numbers = {name: _number(value) for name, value in x.items()}
        self._collected.append({name: v for name, v in numbers.items() if not isnan(v)})
        if len(self._collected) < self.reference_rows:
            return None
        rows, self._collected = self._collected, []
        self._features = sorted(set().union(*rows), key=str)
        if not self._features:
            raise InputError(f"none of the last {len(rows)} rows holds a number")
        # With one name, `itemgetter` would not return a tuple.
        self._pick = itemgetter(*self._features) if self._features[1:] else None
        self._layout, self._last = f"{len(self._features)}d", (b"", None)
        reference = np.vstack([self._row(row) for row in rows])
        if not (np.nanmax(reference, axis=0) > np.nanmin(reference, axis=0)).any():
            return None  # A machine at rest shows nothing of its normal running: wait for it.
        names = [str(name) for name in self._features]
        self.monitor = Monitor(**self.settings).fit(reference, channels=names)
        return reference

    def _row(self, x: Features) -> np.ndarray:
        """Return (1, M) numbers. Most rows need no cleaning."""
        try:
            # Another kind of mapping might make up what it lacks.
            values = self._pick(x) if type(x) is dict and self._pick else ()
            packed = pack(self._layout, *values)
            if packed == self._last[0]:
                return self._last[1]
            clean = hypot(*values) <= LARGEST
        except (KeyError, PackError):
            clean = False
        if not clean:
            packed = pack(self._layout, *[_number(x.get(name)) for name in self._features])
        self._last = packed, np.ndarray((1, len(self._features)), float, packed)
        return self._last[1]


def _number(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return nan
    return number if abs(number) <= LARGEST else nan


class AnomalyDetector(_Estimator, base.AnomalyDetector):
    """Score rows against the first `reference_rows` learned. A score of 1 is the limit.

    Later calls of `learn_one` move the sliding windows on, but never change what is normal.
    Features may be missing or come in any order; those that the reference lacks are ignored.

    Parameters
    ----------
    reference_rows
        How many rows to learn from. Until then `ready` is false, and every score is 0.
    settings
        Those of `monitor.Monitor`, such as `false_alarm_every` and `detectors`.

    Attributes
    ----------
    monitor, events
        The fitted engine, and the alerts that fired or resolved at the last row learned.
    """

    _valve: "_Valve"

    def learn_one(self, x: Features) -> None:
        if self.monitor is not None:
            row = self._row(x)
            result = self.monitor._model.process(row, None, None)
            self.events = result.events
            self._valve.admit(result.score.item(), row, result.first_row)
        elif (reference := self._collect(x)) is not None:
            self._valve = _Valve(reference)

    def score_one(self, x: Features) -> float:
        if self.monitor is None:
            return 0.0
        row, model = self._row(x), self.monitor._model
        return self._valve.report(model.peek(row), row, model.rows)


class _Valve:
    """Keeps River's filters from locking the detector in alarm.

    A filter withholds high-scoring rows from `learn_one`, so the engine's windows stand still.
    If those are what makes the score high, every later row would be withheld too, for ever.
    So a row that looks ordinary on its own scores no higher than the rows lately learned, which
    the filter let through. One such row in `PROBE` is exempt; outside a filter it is learned, and
    lifts that ceiling, so that a fault which only a window can see shows a few rows later.
    """

    PROBE = 8
    DECAY = 0.999

    def __init__(self, reference: np.ndarray) -> None:
        self.mean = np.nanmean(reference, axis=0)
        self.scale = np.maximum(np.nanstd(reference, axis=0), 1e-9 * np.abs(self.mean) + 1e-100)
        z = np.nan_to_num((reference - self.mean) / self.scale)
        self.covariance = z.T @ z / len(z) + 1e-3 * np.eye(z.shape[1])
        self.whitening = np.linalg.cholesky(np.linalg.inv(self.covariance)) / self.scale[:, None]
        distances = (z * np.linalg.solve(self.covariance, z.T).T).sum(1)
        self.limit = float(np.quantile(distances, 0.995))
        self.ceiling = 0.0

    def report(self, score: float, row: np.ndarray, count: int) -> float:
        """Return what River sees of the engine's score for its row number `count`."""
        if score <= self.ceiling:
            return score
        if isnan(score):
            return 0.0
        exempt = crc32(row.tobytes(), count) % self.PROBE == 0
        return self.ceiling if not exempt and self._ordinary(row[0]) else score

    def admit(self, score: float, row: np.ndarray, count: int) -> None:
        self.ceiling = max(self.report(score, row, count), self.DECAY * self.ceiling)

    def _ordinary(self, row: np.ndarray) -> bool:
        """Judge a row by Hotelling's T² on the channels that it has."""
        if not isnan(distance := hypot(*(row - self.mean).dot(self.whitening).tolist())):
            return distance * distance <= self.limit
        present = ~np.isnan(row)
        z = np.clip((row - self.mean) / self.scale, -1e6, 1e6)[present]
        return bool(z @ np.linalg.solve(self.covariance[present][:, present], z) <= self.limit)


class DriftDetector(_Estimator, base.DriftDetector):
    """Signal when a stream of numbers, or of dicts of features, stops resembling its start.

    `drift_detected` is true after the update at which an anomaly alert fires, and `events` then
    names the features. As with River's own drift detectors, it then starts afresh: the next
    `reference_rows` rows become the new normal. The parameters are those of `AnomalyDetector`.
    """

    def update(self, x: float | Features) -> None:
        if self._drift_detected:
            self._reset()
            self.monitor, self.events = None, []
        features = x if isinstance(x, Mapping) else {"x": x}
        if self.monitor is None:
            self._collect(features)
        else:
            self.events = events = self.monitor.process(self._row(features)).events
            self._drift_detected = any(e.kind == "anomaly" and e.state == "firing" for e in events)
