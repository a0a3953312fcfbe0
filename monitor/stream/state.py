"""All that a runner remembers besides its model, and what that amounts to."""

from copy import deepcopy

import msgspec

from monitor.stream.alerts import Alerts
from monitor.stream.align import Aligner
from monitor.stream.block import Block, Pile, join
from monitor.stream.durations import format_duration, parse_duration
from monitor.stream.lesson import Lesson
from monitor.stream.outputs import Phase
from monitor.stream.progress import Progress
from monitor.stream.quiet import Quiet
from monitor.stream.reference import Collector
from monitor.stream.settings import StreamSettings
from monitor.stream.silence import Silence
from monitor.stream.upkeep import Relearning
from monitor.stream.watch import Watch


class State(msgspec.Struct):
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

    @property
    def row(self) -> int:
        """The number of the next row to be scored."""
        return self.watch.row if self.watch else self.first_row

    @property
    def interval(self) -> int | None:
        frozen = self.watch or self.lesson
        return self.aligner.grid_interval or (frozen.pace.interval if frozen else None)

    def stale_limit(self, settings: StreamSettings) -> int:
        stated = settings.stale_after
        return (parse_duration(stated) if stated else 0) or self.silence.limit(self.interval)

    def phase(self, settings: StreamSettings) -> tuple[Phase, str]:
        if not self.hopeless and (reason := self.quiet.reason(settings)):
            return "paused", reason
        if self.silence.length > self.stale_limit(settings) or "stale" in self.alerts.firing:
            return "stale", f"no data for {format_duration(self.silence.length)}"
        if self.quiet.settling and not self.hopeless:
            return "paused", "settling after a start"
        if self.watch and self.lesson:
            return "watching", f"fitting version {self.version} of the reference"
        if self.watch:
            return "watching", self.relearning.reason if self.relearning else ""
        if self.lesson:
            waits = (
                "fitting the reference" if self.lesson.ready else "measuring the feed's interval"
            )
            return "learning", waits
        if self.failure:
            return "failed", self.failure
        wanted = settings.reference
        if not settings.learns_from_feed:
            return "learning", "reading the reference"
        goal = wanted.extent
        return "learning", f"collecting the reference: {len(self.collector.pile):,} rows of {goal}"

    def progress(self, settings: StreamSettings) -> Progress:
        quiet = deepcopy(self.quiet)
        last = [quiet.mark(b, settings) for b in deepcopy(self.aligner).flush() if b]
        blocks = [b for b in (*self.collector.pile.blocks, *self.backlog.blocks, *last) if b]
        return Progress(
            rows=self.rows + sum(map(len, last)),
            row=self.row,
            version=self.version,
            learned=self.learned,
            unscored=join(blocks) if blocks else None,
            step=self.aligner.grid_interval,
            interval=settings.interval,
            quiet=quiet,
            relearning=self.relearning,
            since=self.since,
            incident=self.incident,
        )
