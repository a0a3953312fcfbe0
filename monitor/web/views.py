"""A stream's status as the JSON that the API serves and the page's script draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.engine.result import Status
from monitor.stream.durations import SECOND, format_time
from monitor.stream.outputs import StreamStatus

MATRIX_CHANNELS = 64


def summary(name: str, status: StreamStatus) -> dict[str, Any]:
    return {
        "name": name,
        "state": status.state,
        "reason": status.reason,
        "progress": float(status.progress),
        "rows": status.rows,
        "score": float(status.engine.score) if status.engine else None,
        "firing": [alert.to_json() for alert in status.firing],
        "channels": status.channels,
        "new_channels": status.new_channels,
        "interval_seconds": status.interval and status.interval / SECOND,
        "last_time": None if status.last_time is None else format_time(status.last_time),
        "last_arrival": format_time(status.last_arrival) if status.last_arrival else None,
        "false_alarm_every": status.false_alarm_every,
        "reference": status.report,
    }


def dependence(
    channels: Sequence[str], pairs: Sequence[tuple[str, str]], engine: Status | None
) -> dict[str, Any] | None:
    """HSIC among the channels whose pairs have changed most: (i, j, usual, now) for each pair."""
    if engine is None or not pairs:
        return None
    at = {name: index for index, name in enumerate(channels)}
    ends = np.array([(at[a], at[b]) for a, b in pairs])
    change = np.full(len(channels), -1.0)
    np.maximum.at(change, ends, np.nan_to_num(np.abs(engine.hsic - engine.usual_hsic))[:, None])
    shown = np.sort(np.argsort(-change, kind="stable")[: min(MATRIX_CHANNELS, sum(change >= 0))])
    kept = np.isin(ends, shown).all(axis=1)
    figures = engine.usual_hsic[kept].astype(float), engine.hsic[kept].astype(float)
    columns = *np.searchsorted(shown, ends[kept]).T, *np.round(figures, 2)
    return {
        "channels": [channels[index] for index in shown],
        "pairs": list(zip(*(column.tolist() for column in columns), strict=True)),
    }
