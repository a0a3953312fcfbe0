"""`scan --labels`: holds the alerts against the incidents that a column of the file marks."""

import re
from dataclasses import dataclass, field

import numpy as np

from monitor.cli.display import count
from monitor.stream.durations import format_duration
from monitor.stream.outputs import Outputs

_NORMAL = re.compile(r"(|[-+]?0+([.,]0*)?|false|no|normal|ok|good|none|null|nan|n/?a|-)", re.I)
_NEVER = np.iinfo(np.int64).max


@dataclass(slots=True)
class Labels:
    """One stream's labels and alerts. A place is a time or, without times, a row of the file."""

    timed: bool = False
    rows: int = 0
    # The first and last place of each run of marked rows, and whether the last run goes on.
    runs: list[list[int]] = field(default_factory=list)
    marked: bool = False
    # The rows after the reference. From here on, a row counts from the first of those.
    scored: int = 0
    first_scored: int | None = None
    alerts: dict[str, tuple[int, int]] = field(default_factory=dict)

    def read(self, cells: np.ndarray, times: np.ndarray | None) -> None:
        words, index = np.unique(cells.astype(str), return_inverse=True)
        marks = np.array([not _NORMAL.fullmatch(word.strip()) for word in words], bool)[index]
        places = self.rows + np.arange(len(marks)) if times is None else times
        edges = np.flatnonzero(np.diff(marks, prepend=False, append=False))
        for first, end in edges.reshape(-1, 2):
            start = self.runs.pop()[0] if self.marked and first == 0 else int(places[first])
            self.runs.append([start, int(places[end - 1])])
        self.marked = bool(marks[-1]) if len(marks) else self.marked
        self.timed, self.rows = times is not None, self.rows + len(marks)

    def hear(self, out: Outputs) -> None:
        if out.verdicts and self.first_scored is None:
            times = out.verdicts[0].times
            self.first_scored = int(times[0]) if self.timed and times is not None else 0
        self.scored += sum(len(verdicts.score) for verdicts in out.verdicts)
        for alert in out.alerts:
            fired, end = alert.row, alert.end_row
            if self.timed and alert.started_at is not None:
                fired, end = alert.started_at, alert.ended_at
            self.alerts[alert.id] = fired, _NEVER if end is None else end

    def incidents(self) -> np.ndarray:
        """Return the runs that were scanned."""
        learned = 0 if self.timed else self.rows - self.scored
        runs = np.array(self.runs, np.int64).reshape(-1, 2) - learned
        first = self.first_scored or 0
        return np.maximum(runs[runs[:, 1] >= first], first)

    def lines(self) -> list[str]:
        runs, spans = self.incidents(), np.array(list(self.alerts.values()), np.int64)
        fired, ended = spans.reshape(-1, 2).T
        delays, true = [], np.zeros(len(fired), bool)
        for first, last in runs:
            true |= (first <= fired) & (fired <= last)
            if (overlap := (fired <= last) & (ended > first)).any():
                delays.append(int(fired[overlap].min() - first))
        lines = [f"Caught {len(delays):,} of {count(len(runs), 'labelled incident')}."]
        if late := sorted(delay for delay in delays if delay >= 0):
            spread = f" (median), {self._length(late[-1])} at most" if len(late) > 1 else ""
            lines.append(f"Delay: {self._length(int(np.median(late)))}{spread}.")
        if early := len(delays) - len(late):
            lines.append(f"{early:,} of them began while an earlier alert was still firing.")
        lines.append(f"False alerts (fired outside any labelled incident): {sum(~true):,}.")
        if unscanned := len(self.runs) - len(runs):
            lines.append(f"The reference itself holds {count(unscanned, 'labelled incident')}.")
        return lines

    def _length(self, length: int) -> str:
        return format_duration(length) if self.timed else count(length, "row")
