"""The stream runner: one stream's whole life, as a function of its log.

It collects a reference, asks for a fit, keeps the rows that come meanwhile, and scores from
then on. It does no I/O and reads no clock, so a backtest and the daemon cannot differ.
"""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import msgspec

from monitor.engine.archive import Normal, Saved
from monitor.engine.packing import pack
from monitor.stream.alerts import Alerts
from monitor.stream.align import Aligner
from monitor.stream.block import Block, join
from monitor.stream.durations import parse_duration
from monitor.stream.log import (
    Adopt,
    Data,
    End,
    Entry,
    FitFailed,
    Joined,
    Pause,
    Reference,
    Relearn,
    Swap,
    Tick,
)
from monitor.stream.outputs import Alert, FitRequest, Outputs, StreamStatus
from monitor.stream.plain import from_plain, to_plain
from monitor.stream.progress import Progress
from monitor.stream.quiet import watched
from monitor.stream.reference import Collector, align_all
from monitor.stream.settings import StreamSettings
from monitor.stream.stages import UNTIMED, Stages
from monitor.stream.state import State
from monitor.stream.watch import LONG_PAUSE

if TYPE_CHECKING:
    from monitor.engine.monitor import Monitor

# By this row, all that `pause_when` reads should have had a value.
_ROWS_TO_READ = 100


class Runner:
    """Runs one stream. It keeps the arrays in its entries, so callers must not change them."""

    def __init__(self, name: str, settings: StreamSettings) -> None:
        self.name = name
        self.settings = settings
        self._state = State(_new_aligner(settings), Alerts(name))
        self._stages = Stages(self._state, settings)

    def step(self, entries: Iterable[Entry]) -> Outputs:
        """Apply entries in order. How they are divided among calls makes no difference."""
        out = Outputs()
        blocks: list[Block] = []
        for entry in entries:
            self._apply(entry, blocks, out)
        self._take(blocks, out)
        return out

    @property
    def model(self) -> "Monitor | None":
        return self._stages.model

    @property
    def fit_request(self) -> FitRequest | None:
        """The fit that the runner is waiting for, if any."""
        return self._stages.fit_request

    @property
    def failure(self) -> str:
        """Why the latest reference could not be learned, or empty."""
        return self._state.failure

    @property
    def unmet(self) -> str:
        """Say what a setting needs that the data has so far lacked, if anything."""
        if self._state.aligner.clock == "none" and self.settings.needs_times:
            return UNTIMED
        names = ", ".join(map(repr, self._state.quiet.unread(self.settings)))
        return names and f"pause_when reads {names}, for which the data has no value"

    def status(self) -> StreamStatus:
        state, watch, model = self._state, self._state.watch, self.model
        phase, reason = state.phase(self.settings)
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
            interval=state.interval,
            last_time=watch.last_time if watch else None,
            last_arrival=state.silence.last_arrival,
            stale_after=state.stale_limit(self.settings),
            firing=tuple(state.alerts.firing.values()),
            engine=model.status() if model and phase == "watching" else None,
            watched_pairs=self._stages.pairs,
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
        runner._state = runner._stages.state = from_plain(snapshot["stream"], State)
        if snapshot["model"]:
            runner._stages.load(snapshot["model"])
        return runner

    def progress(self) -> Progress:
        return self._state.progress(self.settings)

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
            self._stages.route(progress.unscored, out)
        return out

    def _apply(self, entry: Entry, blocks: list[Block], out: Outputs) -> None:
        """Rows gather in `blocks`, so that one call to the engine serves a whole run of entries."""
        state = self._state
        if isinstance(entry, Data):
            if state.quiet.until is not None and entry.arrival >= state.quiet.until:
                self._take(blocks, out)
                state.quiet.until = None
            blocks += self._hear(entry, out)
            if not state.watch:
                self._take(blocks, out)
        elif isinstance(entry, Joined):
            self._replay(entry, blocks, out)
        else:
            if isinstance(entry, Tick):
                blocks += state.aligner.tick(entry)
            elif isinstance(entry, End):
                blocks += state.aligner.flush()
            self._take(blocks, out)
            self._obey(entry, out)

    def _replay(self, joined: Joined, blocks: list[Block], out: Outputs) -> None:
        """Apply the first entry by itself, and the rest at one go if the result is the same."""
        state, parts = self._state, joined.parts()
        self._apply(next(parts), blocks, out)
        rest = joined.rest()
        if state.quiet.until is None and (aligned := state.aligner.add_joined(rest)):
            for arrival in rest.arrivals:
                state.silence.heard(arrival, state.quiet.stopped)
            blocks += aligned
        else:
            for part in parts:
                self._apply(part, blocks, out)

    def _hear(self, data: Data, out: Outputs) -> list[Block]:
        state = self._state
        if not len(data.batch):
            return []
        state.silence.heard(data.arrival, state.quiet.stopped)
        out.alerts += state.alerts.resolve("stale", state.row, data.arrival)
        return state.aligner.add(data, out.notices)

    def _obey(self, entry: Entry, out: Outputs) -> None:
        state, stages = self._state, self._stages
        match entry:
            case Tick():
                self._tick(entry, out)
            case Reference():
                aligner = _new_aligner(self.settings)
                stages.read(align_all(entry.batches, aligner), aligner, out)
            case Saved():
                stages.study(stages.keeping(stages.running(entry.normal)), out)
                if entry.state and not entry.rows and out.fit and _is_same(out.fit, entry.normal):
                    self._obey(Swap(state.version, entry.state), out)
            case Swap() if state.lesson and entry.version == state.version:
                stages.swap(entry, state.lesson, out)
            case FitFailed() if state.lesson and entry.version == state.version:
                again = self.settings.learns_from_feed and not self.settings.reference.ranges
                stages.fail(entry.reason, out, retry=again and not state.proven)
            case Pause():
                state.quiet.until = entry.until if entry.until > entry.now else None
                if state.quiet.until:
                    state.quiet.stopped = True
                    out.alerts += state.alerts.resolve("stale", state.row, entry.now)
            case Adopt() | Relearn() if state.lesson:
                out.refusal = "its reference is being fitted: try again in a moment"
            case Adopt() if entry.version != state.version:
                out.refusal = "its reference has just changed: look at it, and try again"
            case Adopt():
                state.incident, state.proven, out.why = entry.incident, True, entry.why
                state.relearning = None if entry.ends_relearning else state.relearning
                state.collector = Collector()
                stages.study(stages.running(entry.normal), out)
            case Relearn():
                stages.relearn(entry.length, out)

    def _take(self, blocks: list[Block], out: Outputs) -> None:
        """Empty `blocks`, and send their rows on."""
        ready, blocks[:] = [block for block in blocks if block], []
        if ready:
            block, quiet = join(ready), self._state.quiet
            self._state.rows += len(block)
            early = _ROWS_TO_READ - quiet.rows
            self._stages.route(quiet.mark(block, self.settings), out)
            if 0 < early <= len(block) and self.unmet:
                out.notices.append(self.unmet)

    def _tick(self, tick: Tick, out: Outputs) -> None:
        state, settings = self._state, self.settings
        silence, alerts, quiet = state.silence, state.alerts, state.quiet
        resting = quiet.reason(settings)
        silence.tick(Tick(tick.now, listening=False) if resting else tick)
        long = resting and alerts.firing and silence.length > parse_duration(LONG_PAUSE)
        if long and state.watch:
            state.watch.gap = True
            out.alerts += alerts.shelve(state.row, tick.now)
        if quiet.until is not None and tick.now >= quiet.until:
            quiet.until = None
        if silence.listened > state.stale_limit(settings) and "stale" not in alerts.firing:
            (_, summary), since = state.phase(settings), tick.now - silence.length
            out.alerts.append(alerts.fire_stale(summary, state.row, tick.now, since))


def _new_aligner(settings: StreamSettings) -> Aligner:
    return Aligner.new(settings.interval, settings.lateness, settings.aggregate)


def _is_same(request: FitRequest, saved: Normal) -> bool:
    """Say whether a fit would only repeat the one that was saved."""
    same_settings = pack(asdict(request.settings)) == pack(saved.settings)
    same_rows = request.channels == saved.channels and len(request.values) == len(saved.values)
    return same_settings and same_rows
