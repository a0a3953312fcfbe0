"""What the per-sample models share: the channels that they were fitted on."""

import numpy as np
from numpy.typing import ArrayLike

from monitor.errors import InputError
from monitor.stats.inputs import as_rows


class Model:
    """Checks later rows against the reference's channels, by name if both are data frames."""

    _takes_missing = False
    _width = 0
    _columns: list[object]

    def _reference(self, data: ArrayLike) -> np.ndarray:
        rows = as_rows(data, "the reference", at_least=2, missing=self._takes_missing)
        if not (np.fmax.reduce(rows) > np.fmin.reduce(rows)).any():
            raise InputError("no channel of the reference varies")
        self._width = 0  # Unfitted, should this fit fail.
        self._columns = list(getattr(data, "columns", []))
        return rows

    def _rows(self, data: ArrayLike) -> np.ndarray:
        if not self._width:
            raise InputError(f"call {type(self).__name__}.fit first")
        columns = list(getattr(data, "columns", []))
        if self._columns and columns and columns != self._columns:
            if absent := [name for name in self._columns if name not in columns]:
                raise InputError(f"x lacks the reference's column {absent[0]!r}")
            data = data[self._columns]  # type: ignore[index,call-overload]
        rows = as_rows(data, "x", missing=self._takes_missing)
        if np.ndim(data) == 1 and len(rows) == self._width:  # One row, given flat.
            rows = rows.T
        if rows.shape[1] != self._width:
            raise InputError(f"the reference has {self._width} channels, but x has {rows.shape[1]}")
        return rows
