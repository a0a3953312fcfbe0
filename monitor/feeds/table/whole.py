"""A whole table at once: for references and `monitor.read`."""

import os
import warnings
from typing import Any

import msgspec
import polars as pl

from monitor.errors import InputError
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table.block import join
from monitor.feeds.table.reader import open_table
from monitor.feeds.table.summary import Summary, few
from monitor.stream.reference import align
from monitor.stream.rows import Readings, Rows


def load(
    path: str | os.PathLike[str], settings: ReadSettings
) -> tuple[dict[str, Rows | Readings], Summary]:
    """Return each stream's data, oldest first. The only stream is "" unless a pattern splits."""
    with open_table(path, settings) as table:
        batches = join(list(table.blocks())).batches()
    return {batch.stream: batch.data for batch in batches}, table.summary


def read(
    path: str | os.PathLike[str], *, stream: str | None = None, **settings: Any
) -> pl.DataFrame:
    """Read a file into a frame: `time` in UTC if it has times, then one column for each channel.

    The keywords are those of a stream in the configuration, such as `ignore` and `timezone`.
    `stream` picks one of the machines into which a `pattern` splits the file. A file in long form
    is put on a regular grid, as a stream would put it. Skipped rows are reported as a warning.
    """
    for key in ("channels", "ignore", "missing", "good"):
        if key in settings and not isinstance(settings[key], list | tuple | set):
            settings[key] = [settings[key]]
    try:
        streams, summary = load(path, msgspec.convert(settings, ReadSettings))
    except msgspec.ValidationError as error:
        raise InputError(f"bad setting: {error}") from None
    if stream is None and len(streams) == 1:
        (stream,) = streams
    if stream not in streams:
        raise InputError(f"{path}: set stream to one of {few(streams)}")
    if summary.rejected:
        warnings.warn("\n".join(summary.lines()), stacklevel=2)
    data = streams[stream]
    rows = align([data]) if isinstance(data, Readings) else data
    frame = pl.from_numpy(rows.values, list(rows.channels), orient="row")
    if rows.times is None:
        return frame
    name = "time_utc" if "time" in rows.channels else "time"
    return frame.insert_column(0, pl.Series(name, rows.times).cast(pl.Datetime("ns", "UTC")))
