"""Scoring: takes aligned rows to the engine, and brings back verdicts and alerts with times."""

from itertools import pairwise
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from monitor.stream.alerts import Alerts
from monitor.stream.block import Block
from monitor.stream.outputs import Alert, Outputs, Verdicts
from monitor.stream.reference import Pace

if TYPE_CHECKING:
    from monitor.engine.monitor import Monitor

# An onset further back than this many rows is dated by the interval.
_TIMES_REMEMBERED = 2048
_NEW_CHANNELS_LISTED = 100
# So many outages, fewer than ten rows apart from the start, are a change of pace.
_TOO_MANY_OUTAGES = 20
# An alert outlasts a shorter pause, so that a machine that works in cycles has one, not many.
LONG_PAUSE = "10m"


def patience(model: "Monitor") -> int:
    """Return the rows in which a model must judge an alert from before a refit or a pause."""
    return 3 * model.window + (model.settings.for_rows or 0)


class Watch(msgspec.Struct):
    """What a stream keeps beside one model."""

    channels: tuple[str, ...]
    pace: Pace
    # How far the model's count of rows is behind the stream's, and the stream's next row.
    offset: int
    row: int
    # For how many rows each channel's value has been held.
    ages: np.ndarray
    # A ring, by row number.
    times: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(_TIMES_REMEMBERED, np.int64))
    last_time: int | None = None
    outages: int = 0
    new_channels: tuple[str, ...] = ()
    # Whether the latest row was paused.
    gap: bool = False
    # When the latest pause began, as `Block.clock` counts.
    paused_at: int = 0
    # The model's row at which shelved alerts fire again. Further pauses do not put that off.
    due: int | None = None

    def score(self, model: "Monitor", block: Block, alerts: Alerts, out: Outputs) -> None:
        if block.channels != self.channels:
            self._report_new(block, out.notices)
            block = block.onto(self.channels)
        if block.paused is None:
            return self._score(model, block, alerts, out)
        for start, end in pairwise([0, *np.flatnonzero(np.diff(block.paused)) + 1, len(block)]):
            if block.paused[start]:
                self._skip(block[start:end], alerts, out)
            else:
                self._score(model, block[start:end], alerts, out)

    def _skip(self, block: Block, alerts: Alerts, out: Outputs) -> None:
        """Count paused rows, which the model never sees."""
        count, firing = len(block), bool(alerts.firing.keys() - {"stale"})
        alarm = firing & (np.arange(count) < self._outwait(block, alerts, out))
        verdict = np.full(count, np.nan), alarm, np.empty(0, int), np.empty(0)
        out.verdicts.append(Verdicts(self.row, block.times, block.values, *verdict))
        alerts.inherited = {kind: row + count for kind, row in alerts.inherited.items()}
        self.offset, self.gap = self.offset + count, True
        self._advance(block)

    def _outwait(self, block: Block, alerts: Alerts, out: Outputs) -> int:
        """End open alerts at the row where the pause has become long. Return the rows before it."""
        clock, length = block.clock(self.row, LONG_PAUSE, None)
        self.paused_at = self.paused_at if self.gap else int(clock[0])
        short = int(np.argmax(np.r_[clock - self.paused_at >= length, True]))
        if short < len(block):
            out.alerts += alerts.shelve(self.row + short, self._time_of(self.row + short, block))
        return short

    def _score(self, model: "Monitor", block: Block, alerts: Alerts, out: Outputs) -> None:
        values, held = block.values, block.held
        if held is not None:
            values, held = self._expire(values, held)
        breaks = self.pace.breaks(block, self.last_time)
        if np.count_nonzero(breaks) and breaks[self.gap :].any():
            self._count_outages(breaks[self.gap :], out.notices)
        if self.gap:
            self._outwait(block[:1], alerts, out)  # A stopped machine may have sent nothing.
            self.due = self.due or model.rows + patience(model)
            breaks, self.gap = np.r_[True, breaks[1:]], False
        result = model.process(values, held=held, breaks=breaks)
        # The model knows nothing of alerts that a pause has ended, or that are from before it.
        disputed = bool(alerts.shelved or alerts.inherited)
        already, first = len(alerts.firing) - ("stale" in alerts.firing), len(out.alerts)
        for event in result.events:
            row = event.row + self.offset
            self._release(alerts, row, block, out)
            time = self._time_of(row, block)
            if event.state == "firing":
                onset = self._time_of(event.start + self.offset, block, seen_from=row)
                out.alerts += alerts.fire(event, self.offset, time, onset)
            else:
                out.alerts += alerts.resolve(event.kind, row, time)
        self._release(alerts, self.row + len(block), block, out)
        alarm = self._open(already, out.alerts[first:], len(block)) if disputed else result.alarm
        windows = result.windows.row + self.offset, result.windows.subspace
        rows = Block(self.channels, values, block.times, held, breaks)
        out.verdicts.append(
            Verdicts(self.row, block.times, values, result.score, alarm, *windows, rows)
        )
        self._advance(block)

    def _open(self, already: int, changes: list[Alert], count: int) -> np.ndarray:
        """Mark those of the next rows at which an alert is open."""
        steps = np.zeros(count, int)
        for alert in changes:
            row, step = (alert.row, 1) if alert.end_row is None else (alert.end_row, -1)
            steps[max(0, row - self.row)] += step
        return already + np.cumsum(steps) > 0

    def _advance(self, block: Block) -> None:
        self.row += len(block)
        if block.times is not None and len(block) == 1:
            self.times[(self.row - 1) % _TIMES_REMEMBERED] = self.last_time = block.times.item()
        elif block.times is not None:
            recent = block.times[-_TIMES_REMEMBERED:]
            start = (self.row - len(recent)) % _TIMES_REMEMBERED
            self.times.put(np.arange(start, start + len(recent)), recent, mode="wrap")
            self.last_time = int(recent[-1])

    def _release(self, alerts: Alerts, before: int, block: Block, out: Outputs) -> None:
        """Settle the inherited and shelved alerts that the model has had time to judge."""
        if self.due and alerts.shelved and (due := self.due + self.offset) < before:
            out.alerts += alerts.reopen(due, self._time_of(due, block))
        self.due = self.due if alerts.shelved else None
        for kind, row in list(alerts.inherited.items()):
            if row < before:
                out.alerts += alerts.resolve(kind, row, self._time_of(row, block))

    def _count_outages(self, breaks: np.ndarray, notices: list[str]) -> None:
        rows = self.row - self.offset + np.flatnonzero(breaks)
        early = _TOO_MANY_OUTAGES - 1 - self.outages
        if 0 <= early < len(rows) and rows[early] < 10 * _TOO_MANY_OUTAGES:
            notices.append(
                "rows come much more slowly than in the reference, so windows keep restarting: "
                "set `interval` to the feed's pace"
            )
        self.outages += len(rows)

    def _expire(self, values: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Make values missing that have been held for too long."""
        rows = np.arange(len(held))[:, None]
        ages = rows - np.maximum.accumulate(np.where(held, -1 - self.ages, rows), axis=0)
        self.ages = ages[-1].copy()
        expired = ages > self.pace.hold
        return np.where(expired, np.nan, values), held & ~expired

    def _time_of(self, row: int, block: Block, seen_from: int = 0) -> int | None:
        if block.times is None:
            return None
        known = max(row, self.offset, seen_from - _TIMES_REMEMBERED + 1)
        ring = self.times[known % _TIMES_REMEMBERED]
        time = block.times[known - self.row] if known >= self.row else ring
        return int(time) - (known - row) * (self.pace.interval or 0)

    def _report_new(self, block: Block, notices: list[str]) -> None:
        known = {*self.channels, *self.new_channels}
        if len(self.new_channels) >= _NEW_CHANNELS_LISTED or known.issuperset(block.channels):
            return
        present = block.fresh
        by_first_value = np.argsort(present.argmax(axis=0), kind="stable")
        names = (block.channels[at] for at in by_first_value if present[:, at].any())
        new = [name for name in names if name not in known]
        for name in new[: _NEW_CHANNELS_LISTED - len(self.new_channels)]:
            self.new_channels += (name,)
            notices.append(f"{name!r} is not watched, because the reference has no values for it")
