"""The stream runner: one stream's whole life, as a function of its log.

It collects a reference, asks for a fit, keeps the rows that come meanwhile, and scores from
then on. It does no I/O and reads no clock, so a backtest and the daemon cannot differ.
"""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from monitor.engine.archive import Normal, Saved
from monitor.engine.packing import pack
from monitor.engine.settings import MIN_REFERENCE_ROWS
from monitor.errors import InputError
from monitor.stream.alerts import Alerts
from monitor.stream.align import Aligner
from monitor.stream.block import Block, Pile, join
from monitor.stream.durations import format_duration, parse_duration
from monitor.stream.lesson import Lesson
from monitor.stream.log import (
    Adopt,
    Data,
    End,
    Entry,
    FitFailed,
    Pause,
    Reference,
    Relearn,
    Swap,
    Tick,
)
from monitor.stream.outputs import Alert, FitRequest, Outputs, Phase, StreamStatus
from monitor.stream.plain import from_plain, to_plain
from monitor.stream.progress import Progress
from monitor.stream.quiet import Quiet, watched
from monitor.stream.reference import Collector, align_all, most_rows, usable
from monitor.stream.settings import StreamSettings
from monitor.stream.silence import Silence
from monitor.stream.upkeep import Relearning, extended, with_rows
from monitor.stream.watch import LONG_PAUSE, Watch, patience

if TYPE_CHECKING:
    from monitor.engine.monitor import Monitor

# By this row, all that `pause_when` reads should have had a value.
_ROWS_TO_READ = 100
_UNTIMED = "the rows have no times: set `interval`, or give `settle` and `relearn_every` in rows"


class _State(msgspec.Struct):
    aligner: Aligner
    alerts: Alerts
    silence: Silence = msgspec.field(default_factory=Silence)
    collector: Collector = msgspec.field(default_factory=Collector)
    # The reference that is being fitted, its version, and the rows that wait for it.
    lesson: Lesson | None = None
    version: int = 0
    backlog: Pile = msgspec.field(default_factory=Pile)
    watch: Watch | None = None
    failure: str = ""
    # Whether the failure lies in the settings, so that other rows would fail as well.
    hopeless: bool = False
    # Whether `version` is in force, and whether it is too proven to give up if a fit fails.
    learned: bool = False
    proven: bool = False
    rows: int = 0
    first_row: int = 0
    quiet: Quiet = msgspec.field(default_factory=Quiet)
    relearning: Relearning | None = None
    since: tuple[int | str, int] | None = None
    # The reference's rows that the user has accepted, and an incident that the next model ends.
    accepted: Block | None = None
    incident: str = ""


class Runner:
    """Runs one stream. It keeps the arrays in its entries, so callers must not change them."""

    def __init__(self, name: str, settings: StreamSettings) -> None:
        self.name = name
        self.settings = settings
        self.model: Monitor | None = None
        self._pairs: tuple[tuple[str, str], ...] = ()
        self._state = _State(self._new_aligner(), Alerts(name))
        self._stale_after = parse_duration(settings.stale_after) if settings.stale_after else None

    def step(self, entries: Iterable[Entry]) -> Outputs:
        """Apply entries in order. How they are divided among calls makes no difference."""
        state, out = self._state, Outputs()
        blocks: list[Block] = []
        for entry in entries:
            if isinstance(entry, Data):
                if state.quiet.until is not None and entry.arrival >= state.quiet.until:
                    self._take(blocks, out)
                    blocks, state.quiet.until = [], None
                blocks += self._hear(entry, out)
                if state.watch:
                    continue  # One call to the engine serves a whole run of entries.
            elif isinstance(entry, Tick):
                blocks += state.aligner.tick(entry)
            elif isinstance(entry, End):
                blocks += state.aligner.flush()
            self._take(blocks, out)
            blocks = []
            self._obey(entry, out)
        self._take(blocks, out)
        return out

    @property
    def fit_request(self) -> FitRequest | None:
        """The fit that the runner is waiting for, if any."""
        lesson = self._state.lesson
        return lesson.request(self._state.version, self.settings) if lesson else None

    @property
    def failure(self) -> str:
        """Why the latest reference could not be learned, or empty."""
        return self._state.failure

    @property
    def unmet(self) -> str:
        """Say what a setting needs that the data has so far lacked, if anything."""
        if self._state.aligner.clock == "none" and self.settings.needs_times:
            return _UNTIMED
        names = ", ".join(map(repr, self._state.quiet.unread(self.settings)))
        return names and f"pause_when reads {names}, for which the data has no value"

    def status(self) -> StreamStatus:
        state, watch, model = self._state, self._state.watch, self.model
        phase, reason = self._phase()
        collecting = not (watch or state.lesson)
        counters = msgspec.structs.asdict(state.aligner.counters)
        return StreamStatus(
            state=phase,
            reason=reason,
            progress=state.collector.progress(self.settings.reference) if collecting else 1.0,
            rows=state.rows + state.aligner.wide.waiting,
            waiting=len(state.backlog),
            counters=counters | {"outages": watch.outages if watch else 0},
            channels=watch.channels if watch else watched(state.aligner.channels),
            new_channels=watch.new_channels if watch else (),
            interval=self._interval(),
            last_time=watch.last_time if watch else None,
            last_arrival=state.silence.last_arrival,
            stale_after=self._stale_limit(),
            firing=tuple(state.alerts.firing.values()),
            engine=model.status() if model and phase == "watching" else None,
            watched_pairs=self._pairs,
            report=model.report if model else None,
            false_alarm_every=model.settings.false_alarm_every if model else None,
            version=state.version,
        )

    def snapshot(self) -> dict[str, Any]:
        """Return the whole state as dicts and lists of JSON values and arrays."""
        return to_plain({"stream": self._state, "model": self.model and self.model.state()})

    @classmethod
    def restore(cls, name: str, settings: StreamSettings, snapshot: dict[str, Any]) -> "Runner":
        """Carry on from a snapshot. If `fit_request` is then set, that fit must be run again."""
        runner = cls(name, settings)
        runner._state = from_plain(snapshot["stream"], _State)
        if snapshot["model"]:
            runner._load(snapshot["model"])
        return runner

    def progress(self) -> Progress:
        state = self._state
        quiet = deepcopy(state.quiet)
        last = [quiet.mark(b, self.settings) for b in deepcopy(state.aligner).flush() if b]
        blocks = [b for b in (*state.collector.pile.blocks, *state.backlog.blocks, *last) if b]
        return Progress(
            rows=state.rows + sum(map(len, last)),
            row=self._row(),
            version=state.version,
            learned=state.learned,
            unscored=join(blocks) if blocks else None,
            step=state.aligner.grid_interval,
            interval=self.settings.interval,
            quiet=quiet,
            relearning=state.relearning,
            since=state.since,
            incident=state.incident,
        )

    def resume(
        self,
        progress: Progress,
        firing: list[Alert],
        reference: Entry | None,
        stored: bool,
        accepted: Block | None = None,
    ) -> Outputs:
        """Make a new runner go on from another's progress, with its `stored` reference or not.

        The `accepted` rows are added to a reference that is new.
        """
        state, out = self._state, Outputs()
        state.accepted = accepted
        state.rows, state.first_row = progress.rows, progress.row
        state.version, state.proven = progress.version - stored, stored
        state.alerts.firing = {alert.kind: alert for alert in firing}
        if reference:
            self._obey(reference, out)
        if stored:
            out.reference, state.since, state.incident = None, progress.since, progress.incident
            if progress.interval == self.settings.interval:
                state.relearning = progress.relearning
        state.quiet = progress.quiet
        if progress.unscored:
            state.aligner.channels = progress.unscored.channels
            state.aligner.reference_interval = state.aligner.reference_interval or progress.step
            self._route(progress.unscored, out)
        return out

    def _hear(self, data: Data, out: Outputs) -> list[Block]:
        if not len(data.batch):
            return []
        self._state.silence.heard(data.arrival, self._state.quiet.stopped)
        out.alerts += self._state.alerts.resolve("stale", self._row(), data.arrival)
        return self._state.aligner.add(data, out.notices)

    def _obey(self, entry: Entry, out: Outputs) -> None:
        state = self._state
        match entry:
            case Tick():
                self._tick(entry, out)
            case Reference():
                aligner = self._new_aligner()
                self._read(align_all(entry.batches, aligner), aligner, out)
            case Saved():
                self._study(self._keeping(self._running(entry.normal)), out)
                if entry.state and not entry.rows and out.fit and _is_same(out.fit, entry.normal):
                    self._obey(Swap(state.version, entry.state), out)
            case Swap() if state.lesson and entry.version == state.version:
                self._swap(entry, state.lesson, out)
            case FitFailed() if state.lesson and entry.version == state.version:
                again = self._learns_from_feed and not self.settings.reference.ranges
                self._fail(entry.reason, out, retry=again and not state.proven)
            case Pause():
                state.quiet.until = entry.until if entry.until > entry.now else None
                if state.quiet.until:
                    state.quiet.stopped = True
                    out.alerts += state.alerts.resolve("stale", self._row(), entry.now)
            case Adopt() | Relearn() if state.lesson:
                out.refusal = "its reference is being fitted: try again in a moment"
            case Adopt() if entry.version != state.version:
                out.refusal = "its reference has just changed: look at it, and try again"
            case Adopt():
                state.incident, state.proven, out.why = entry.incident, True, entry.why
                state.relearning = None if entry.ends_relearning else state.relearning
                state.collector = Collector()
                self._study(self._running(entry.normal), out)
            case Relearn():
                self._relearn(entry.length, out)

    def _read(self, rows: Block, source: Aligner, out: Outputs) -> None:
        pile = Pile()
        try:
            if rows.times is None and self.settings.pause_when and self.settings.needs_times:
                raise InputError(_UNTIMED)
            rows = Quiet().mark(rows, self.settings) if rows else rows
            pile.add_some(rows, usable(rows, self.settings))
        except InputError as error:
            return self._fail(str(error), out)
        self._study(self._keeping(self._normal(pile.take(), source)), out)

    def _keeping(self, normal: Normal) -> Normal:
        rows = self._state.accepted
        return extended(normal, rows) if rows and len(normal.values) else normal

    def _running(self, normal: Normal) -> Normal:
        """Leave out the paused rows of a reference that was made without this `pause_when`."""
        if not (self.settings.pause_when and len(normal.values)):
            return normal
        pile, rows = Pile(), Quiet().mark(Block.of(normal), self.settings)
        pile.add_some(rows, rows.running)
        vouched = None if normal.vouched is None else normal.vouched[rows.running]
        return with_rows(normal, pile.take(), vouched)

    def _relearn(self, length: int | str | None, out: Outputs, scheduled: bool = False) -> None:
        state, wanted, interval = self._state, self.settings.reference, self._interval()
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

    def _take(self, blocks: list[Block], out: Outputs) -> None:
        if blocks := [block for block in blocks if block]:
            block, quiet = join(blocks), self._state.quiet
            self._state.rows += len(block)
            early = _ROWS_TO_READ - quiet.rows
            self._route(quiet.mark(block, self.settings), out)
            if 0 < early <= len(block) and self.unmet:
                out.notices.append(self.unmet)

    def _route(self, block: Block, out: Outputs) -> None:
        state = self._state
        while block and state.watch and self.model and not state.lesson:
            block = block[self._watch(state.watch, self.model, block, out) :]
        if not block:
            return
        if state.hopeless:
            state.aligner.counters.unscored += len(block)
        elif state.lesson or not self._learns_from_feed:
            state.backlog.add(block)
            self._request_fit(out)
        else:
            self._collect(block, out)

    def _watch(self, watch: Watch, model: "Monitor", block: Block, out: Outputs) -> int:
        """Score rows up to where relearning could begin or end. Return how many."""
        state, first = self._state, len(out.verdicts)
        if (every := self.settings.relearn_every) and not state.relearning:
            clock, length = block.clock(watch.row, every, self.settings.interval)
            if not state.since or type(state.since[0]) is not type(every):
                state.since = every, int(clock[0])
            due = np.flatnonzero(clock - state.since[1] >= length)
            if len(due) and due[0]:
                block = block[: due[0]]
            elif len(due):
                self._relearn(None, out, scheduled=True)
        if fresh := state.relearning:
            block = block[: fresh.room(watch.row, len(block.channels))]
        watch.score(model, block, state.alerts, out)
        if fresh and fresh.add(block, out.verdicts[first:]):
            normal = self._normal(fresh.pile.take(), state.aligner)
            normal = self._keeping(normal) if fresh.scheduled else normal
            normal = msgspec.structs.replace(normal, relearned=True)
            out.why = "relearned on schedule" if fresh.scheduled else "relearned on request"
            state.relearning = state.since = None
            self._study(normal, out, from_feed=True)
        return len(block)

    def _collect(self, block: Block, out: Outputs) -> None:
        state, wanted = self._state, self.settings.reference
        if wanted.duration and block.times is None and not state.aligner.interval:
            state.backlog.add(block)
            self._fail("the rows have no times: set `interval`, or give the reference in rows", out)
            return
        try:
            rest = state.collector.add(block, self.settings, state.aligner.interval)
        except InputError as error:
            state.backlog.add(block)
            return self._fail(str(error), out)
        if rest is not None:
            reference, state.collector = state.collector.pile.take(), Collector()
            if rest:
                state.backlog.add(rest)
            self._study(self._normal(reference, state.aligner), out, from_feed=True)

    def _normal(self, rows: Block, source: Aligner) -> Normal:
        grid = source.grid_interval, self.settings.interval, source.clock == "arrival"
        return with_rows(Normal(rows.channels, rows.values, None, None, None, *grid), rows)

    def _study(self, normal: Normal, out: Outputs, from_feed: bool = False) -> None:
        state = self._state
        state.lesson, out.reference = Lesson.of(normal), normal
        state.version, state.learned, state.hopeless = state.version + 1, True, False
        if not from_feed:
            state.aligner.reference_interval = state.lesson.pace.interval
        self._request_fit(out)

    def _request_fit(self, out: Outputs) -> None:
        state = self._state
        if state.lesson is None or state.lesson.ready:
            return
        try:
            state.lesson.prepare(self.settings, state.backlog, out.notices)
            out.fit = self.fit_request
        except InputError as error:
            self._fail(str(error), out)

    def _swap(self, swap: Swap, lesson: Lesson, out: Outputs) -> None:
        state, row = self._state, self._row()
        model = self._load(swap.model)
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
            self._route(state.backlog.take(), out)

    def _fail(self, reason: str, out: Outputs, retry: bool = False) -> None:
        """Drop a reference that cannot be learned. To `retry` is to learn from the next rows."""
        state = self._state
        watching, state.lesson, out.fit = state.watch is not None, None, None
        if watching:
            state.incident = ""
            out.notices.append(f"the old reference stays, as the new one has failed: {reason}")
        else:
            state.failure, state.hopeless = reason, not retry
        if retry or watching:
            state.version, state.learned, out.reference = state.version - 1, watching, None
        if state.backlog:
            self._route(state.backlog.take(), out)

    def _load(self, model: dict[str, np.ndarray]) -> "Monitor":
        from monitor.engine.monitor import Monitor

        self.model = Monitor.from_state({key: array.copy() for key, array in model.items()})
        self._pairs = tuple(self.model.watched_pairs)
        return self.model

    def _tick(self, tick: Tick, out: Outputs) -> None:
        silence, alerts, quiet = self._state.silence, self._state.alerts, self._state.quiet
        silence.tick(Tick(tick.now, listening=False) if quiet.reason(self.settings) else tick)
        resting = alerts.firing and quiet.reason(self.settings)
        if resting and (watch := self._state.watch) and silence.length > parse_duration(LONG_PAUSE):
            watch.gap = True
            out.alerts += alerts.shelve(watch.row, tick.now)
        if quiet.until is not None and tick.now >= quiet.until:
            quiet.until = None
        if silence.listened > self._stale_limit() and "stale" not in alerts.firing:
            since = tick.now - silence.length
            out.alerts.append(alerts.fire_stale(self._phase()[1], self._row(), tick.now, since))

    def _phase(self) -> tuple[Phase, str]:
        state = self._state
        if not state.hopeless and (reason := state.quiet.reason(self.settings)):
            return "paused", reason
        if state.silence.length > self._stale_limit() or "stale" in state.alerts.firing:
            return "stale", f"no data for {format_duration(state.silence.length)}"
        if state.quiet.settling and not state.hopeless:
            return "paused", "settling after a start"
        if state.watch and state.lesson:
            return "watching", f"fitting version {state.version} of the reference"
        if state.watch:
            return "watching", state.relearning.reason if state.relearning else ""
        if state.lesson:
            waits = (
                "fitting the reference" if state.lesson.ready else "measuring the feed's interval"
            )
            return "learning", waits
        if state.failure:
            return "failed", state.failure
        wanted = self.settings.reference
        if not self._learns_from_feed:
            return "learning", "reading the reference"
        goal = wanted.extent
        return "learning", f"collecting the reference: {len(state.collector.pile):,} rows of {goal}"

    def _stale_limit(self) -> int:
        return self._stale_after or self._state.silence.limit(self._interval())

    def _interval(self) -> int | None:
        frozen = self._state.watch or self._state.lesson
        return self._state.aligner.grid_interval or (frozen.pace.interval if frozen else None)

    def _row(self) -> int:
        return self._state.watch.row if self._state.watch else self._state.first_row

    def _new_aligner(self) -> Aligner:
        return Aligner.new(self.settings.interval, self.settings.lateness, self.settings.aggregate)

    @property
    def _learns_from_feed(self) -> bool:
        return self.settings.reference.path is None


def _is_same(request: FitRequest, saved: Normal) -> bool:
    """Say whether a fit would only repeat the one that was saved."""
    same_settings = pack(asdict(request.settings)) == pack(saved.settings)
    same_rows = request.channels == saved.channels and len(request.values) == len(saved.values)
    return same_settings and same_rows
