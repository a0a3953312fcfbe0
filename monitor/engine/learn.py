"""Fit a model to a reference."""

from dataclasses import replace

import numpy as np

from monitor.engine import calibrate
from monitor.engine.alerts import Alerts
from monitor.engine.detectors import BY_NAME, Detector
from monitor.engine.excerpt import excerpt
from monitor.engine.explain import Explainer
from monitor.engine.glitches import abnormal_stretches
from monitor.engine.intake import Intake
from monitor.engine.misfit import Habits
from monitor.engine.model import Model
from monitor.engine.quality import describe
from monitor.engine.rows import Reference, column
from monitor.engine.sensors import Sensors
from monitor.engine.settings import MAX_CHANNELS, MIN_REFERENCE_ROWS, Settings
from monitor.errors import InputError

# Rows within which the evidence of the per-row detectors mostly forgets.
ROW_MEMORY = 8
# Detectors often cry wolf together, so k of them spend about k to this power times one's share.
OVERLAP = 0.7


def learn(
    x: np.ndarray,
    channels: tuple[str, ...],
    held: np.ndarray,
    breaks: np.ndarray,
    vouched: np.ndarray,
    settings: Settings,
) -> Model:
    window, stride = _shape(x, settings)
    sensors = Sensors.fit(x, held, settings.false_alarm_every)
    given, kept = len(x), excerpt(x, vouched, window)
    x, breaks = x[kept], breaks[kept] | (np.diff(kept, prepend=-1) != 1)
    x[np.isinf(x)] = np.nan
    intake, rows = Intake.fit(x, breaks, sensors, window, stride)
    abnormal = abnormal_stretches(rows.residuals, vouched[kept], window // 4)
    # What fills a fifth of the reference is no glitch, but how this plant behaves.
    if 0 < sum(end - start for start, end in abnormal) <= len(x) // 5:
        for start, end in abnormal:
            x[start:end] = np.nan
        intake, rows = Intake.fit(x, breaks, sensors, window, stride)
    else:
        abnormal = []
    explainer = Explainer.fit(channels, intake, rows)
    if (amounts := _amounts(channels, settings)).any():
        intake, rows = intake.tolerating(amounts, rows)
    groups = [predictor.columns for predictor in intake.predictors]
    effective = calibrate.effective_rows(rows.residuals[0])
    reference = Reference(rows, channels, window, stride, groups, effective)
    detectors = {name: _calibrated(name, reference, settings) for name in settings.chosen_detectors}
    stretches = [(int(kept[start]), int(kept[end - 1]) + 1) for start, end in abnormal]
    alerts = Alerts(
        settings.for_rows or 0,
        window + stride,
        np.array([detector.limit for detector in detectors.values()]),
        np.array([detector.windowed for detector in detectors.values()]),
        np.full((len(detectors), len(channels) + 1), np.nan),
    )
    return Model(
        channels,
        describe(reference, intake, given, stretches, settings.false_alarm_every),
        intake,
        detectors,
        alerts,
        explainer,
        Habits.fit(x, channels, intake.conditioner),
    )


def _shape(x: np.ndarray, settings: Settings) -> tuple[int, int]:
    """Check the reference's size, and return the window and the stride."""
    usable = int(np.isfinite(x).any(axis=1).sum())
    if x.shape[1] > MAX_CHANNELS:
        raise InputError(
            f"the reference has {x.shape[1]:,} channels, and a stream may have {MAX_CHANNELS:,}"
        )
    if usable < MIN_REFERENCE_ROWS:
        raise InputError(
            f"the reference has {usable} rows with readings, too few to learn from: "
            f"it needs {MIN_REFERENCE_ROWS}, and 400 or more are better"
        )
    # A reference must hold many windows to show how much they differ.
    window = settings.window or int(np.clip(usable // 128 * 8, 24, 128))
    if usable < 2 * window:
        raise InputError(
            f"a window of {window:,} rows needs a reference of {2 * window:,} or more, "
            f"and this one has {usable:,}"
        )
    # A window's cost grows with the pairs, so wider streams take longer strides.
    strides = 8 if x.shape[1] < 16 else 4 if x.shape[1] <= 64 else 2
    return int(window), int(settings.stride or window // strides)


def _amounts(channels: tuple[str, ...], settings: Settings) -> np.ndarray:
    amounts = np.zeros(len(channels))
    for name, change in (settings.min_change or {}).items():
        amounts[column(name, channels, "min_change")] = change
    return amounts


def _calibrated(name: str, reference: Reference, settings: Settings) -> Detector:
    detector, evidence = BY_NAME[name].fit(reference, settings)
    if np.isinf(detector.limit):
        memory = reference.window if detector.windowed else ROW_MEMORY
        every = settings.false_alarm_every * len(settings.chosen_detectors) ** OVERLAP
        return replace(detector, limit=calibrate.limit(evidence, memory, every))
    return detector
