"""What the views plot, in bounded memory: a thinned history, and a scene for each incident."""

from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from monitor.stream.block import Block
from monitor.stream.outputs import Alert, Outputs, Verdicts

if TYPE_CHECKING:
    from monitor.engine.monitor import Monitor

# The columns of a table of rows. X is the time in seconds, or else the row.
ROW, X, SCORE, SUBSPACE, VALUES = range(5)
# A scene has this many rows before the onset and after the alert, if RECENT rows can hold them.
MARGIN, RECENT = 200, 600
SCENE_CHANNELS, SCENE_PAIRS, REFERENCE_SAMPLE = 6, 3, 300


class Trace(msgspec.Struct):
    """The least and the greatest value in each run of `size` rows, so that no spike is lost."""

    low: np.ndarray
    high: np.ndarray
    size: int = 1
    rows: int = 0

    def add(self, table: np.ndarray, points: int, coarsest: int | None) -> None:
        """Thin to stay within `points`; once runs are of the `coarsest` size, forget instead."""
        while self.rows + len(table) > points * self.size and self.size != coarsest:
            self.halve()
        first = -self.rows % self.size
        low, high = (_extremes(which, table, first, self.size) for which in (np.fmin, np.fmax))
        whole = len(self.low)
        if self.rows % self.size:
            whole -= 1
            low[0], high[0] = np.fmin(low[0], self.low[-1]), np.fmax(high[0], self.high[-1])
        kept = slice(max(0, whole + len(low) - points), whole)
        self.low = np.concatenate([self.low[kept], low[-points:]])
        self.high = np.concatenate([self.high[kept], high[-points:]])
        self.rows += len(table)

    def halve(self) -> None:
        starts = np.arange(0, len(self.low), 2)
        self.low = np.fmin.reduceat(self.low, starts)
        self.high = np.fmax.reduceat(self.high, starts)
        self.size *= 2


class Recorder(msgspec.Struct):
    """Follows one runner's outputs. The defaults suit a live stream: its last 65,536 rows."""

    points: int = 512
    coarsest: int | None = 128
    channels: tuple[str, ...] = ()
    timed: bool = False
    trace: Trace | None = None
    recent: np.ndarray = msgspec.field(default_factory=lambda: np.empty((0, VALUES)))
    pending: list[np.ndarray] = []
    reference: Block | None = None
    # The alerts whose scenes still lack rows.
    filming: list[Alert] = []

    def add(self, out: Outputs, model: "Monitor | None") -> dict[str, bytes]:
        """Return the scenes that are new or have grown, as JSON, by alert id."""
        if normal := out.reference or out.fit:
            self.sample(normal.channels, normal.values)
            # A scene shows what the model that raised its alert expected.
            self.filming = []
        if not (model and out.verdicts):
            return {}
        if model.channels != self.channels:
            self.channels, self.trace, self.pending = model.channels, None, []
            self.recent = np.empty((0, VALUES + len(self.channels)))
        self.timed = out.verdicts[-1].times is not None
        self.pending += [_table(v) for v in out.verdicts if v.values.shape[1] == len(self.channels)]
        self.filming += [a for a in out.alerts if a.state == "firing" and a.kind != "stale"]
        fresh, row = (
            sum(map(len, self.pending)),
            out.verdicts[-1].first_row + len(out.verdicts[-1].score) - 1,
        )
        # A scene is slow to make, so it is renewed less often as it grows, and once it is whole.
        stale = (4 * fresh > row - a.row or row >= a.row + MARGIN for a in self.filming)
        if not (fresh >= MARGIN or any(stale)):
            return {}
        earlier, fresh_rows = self.recent, self._fold()
        if not self.filming:
            return {}
        rows = np.concatenate([earlier, fresh_rows])
        scenes = {a.id: msgspec.json.encode(self._scene(a, rows, model)) for a in self.filming}
        self.filming = [alert for alert in self.filming if rows[-1, ROW] < alert.row + MARGIN]
        return scenes

    def sample(self, channels: tuple[str, ...], reference: np.ndarray) -> None:
        """Keep some rows of the reference, for the scatter plots."""
        count = min(len(reference), REFERENCE_SAMPLE)
        rows = np.random.default_rng(0).choice(len(reference), count, replace=False)
        self.reference = Block(channels, reference[rows])

    def history(self) -> dict[str, Any] | None:
        """Each series is a list of values or, once it is thinned, its lows and its highs."""
        self._fold()
        if (trace := self.trace) is None:
            return None
        edges = [trace.low, trace.high] if trace.size > 1 else [trace.low]
        score, subspace, *values = (
            [_short(edge[:, column]) for edge in edges]
            for column in range(SCORE, trace.low.shape[1])
        )
        return {
            "timed": self.timed,
            "rows_per_point": trace.size,
            "x": np.maximum.accumulate(trace.low[:, X]).tolist(),
            "end": float(trace.high[:, X].max()),
            "score": score,
            "subspace": subspace,
            "channels": list(zip(self.channels, values, strict=True)),
        }

    def _fold(self) -> np.ndarray:
        """Move the pending rows into the trace and among the recent ones, and return them."""
        tables, self.pending = self.pending, []
        rows = tables[0] if len(tables) == 1 else np.concatenate([self.recent[:0], *tables])
        if len(rows):
            self.trace = self.trace or Trace(rows[:0], rows[:0])
            self.trace.add(rows, self.points, self.coarsest)
            gone = max(0, len(self.recent) + len(rows) - RECENT)
            self.recent = np.concatenate([self.recent[gone:], rows[-RECENT:]])
        return rows

    def _scene(self, alert: Alert, rows: np.ndarray, model: "Monitor") -> dict[str, Any]:
        first = max(alert.onset_row - MARGIN, alert.row + MARGIN - RECENT)
        rows = rows[slice(*np.searchsorted(rows[:, ROW], [first, alert.row + MARGIN]))]
        observed, expected = model.expected(rows[:, VALUES:])
        at = {name: column for column, name in enumerate(self.channels)}
        last = rows[rows[:, SCORE] >= 1, ROW].max(initial=alert.row)
        during = (rows[:, ROW] >= alert.onset_row) & (rows[:, ROW] <= last)
        after = Block(self.channels, rows[during, VALUES:])
        return {
            "timed": self.timed,
            "x": np.maximum.accumulate(rows[:, X]).tolist(),
            "score": [_short(rows[:, SCORE])],
            "channels": [
                [name, _short(observed[:, at[name]]), _short(expected[:, at[name]])]
                for name in alert.channels[:SCENE_CHANNELS]
                if name in at
            ],
            "pairs": [
                [[_short(v) for v in side.onto(pair).values.T] for side in (self.reference, after)]
                for pair in alert.pairs[:SCENE_PAIRS]
                if self.reference is not None
            ],
        }


def _extremes(which: np.ufunc, table: np.ndarray, first: int, size: int) -> np.ndarray:
    """Reduce the `first` rows, each run of `size` after them, and the rest.

    `size` is a power of two, and folding runs in half is several times as fast as `reduceat`.
    """
    end = len(table) - max(0, len(table) - first) % size
    runs = table[first:end].reshape(-1, size, table.shape[1])
    while len(runs) and (half := runs.shape[1] // 2):
        runs = which(runs[:, :half], runs[:, half:])
    parts = table[None, :first], runs, table[None, end:]
    return np.concatenate([which.reduce(part, axis=1) for part in parts if part.size])


def _table(verdicts: Verdicts) -> np.ndarray:
    table = np.empty((len(verdicts.score), VALUES + verdicts.values.shape[1]))
    table[:, ROW] = verdicts.first_row + np.arange(len(table))
    table[:, X] = table[:, ROW] if verdicts.times is None else verdicts.times / 1e9
    # JSON has no infinity.
    table[:, SCORE] = np.minimum(verdicts.score, 1e12)
    table[:, SUBSPACE] = np.nan
    table[verdicts.window_rows - verdicts.first_row, SUBSPACE] = verdicts.subspace
    table[:, VALUES:] = verdicts.values
    return table


def _short(values: np.ndarray) -> list[float]:
    """Round to a thousandth of the usual spread, which a plot cannot tell from exact."""
    known = np.unique(values[np.isfinite(values)])
    spread = known[3 * len(known) // 4] - known[len(known) // 4] if len(known) > 3 else 0
    if 1e-12 < spread < 1e12:
        values = values.round(3 - int(np.floor(np.log10(spread))))
    return values.tolist()
