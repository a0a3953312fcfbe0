"""Read a table from text, and give back plain lists."""

import numpy as np

from monitor.feeds.reading import ReadSettings
from monitor.feeds.table import load
from monitor.stream.rows import Rows

T = 1_799_136_000  # 2027-01-05T08:00:00Z


def plain(values):
    return [None if np.isnan(value) else round(float(value), 9) for value in values]


def seconds(times):
    return None if times is None else plain((times - T * 10**9) / 1e9)


def columns(data):
    """Rows become {"time": seconds after T, channel: values}; readings {channel: [(t, value)]}."""
    if isinstance(data, Rows):
        found = dict(zip(data.channels, map(plain, data.values.T), strict=True))
        return found if data.times is None else {"time": seconds(data.times)} | found
    pairs = list(zip(seconds(data.times), plain(data.values), strict=True))
    return {
        name: [pairs[i] for i in np.flatnonzero(data.index == j)]
        for j, name in enumerate(data.channels)
    }


def understand(folder, content, **settings):
    """Return each stream's columns, and the summary."""
    path = folder / "table"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    streams, summary = load(path, ReadSettings(**settings))
    return {name: columns(data) for name, data in streams.items()}, summary


def table(folder, content, **settings):
    """Return the columns of a table that has one stream and no bad row."""
    streams, summary = understand(folder, content, **settings)
    assert summary.problems == []
    return streams[""]
