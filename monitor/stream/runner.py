"""The stream runner: one stream's whole life, as a function of its log.

It collects a reference, asks for a fit, keeps the rows that come meanwhile, and scores from
then on. It does no I/O and reads no clock, so a backtest and the daemon cannot differ.
"""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal

import msgspec
import numpy as np

from monitor.engine.archive import Normal, Saved
from monitor.engine.packing import pack
from monitor.errors import InputError
from monitor.stream.alerts import Alerts
from monitor.stream.align import Aligner
from monitor.stream.block import Block, Pile, join
from monitor.stream.durations import format_duration, parse_duration
from monitor.stream.lesson import Lesson
from monitor.stream.log import Data, End, Entry, FitFailed, Reference, Swap, Tick
from monitor.stream.outputs import Alert, FitRequest, Outputs, StreamStatus
from monitor.stream.plain import from_plain, to_plain
from monitor.stream.progress import Progress
from monitor.stream.reference import Collector, align_all
from monitor.stream.settings import StreamSettings
from monitor.stream.silence import Silence
from monitor.stream.watch import Watch

if TYPE_CHECKING:
    from monitor.engine.monitor import Monitor

# After a refit, the new model has this many windows to confirm an alert that was open.
_WINDOWS_TO_CONFIRM = 3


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
            channels=watch.channels if watch else state.aligner.channels,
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
        last = deepcopy(state.aligner).flush()
        blocks = [b for b in (*state.collector.pile.blocks, *state.backlog.blocks, *last) if b]
        return Progress(
            rows=state.rows + sum(map(len, last)),
            row=self._row(),
            version=state.version,
            learned=state.learned,
            unscored=join(blocks) if blocks else None,
            step=state.aligner.grid_interval,
            interval=self.settings.interval,
        )

    def resume(
        self, progress: Progress, firing: list[Alert], reference: Entry | None, stored: bool
    ) -> Outputs:
        """Make a new runner go on from another's progress, with its `stored` reference or not."""
        state, out = self._state, Outputs()
        state.rows, state.first_row = progress.rows, progress.row
        state.version, state.proven = progress.version - stored, stored
        state.alerts.firing = {alert.kind: alert for alert in firing}
        if reference:
            self._obey(reference, out)
        if stored:
            out.reference = None
        if progress.unscored:
            state.aligner.channels = progress.unscored.channels
            state.aligner.reference_interval = state.aligner.reference_interval or progress.step
            self._route(progress.unscored, out)
        return out

    def _hear(self, data: Data, out: Outputs) -> list[Block]:
        if not len(data.batch):
            return []
        self._state.silence.heard(data.arrival)
        out.alerts += self._state.alerts.resolve("stale", self._row(), data.arrival)
        return self._state.aligner.add(data, out.notices)

    def _obey(self, entry: Entry, out: Outputs) -> None:
        state = self._state
        match entry:
            case Tick():
                self._tick(entry, out)
            case Reference():
                aligner = self._new_aligner()
                self._study(self._normal(align_all(entry.batches, aligner), aligner), out)
            case Saved():
                self._study(entry.normal, out)
                if entry.state and not entry.rows and out.fit and _is_same(out.fit, entry.normal):
                    self._obey(Swap(state.version, entry.state), out)
            case Swap() if state.lesson and entry.version == state.version:
                self._swap(entry, state.lesson, out)
            case FitFailed() if state.lesson and entry.version == state.version:
                self._fail(entry.reason, out, retry=self._learns_from_feed and not state.proven)

    def _take(self, blocks: list[Block], out: Outputs) -> None:
        if blocks := [block for block in blocks if block]:
            block = join(blocks)
            self._state.rows += len(block)
            self._route(block, out)

    def _route(self, block: Block, out: Outputs) -> None:
        state = self._state
        if state.watch and self.model:
            state.watch.score(self.model, block, state.alerts, out)
        elif state.hopeless:
            state.aligner.counters.unscored += len(block)
        elif state.lesson or not self._learns_from_feed:
            state.backlog.add(block)
            self._request_fit(out)
        else:
            self._collect(block, out)

    def _collect(self, block: Block, out: Outputs) -> None:
        state, wanted = self._state, self.settings.reference
        if wanted.duration and block.times is None and not state.aligner.interval:
            state.backlog.add(block)
            self._fail("the rows have no times: set `interval`, or give the reference in rows", out)
            return
        rest = state.collector.add(block, wanted, state.aligner.interval)
        if rest is not None:
            reference, state.collector = state.collector.pile.take(), Collector()
            if rest:
                state.backlog.add(rest)
            self._study(self._normal(reference, state.aligner), out, from_feed=True)

    def _normal(self, rows: Block, source: Aligner) -> Normal:
        grid = source.grid_interval, self.settings.interval, source.clock == "arrival"
        return Normal(rows.channels, rows.values, rows.times, rows.held, rows.breaks, *grid)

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
        patience = _WINDOWS_TO_CONFIRM * model.window + (model.settings.for_rows or 0)
        state.alerts.inherited = {k: row + patience for k in state.alerts.firing if k != "stale"}
        channels = lesson.rows.channels
        state.watch = Watch(channels, lesson.pace, row, row, np.zeros(len(channels), np.int64))
        state.lesson, state.failure, out.fit = None, "", None
        if state.backlog:
            self._route(state.backlog.take(), out)

    def _fail(self, reason: str, out: Outputs, retry: bool = False) -> None:
        """Drop a reference that cannot be learned. To `retry` is to learn from the next rows."""
        state = self._state
        state.lesson, state.failure, out.fit = None, reason, None
        state.hopeless = not retry
        if retry:
            state.version, state.learned, out.reference = state.version - 1, False, None
        if state.backlog:
            self._route(state.backlog.take(), out)

    def _load(self, model: dict[str, np.ndarray]) -> "Monitor":
        from monitor.engine.monitor import Monitor

        self.model = Monitor.from_state({key: array.copy() for key, array in model.items()})
        self._pairs = tuple(self.model.watched_pairs)
        return self.model

    def _tick(self, tick: Tick, out: Outputs) -> None:
        silence, alerts = self._state.silence, self._state.alerts
        silence.tick(tick)
        if silence.listened > self._stale_limit() and "stale" not in alerts.firing:
            since = tick.now - silence.length
            out.alerts.append(alerts.fire_stale(self._phase()[1], self._row(), tick.now, since))

    def _phase(self) -> tuple[Literal["learning", "watching", "stale", "failed"], str]:
        state = self._state
        if state.silence.length > self._stale_limit() or "stale" in state.alerts.firing:
            return "stale", f"no data for {format_duration(state.silence.length)}"
        if state.watch:
            return "watching", ""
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
        goal = wanted.duration or f"{wanted.rows:,} rows"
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
    return same_settings and request.channels == saved.channels
