"""Arrays and data frames in, frames out."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from monitor.errors import InputError, suggest


def is_frame(data: Any) -> bool:
    # Narwhals takes longer to rule out a plain row than the engine does to score it.
    return not isinstance(
        data, (np.ndarray, dict, list, tuple)
    ) and nw.dependencies.is_into_dataframe(data)


def reference_values(
    data: Any, channels: Sequence[str] | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """A frame gives its numeric columns, or those named; an array's columns are named in order."""
    if channels is None and is_frame(data):
        schema = nw.from_native(data, eager_only=True).schema
        channels = [
            name for name, kind in schema.items() if kind.is_numeric() or kind == nw.Boolean
        ]
    names = None if channels is None else tuple(map(str, channels))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"the channel {repeated[0]!r} is named twice")
    if names == ():
        raise InputError("the reference has no numeric column")
    if names is not None and is_frame(data):
        return values(data, names), names
    x = _array(data)
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or not x.shape[1]:
        raise InputError(f"the reference must be rows by channels, not of shape {x.shape}")
    if names is not None and len(names) != x.shape[1]:
        raise InputError(
            f"the reference has {x.shape[1]} columns, but {len(names)} channels are named"
        )
    return x, names or tuple(f"c{i}" for i in range(x.shape[1]))


def values(data: Any, channels: tuple[str, ...]) -> np.ndarray:
    """Return (n, M) floats. Frames and mappings go by name; a flat array is one row."""
    if not isinstance(data, np.ndarray):
        if is_frame(data):
            data = _columns(nw.from_native(data, eager_only=True), channels)
        elif isinstance(data, Mapping) or (hasattr(data, "keys") and len(channels) > 1):
            if not any(name in data for name in channels):
                raise InputError(f"the row has none of the channels, such as {channels[0]!r}")
            data = _array([*map(data.get, channels)]).T
    x = _array(data)
    if x.ndim == 1 and (len(channels) == 1 or len(x) in (0, len(channels))):
        x = x.reshape(-1, len(channels))
    if x.ndim != 2 or x.shape[1] != len(channels):
        raise InputError(
            f"expected rows of {len(channels)} channels, not an array of shape {x.shape}"
        )
    return x


def with_index(source: Any, first_row: int, columns: dict[str, np.ndarray]) -> Any:
    """A frame of the source's kind, on its index or time column; Polars for arrays."""
    if not is_frame(source):
        import polars

        return polars.DataFrame({"row": first_row + np.arange(len(columns["score"])), **columns})
    if nw.dependencies.is_pandas_dataframe(source):
        made = sys.modules["pandas"].DataFrame(columns, index=source.index)
        for name in source.select_dtypes(["datetime", "datetimetz"]).columns[:1]:
            made.insert(0, name, source[name].array)
        return made
    frame = nw.from_native(source, eager_only=True)
    times = [name for name, kind in frame.schema.items() if kind in (nw.Datetime, nw.Date)][:1]
    made = nw.from_dict(columns, backend=frame.implementation)
    if times:
        return nw.concat([frame.select(times), made], how="horizontal").to_native()
    return made.with_row_index("row").with_columns(nw.col("row") + first_row).to_native()


def _columns(frame: nw.DataFrame[Any], channels: tuple[str, ...]) -> np.ndarray:
    present = {str(name): name for name in frame.columns}
    schema = frame.schema
    for name in channels:
        if name not in present:
            raise InputError(f"the frame has no column {name!r}; {suggest(name, present)}")
        kind = schema[present[name]]
        if not (
            kind.is_numeric()
            or kind == nw.Boolean
            or frame.get_column(present[name]).is_null().all()
        ):
            raise InputError(f"the column {name!r} holds {kind}, not numbers")
    return np.column_stack(
        [frame.get_column(present[name]).cast(nw.Float64).to_numpy() for name in channels]
    )


def _array(data: Any) -> np.ndarray:
    try:
        if isinstance(data, np.ma.MaskedArray):
            data = np.ma.filled(data.astype(float), np.nan)
        x = np.ascontiguousarray(data, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the data must be numbers, with NaN for a missing one: {error}") from None
    # A read-only array would have every loop compiled again.
    return x if x.flags.writeable else x.copy()
