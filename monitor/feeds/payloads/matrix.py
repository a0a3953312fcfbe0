"""The answers to Prometheus range queries, as readings."""

import re
from collections import defaultdict
from collections.abc import Mapping

import msgspec
import numpy as np

from monitor.feeds.names import Names
from monitor.feeds.payloads.decoded import Decoded
from monitor.feeds.reading import ReadSettings
from monitor.feeds.source import Batch
from monitor.stream.rows import Readings


class Series(msgspec.Struct):
    """Each of `values` is a time in seconds and a number, which the server sends as text."""

    metric: dict[str, str]
    values: list[tuple[float, float]] = []


def decode_matrices(
    answers: Mapping[str, list[Series]], settings: ReadSettings, split: str | None
) -> Decoded:
    """Make one batch a stream. `{label}` in a query's name is filled in from each series."""
    decoded, names = Decoded(), Names(settings)
    streams: dict[str | None, dict[str, list[Series]]] = defaultdict(lambda: defaultdict(list))
    for template, answer in answers.items():
        for series in filter(lambda series: series.values, answer):
            name = _fill(template, series.metric)
            if place := names.place(name):
                key = series.metric.get(split) if split else place[0]
                streams[key or None][place[1]].append(series)
            else:
                decoded.left_out[name] = names.why_not(name) or ""
    for key, channels in streams.items():
        samples = {}
        for channel, group in channels.items():
            table = np.concatenate([series.values for series in group])
            if len(group) > 1 and len(np.unique(table[:, 0])) < len(table):
                decoded.rejected.append((0, _ambiguous(channel, group)))
            else:
                samples[channel] = table
        if samples:
            decoded.batches.append(Batch(_readings(samples, settings), key))
    return decoded


def _fill(template: str, labels: dict[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda match: labels.get(match[1], ""), template)


def _ambiguous(channel: str, group: list[Series]) -> str:
    labels = sorted({label for series in group for label in series.metric})
    differing = (each for each in labels if len({s.metric.get(each) for s in group}) > 1)
    label = next(differing, "label")
    return (
        f"query {channel!r} gives {len(group)} series at once, which differ in {label}; "
        f"name it '{channel}_{{{label}}}', split by {label}, or aggregate"
    )


def _readings(samples: dict[str, np.ndarray], settings: ReadSettings) -> Readings:
    seconds, values = np.concatenate(list(samples.values())).T
    index = np.repeat(np.arange(len(samples)), [len(table) for table in samples.values()])
    codes = [code for code in settings.missing if not isinstance(code, str)]
    values = np.where(np.isfinite(values) & ~np.isin(values, codes), values, np.nan)
    order = np.argsort(seconds, kind="stable")
    times = np.round(seconds[order] * 1000).astype(np.int64) * 10**6
    return Readings(tuple(samples), index[order], values[order], times)
