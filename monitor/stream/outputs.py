"""What a runner reports. Rows count from 0 at the first one after the reference."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal

import msgspec
import numpy as np

from monitor.engine.archive import Normal
from monitor.engine.result import Blame, PairChange, ReferenceReport, Status
from monitor.engine.settings import Settings
from monitor.errors import InputError
from monitor.stream.block import Block, join
from monitor.stream.durations import format_time
from monitor.stream.log import FitFailed, Swap

KINDS = ("anomaly", "sensor", "stale")
Phase = Literal["learning", "watching", "paused", "stale", "failed"]


@dataclass(frozen=True, slots=True)
class Alert:
    """One incident. It is reported twice under one `id`: firing, then resolved.

    Times are the data's own, and None where it has none; a `stale` alert's are the wall clock's.
    It fired at `row` and `started_at`; the trouble is estimated to date from `onset_at`.
    """

    id: str
    stream: str
    kind: str
    state: Literal["firing", "resolved"]
    summary: str
    row: int
    started_at: int | None
    onset_row: int
    onset_at: int | None
    end_row: int | None = None
    ended_at: int | None = None
    score: float | None = None
    detectors: tuple[str, ...] = ()
    # Most to blame first.
    channels: tuple[str, ...] = ()
    pairs: tuple[tuple[str, str], ...] = ()
    blame: tuple[Blame, ...] = ()
    pair_changes: tuple[PairChange, ...] = ()

    @property
    def of_source(self) -> bool:
        """Whether it is about a whole source, and so belongs to no runner."""
        return "/source/" in self.id

    def to_json(self) -> dict[str, Any]:
        """Return the alert as users see it: times in RFC 3339, and null for NaN."""
        record = msgspec.json.decode(msgspec.json.encode(self))
        for key in ("started_at", "onset_at", "ended_at"):
            record[key] = None if record[key] is None else format_time(record[key])
        return record


@dataclass(frozen=True, slots=True)
class Notice:
    """An alert as the daemon announces it: with its labels, and by the wall clock."""

    alert: Alert
    labels: dict[str, str]
    # When it came into this state, and when it fired.
    at: int
    fired_at: int


class Verdicts(msgspec.Struct, frozen=True, gc=False):
    """Consecutive scored rows. The columns of `values` are the model's channels."""

    first_row: int
    times: np.ndarray | None
    values: np.ndarray
    score: np.ndarray
    alarm: np.ndarray
    window_rows: np.ndarray
    subspace: np.ndarray
    # The rows as a reference would hold them, unless they were paused.
    rows: Block | None = None


def merged(verdicts: Iterable[Verdicts]) -> list[Verdicts]:
    """Join consecutive verdicts of one model, as far as they are of the same kind."""
    runs = groupby(verdicts, lambda part: (part.times is None, part.rows is None))
    return [_merge(list(run)) for _, run in runs]


def _merge(parts: list[Verdicts]) -> Verdicts:
    if len(parts) == 1:
        return parts[0]
    firsts, times, values, *judged, blocks = zip(*map(msgspec.structs.astuple, parts), strict=True)
    if blocks[0] is None:
        rows, all_values = None, np.concatenate(values)
        all_times = None if times[0] is None else np.concatenate(times)
    else:
        rows = join(blocks)
        all_times, all_values = rows.times, rows.values
    score, alarm, window_rows, subspace = map(np.concatenate, judged)
    return Verdicts(firsts[0], all_times, all_values, score, alarm, window_rows, subspace, rows)


@dataclass(frozen=True, slots=True)
class FitRequest:
    """A reference to learn, here or in another process. Log the entry that `run` returns."""

    version: int
    settings: Settings
    channels: tuple[str, ...]
    values: np.ndarray
    held: np.ndarray | None
    breaks: np.ndarray
    vouched: np.ndarray | None = None

    def run(self) -> Swap | FitFailed:
        from monitor.engine.monitor import Monitor

        if not self.channels:
            return FitFailed(self.version, "the reference has no values to learn from")
        names = Settings.__dataclass_fields__
        try:
            model = Monitor(**{name: getattr(self.settings, name) for name in names})
            model.fit(
                self.values, self.channels, held=self.held, breaks=self.breaks, vouched=self.vouched
            )
        except InputError as error:
            return FitFailed(self.version, str(error))
        return Swap(self.version, model.state())


@dataclass(slots=True)
class Outputs:
    """The result of one step. `notices` are sentences for the user, each given once."""

    verdicts: list[Verdicts] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    fit: FitRequest | None = None
    # A reference that has just become complete.
    reference: Normal | None = None
    why: str = ""
    # Why a command was not obeyed.
    refusal: str = ""


class StreamStatus(msgspec.Struct, frozen=True):
    """A stream as of its latest entry; safe to hand to another thread."""

    state: Phase
    # Why it is not watching, or what is happening to its reference meanwhile.
    reason: str
    # The share of the reference collected so far.
    progress: float
    # All rows, those learned from too, and how many of them wait for a fit.
    rows: int
    waiting: int
    # Irregular input so far: "late", "out_of_order", "repeated", "wild_time", "unset_clock",
    # "outages" and "unscored".
    counters: dict[str, int]
    channels: tuple[str, ...]
    # Channels that are not watched, because the reference lacks them.
    new_channels: tuple[str, ...]
    interval: int | None
    last_time: int | None
    last_arrival: int | None
    # The silence after which the stream is stale.
    stale_after: int
    firing: tuple[Alert, ...]
    # The rest is empty until there is a model; `engine` is None unless the stream is watching.
    engine: Status | None = None
    watched_pairs: tuple[tuple[str, str], ...] = ()
    report: ReferenceReport | None = None
    false_alarm_every: float | None = None
    version: int = 0
