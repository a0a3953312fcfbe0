"""Fit a model to a reference."""

import numpy as np

from monitor.engine import calibrate
from monitor.engine.alerts import Alerts
from monitor.engine.detectors import BY_NAME
from monitor.engine.explain import Explainer
from monitor.engine.glitches import lonely, running_mean, stretches
from monitor.engine.intake import Intake
from monitor.engine.model import Model
from monitor.engine.result import ReferenceReport
from monitor.engine.rows import Reference
from monitor.engine.sensors import Sensors
from monitor.engine.settings import MIN_REFERENCE_ROWS, Settings
from monitor.engine.tune import P
from monitor.errors import InputError, suggest


def learn(
    x: np.ndarray,
    channels: tuple[str, ...],
    held: np.ndarray,
    breaks: np.ndarray,
    settings: Settings,
) -> Model:
    x = np.where(np.isfinite(x), x, np.nan)
    usable = int((~np.isnan(x)).any(axis=1).sum())
    if usable < MIN_REFERENCE_ROWS:
        raise InputError(
            f"the reference has {usable} rows with readings, too few to learn from: "
            f"it needs {MIN_REFERENCE_ROWS}, and 400 or more are better"
        )
    window = settings.window or int(
        np.clip(usable // (8 * P("wshare", 16)) * 8, P("wmin", 24), 128)
    )
    stride = settings.stride or max(window // 8, 1)
    sensors = Sensors.fit(x, settings.false_alarm_every)
    intake, rows = Intake.fit(x, breaks, sensors, window, stride)
    abnormal = []
    for _ in range(int(P("clean", 1))):
        level, relation = rows.residuals[:2]
        both = np.hstack([level, relation, running_mean(relation, window // 4)])
        found = stretches(lonely(both, 0.1), window // 4)
        if not found or sum(b - a for a, b in found) > len(x) // 5:
            break
        abnormal += found
        for a, b in found:
            x[a:b] = np.nan
        intake, rows = Intake.fit(x, breaks, sensors, window, stride)
    reference = Reference(rows, channels, window, stride, _deadband(intake, channels, settings))
    names, detectors = settings.chosen_detectors, {}
    for name in names:
        detector, evidence = BY_NAME[name].fit(reference, settings)
        memory = window if detector.windowed else int(P("memory", 8))
        detector.limit = calibrate.limit(
            evidence, memory, settings.false_alarm_every * len(names) ** P("share", 0.7)
        )
        detectors[name] = detector
    report = ReferenceReport(len(x), len(x), {}, abnormal, [])
    evidence = np.full((len(names), len(channels) + 1), np.nan)
    alerts = Alerts(settings.for_rows or 0, window + stride)
    return Model(
        channels, report, intake, detectors, alerts, Explainer.fit(channels, intake, rows), evidence
    )


def _deadband(intake: Intake, channels: tuple[str, ...], settings: Settings) -> np.ndarray:
    small = np.zeros(len(channels))
    for name, change in (settings.min_change or {}).items():
        if name not in channels:
            raise InputError(f"min_change: there is no channel {name!r}; {suggest(name, channels)}")
        small[channels.index(name)] = change
    small /= intake.conditioner.scale
    return np.array([small, small, small])
