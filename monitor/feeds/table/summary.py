"""What the reader understood of a table, and what it left out."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np

from monitor.feeds.names import tidy

MAX_PROBLEMS = 1000


@dataclass
class Summary:
    """Filled in as the table is read. `problems` holds the first rejected rows: (line, reason)."""

    name: str
    rows: int = 0
    rejected: int = 0
    problems: list[tuple[int, str]] = field(default_factory=list)
    start: int | None = None
    end: int | None = None
    interval: float | None = None
    streams: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    missing: Counter[str] = field(default_factory=Counter)
    notes: dict[str, str] = field(default_factory=dict)

    def reject(self, line: int, reason: str) -> None:
        self.rejected += 1
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append((line, reason))

    def saw_channel(self, stream: str, channel: str) -> None:
        if stream and stream not in self.streams:
            self.streams.append(stream)
        if channel not in self.channels:
            self.channels.append(channel)

    def saw_times(self, times: np.ndarray) -> None:
        first, last = int(times.min()), int(times.max())
        self.start = first if self.start is None else min(self.start, first)
        self.end = last if self.end is None else max(self.end, last)
        if self.interval is None and len(steps := np.diff(np.unique(times))):
            self.interval = float(np.median(steps)) / 1e9

    def lines(self) -> list[str]:
        """Return a few lines of plain text."""
        lines = [f"{self.name}: {_count(self.rows, 'row')}, {self._span()}"]
        if self.streams:
            lines.append(f"{_count(len(self.streams), 'stream')}: {few(self.streams)}")
        lines.append(f"{_count(len(self.channels), 'channel')}: {few(self.channels)}")
        reasons = defaultdict(list)
        for name, reason in self.left_out.items():
            reasons[reason].append(name)
        if reasons:
            groups = (f"{few(names)} ({reason})" for reason, names in reasons.items())
            lines.append(f"Left out: {'; '.join(groups)}")
        if total := self.missing.total():
            worst = few(f"{name} {n:,}" for name, n in self.missing.most_common() if n)
            lines.append(f"{_count(total, 'missing value')}: {worst}")
        if self.rejected:
            first = "; ".join(f"line {line}: {why}" for line, why in sorted(self.problems)[:3])
            lines.append(f"{_count(self.rejected, 'row')} skipped. {first}")
        return [tidy(line) for line in (*lines, *self.notes.values())]

    def _span(self) -> str:
        if self.start is None or self.end is None:
            return "without times"
        start, end = (datetime.fromtimestamp(t // 10**9, UTC) for t in (self.start, self.end))
        span = f"{start:%Y-%m-%d %H:%M:%S} to {end:%Y-%m-%d %H:%M:%S} UTC"
        if self.interval is None:
            return span
        step = timedelta(seconds=self.interval)
        for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
            if not step % timedelta(seconds=size) and step:
                return f"{span}, every {self.interval / size:.0f} {unit}"
        return f"{span}, every {self.interval:.6g} s"


def few(names: Iterable[str], limit: int = 8) -> str:
    """List the first names, and count the rest."""
    names = list(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(name[:60] for name in names[:limit]) + more


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
