"""Figures of merit. Every row counts as it was judged: one hit never credits a whole incident."""

import numpy as np
from scipy.ndimage import find_objects, label
from scipy.stats import rankdata

from .methods import Verdicts
from .recordings import Recording

# An alert may begin this many rows after an incident's end and still count for it.
LATE_ROWS = 10


def stretches(flags: np.ndarray) -> list[slice]:
    return [rows for (rows,) in find_objects(label(flags)[0])]


def average_precision(score: np.ndarray, labels: np.ndarray) -> float:
    """Average, over the faulty rows, the precision of a limit at that row's score."""
    falling = np.where(np.isnan(score), np.inf, -score)
    return float(np.mean(rankdata(falling[labels], "max") / rankdata(falling, "max")[labels]))


def measure(runs: list[tuple[Recording, Verdicts]]) -> dict[str, float]:
    """Return every figure, pooled over the runs; NaN for one that has nothing to count."""
    labels = np.concatenate([recording.labels for recording, _ in runs])
    alarm = np.concatenate([verdicts.alarm for _, verdicts in runs])
    precisions, caught, promptness, true, named = [], [], [], [], []
    for recording, verdicts in runs:
        if recording.labels.any():
            precisions.append(average_precision(verdicts.score, recording.labels))
        excused = np.zeros_like(recording.labels)
        for incident in stretches(recording.labels):
            extended = slice(incident.start, incident.stop + LATE_ROWS)
            excused[extended] = True
            caught.append(verdicts.alarm[extended].any())
            promptness.append(np.logical_or.accumulate(verdicts.alarm[incident]).mean())
        true += [excused[alert].any() for alert in stretches(verdicts.alarm)]
        for rows, columns in recording.culprits:
            during = range(rows.start, rows.stop + LATE_ROWS)
            named += [column in columns for row, column in verdicts.blamed or [] if row in during][
                :1
            ]
    detected, false = _mean(alarm[labels]), _mean(alarm[~labels])
    return {
        "F1": 2 * np.count_nonzero(alarm & labels) / (alarm.sum() + labels.sum()),
        "faulty rows in alarm": detected,
        "normal rows in alarm": false,
        "average precision": _mean(precisions),
        "incidents caught": _mean(caught),
        "alerts that are true": _mean(true),
        "first channel is a culprit": _mean(named),
        # BATADAL's own score: the mean of promptness and balanced accuracy.
        "S": (_mean(promptness) + (detected + (1 - false)) / 2) / 2,
    }


def _mean(values: list | np.ndarray) -> float:
    return float(np.mean(values)) if len(values) else np.nan
