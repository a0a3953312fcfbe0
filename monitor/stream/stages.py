"""Where aligned rows go: into a reference, to wait for its fit, or to the model."""

from typing import TYPE_CHECKING

import msgspec
import numpy as np

from monitor.engine.archive import Normal
from monitor.engine.settings import MIN_REFERENCE_ROWS
from monitor.errors import InputError
from monitor.stream.align import Aligner
from monitor.stream.block import Block, Pile
from monitor.stream.durations import parse_duration
from monitor.stream.lesson import Lesson
from monitor.stream.log import Swap
from monitor.stream.outputs import FitRequest, Outputs
from monitor.stream.quiet import Quiet
from monitor.stream.reference import Collector, most_rows, usable
from monitor.stream.settings import StreamSettings
from monitor.stream.state import State
from monitor.stream.upkeep import Relearning, extended, with_rows
from monitor.stream.watch import Watch, patience

if TYPE_CHECKING:
    from monitor.engine.monitor import Monitor

UNTIMED = "the rows have no times: set `interval`, or give `settle` and `relearn_every` in rows"


class Stages:
    """Takes a stream from each version of its reference to the next."""

    def __init__(self, state: State, settings: StreamSettings) -> None:
        self.state, self.settings = state, settings
        self.model: Monitor | None = None
        self.pairs: tuple[tuple[str, str], ...] = ()

    @property
    def fit_request(self) -> FitRequest | None:
        lesson = self.state.lesson
        return lesson.request(self.state.version, self.settings) if lesson else None

    def read(self, rows: Block, source: Aligner, out: Outputs) -> None:
        pile = Pile()
        try:
            if rows.times is None and self.settings.pause_when and self.settings.needs_times:
                raise InputError(UNTIMED)
            rows = Quiet().mark(rows, self.settings) if rows else rows
            pile.add_some(rows, usable(rows, self.settings))
        except InputError as error:
            return self.fail(str(error), out)
        self.study(self.keeping(self._normal(pile.take(), source)), out)

    def keeping(self, normal: Normal) -> Normal:
        rows = self.state.accepted
        return extended(normal, rows) if rows and len(normal.values) else normal

    def running(self, normal: Normal) -> Normal:
        """Leave out the paused rows of a reference that was made without this `pause_when`."""
        if not (self.settings.pause_when and len(normal.values)):
            return normal
        pile, rows = Pile(), Quiet().mark(Block.of(normal), self.settings)
        pile.add_some(rows, rows.running)
        vouched = None if normal.vouched is None else normal.vouched[rows.running]
        return with_rows(normal, pile.take(), vouched)

    def relearn(self, length: int | str | None, out: Outputs, scheduled: bool = False) -> None:
        state, wanted, interval = self.state, self.settings.reference, self.state.interval
        if not (state.watch and self.model):
            if length or state.hopeless or not (wanted.rows or wanted.duration):
                out.refusal = "it has no model yet, so its configuration says what is learned"
            else:
                state.collector = Collector()
        elif isinstance(length, str) and not interval:
            out.refusal = "its rows have no times: give the length in rows"
        else:
            rows = parse_duration(length) // (interval or 1) if isinstance(length, str) else length
            usual = wanted.rows or self.model.report.rows - len(state.accepted or ())
            rows = max(usual if rows is None else rows, MIN_REFERENCE_ROWS)
            state.relearning = Relearning(
                min(rows, most_rows(len(state.watch.channels))), scheduled
            )

    def route(self, block: Block, out: Outputs) -> None:
        state = self.state
        while block and state.watch and self.model and not state.lesson:
            block = block[self._watch(state.watch, self.model, block, out) :]
        if not block:
            return
        if state.hopeless:
            state.aligner.counters.unscored += len(block)
        elif state.lesson or not self.settings.learns_from_feed:
            state.backlog.add(block)
            self._request_fit(out)
        else:
            self._collect(block, out)

    def _watch(self, watch: Watch, model: "Monitor", block: Block, out: Outputs) -> int:
        """Score rows up to where relearning could begin or end. Return how many."""
        state, first = self.state, len(out.verdicts)
        if (every := self.settings.relearn_every) and not state.relearning:
            clock, length = block.clock(watch.row, every, self.settings.interval)
            if not state.since or type(state.since[0]) is not type(every):
                state.since = every, int(clock[0])
            due = np.flatnonzero(clock - state.since[1] >= length)
            if len(due) and due[0]:
                block = block[: due[0]]
            elif len(due):
                self.relearn(None, out, scheduled=True)
        if fresh := state.relearning:
            block = block[: fresh.room(watch.row, len(block.channels))]
        watch.score(model, block, state.alerts, out)
        if fresh and fresh.add(block, out.verdicts[first:]):
            normal = self._normal(fresh.pile.take(), state.aligner)
            normal = self.keeping(normal) if fresh.scheduled else normal
            normal = msgspec.structs.replace(normal, relearned=True)
            out.why = "relearned on schedule" if fresh.scheduled else "relearned on request"
            state.relearning = state.since = None
            self.study(normal, out, from_feed=True)
        return len(block)

    def _collect(self, block: Block, out: Outputs) -> None:
        state, wanted = self.state, self.settings.reference
        if wanted.duration and block.times is None and not state.aligner.interval:
            state.backlog.add(block)
            self.fail("the rows have no times: set `interval`, or give the reference in rows", out)
            return
        try:
            rest = state.collector.add(block, self.settings, state.aligner.interval)
        except InputError as error:
            state.backlog.add(block)
            return self.fail(str(error), out)
        if rest is not None:
            reference, state.collector = state.collector.pile.take(), Collector()
            if rest:
                state.backlog.add(rest)
            self.study(self._normal(reference, state.aligner), out, from_feed=True)

    def _normal(self, rows: Block, source: Aligner) -> Normal:
        grid = source.grid_interval, self.settings.interval, source.clock == "arrival"
        return with_rows(Normal(rows.channels, rows.values, None, None, None, *grid), rows)

    def study(self, normal: Normal, out: Outputs, from_feed: bool = False) -> None:
        state = self.state
        state.lesson, out.reference = Lesson.of(normal), normal
        state.version, state.learned, state.hopeless = state.version + 1, True, False
        if not from_feed:
            state.aligner.reference_interval = state.lesson.pace.interval
        self._request_fit(out)

    def _request_fit(self, out: Outputs) -> None:
        state = self.state
        if state.lesson is None or state.lesson.ready:
            return
        try:
            state.lesson.prepare(self.settings, state.backlog, out.notices)
            out.fit = self.fit_request
        except InputError as error:
            self.fail(str(error), out)

    def swap(self, swap: Swap, lesson: Lesson, out: Outputs) -> None:
        state, row = self.state, self.state.row
        model = self.load(swap.model)
        due, state.alerts.shelved = row + patience(model), {}
        state.alerts.inherited = {kind: due for kind in state.alerts.firing if kind != "stale"}
        for alert in [a for a in state.alerts.firing.values() if a.id == state.incident]:
            time = state.watch.last_time if state.watch else None
            out.alerts += state.alerts.resolve(alert.kind, row, time)
        state.accepted = None if lesson.vouched is None else lesson.rows[lesson.vouched]
        channels, state.incident = lesson.rows.channels, ""
        state.watch = Watch(channels, lesson.pace, row, row, np.zeros(len(channels), np.int64))
        state.lesson, state.failure, out.fit = None, "", None
        if state.backlog:
            self.route(state.backlog.take(), out)

    def fail(self, reason: str, out: Outputs, retry: bool = False) -> None:
        """Drop a reference that cannot be learned. To `retry` is to learn from the next rows."""
        state = self.state
        watching, state.lesson, out.fit = state.watch is not None, None, None
        if watching:
            state.incident = ""
            out.notices.append(f"the old reference stays, as the new one has failed: {reason}")
        else:
            state.failure, state.hopeless = reason, not retry
        if retry or watching:
            state.version, state.learned, out.reference = state.version - 1, watching, None
        if state.backlog:
            self.route(state.backlog.take(), out)

    def load(self, model: dict[str, np.ndarray]) -> "Monitor":
        from monitor.engine.monitor import Monitor

        self.model = Monitor.from_state(model)
        self.pairs = tuple(self.model.watched_pairs)
        return self.model
