"""What a user may say about a stream. Light to import, and decodable by msgspec."""

from typing import Any, Literal

import msgspec

from monitor.engine.settings import MIN_REFERENCE_ROWS, Settings
from monitor.errors import InputError
from monitor.stream.condition import parse_condition
from monitor.stream.durations import DAY, parse_duration, parse_ranges

# Unless told, tolerate one false alert in this time or in this many rows, whichever is longer.
BUDGET_TIME = 30 * DAY
BUDGET_ROWS = 100_000


class ReferenceSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What was normal: a file, a saved model, or the first `rows` or `duration` of the feed."""

    file: str | None = None
    model: str | None = None
    rows: int | None = None
    duration: str | None = None
    # Times, from and to: the only ones to learn from, and ones to leave out.
    ranges: tuple[tuple[str, str], ...] = ()
    exclude: tuple[tuple[str, str], ...] = ()

    def __post_init__(self) -> None:
        ranges = None if self.file else self.ranges or None
        if [self.file, self.model, self.rows, self.duration, ranges].count(None) != 4:
            raise InputError(
                "a reference needs exactly one of file, model, rows and duration, or else ranges"
            )
        if self.model and self.exclude:
            raise InputError("exclude cannot change a saved model: give it to `fit`")
        parse_ranges(self.ranges + self.exclude)
        if "" in (self.file, self.model):
            raise InputError("the name of the reference file is empty")
        if self.rows is not None and self.rows < MIN_REFERENCE_ROWS:
            raise InputError(
                f"a reference of {self.rows} rows is too short to learn from: "
                f"it needs at least {MIN_REFERENCE_ROWS}"
            )
        check_duration("duration", self.duration)

    @property
    def path(self) -> str | None:
        """The file or model, unless the reference is learned from the feed."""
        return self.file or self.model

    @property
    def extent(self) -> str:
        """How much of the feed it takes, in words."""
        if self.ranges:
            return ", ".join(f"{start} to {end}" for start, end in self.ranges)
        return self.duration or f"{self.rows:,} rows"


class StreamSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A stream's settings. Text such as `30d` is a duration; a whole number counts rows."""

    reference: ReferenceSettings

    interval: str | None = None
    aggregate: Literal["last", "mean"] = "last"
    lateness: str | None = None
    stale_after: str | None = None
    timezone: str = "UTC"

    pause_when: str | None = None
    settle: int | str | None = None
    relearn_every: int | str | None = None

    false_alarm_every: int | str | None = None
    # The number of streams that share that budget, each with an equal part.
    budget_shared_by: int = 1
    for_: int | str | None = msgspec.field(default=None, name="for")
    window: int | None = None
    stride: int | None = None
    n_components: int | None = None
    gamma: float | None = None
    detectors: tuple[str, ...] | None = None
    min_change: dict[str, float] | None = None
    subspace_limit: float | None = None
    pairs: tuple[tuple[str, str], ...] | None = None

    def __post_init__(self) -> None:
        check_duration("interval", self.interval)
        check_duration("lateness", self.lateness, least=0)
        check_duration("stale_after", self.stale_after)
        check_duration("settle", self.settle, least=0)
        check_duration("relearn_every", self.relearn_every)
        for name, least in (("settle", 0), ("relearn_every", 1)):
            if isinstance(rows := getattr(self, name), int) and not least <= rows <= 10**12:
                raise InputError(f"{name} is a duration, or a number of rows from {least}")
        if self.pause_when is not None:
            parse_condition(self.pause_when)
        check_duration("false_alarm_every", self.false_alarm_every)
        if not 1 <= self.budget_shared_by <= 100_000:
            raise InputError("budget_shared_by is a number of streams, from 1 to 100,000")
        check_duration("for", self.for_, least=0)
        self.for_engine(parse_duration(self.interval) if self.interval else None)

    @property
    def needs_interval(self) -> bool:
        """Whether a setting is a duration, which only the interval can turn into rows."""
        return isinstance(self.false_alarm_every, str) or isinstance(self.for_, str)

    @property
    def learns_from_feed(self) -> bool:
        return self.reference.path is None

    @property
    def needs_times(self) -> bool:
        """Whether a duration can be measured only by the rows' own times."""
        return not self.interval and str in (type(self.settle), type(self.relearn_every))

    def for_engine(self, interval: int | None, saved: dict[str, Any] | None = None) -> Settings:
        """Return the engine's settings for rows `interval` nanoseconds apart.

        Those `saved` with a model stand in for the defaults.
        """
        usual: dict[str, Any] = {
            "false_alarm_every": max(BUDGET_ROWS, BUDGET_TIME // interval if interval else 0)
        }
        budget = _rows(self.false_alarm_every, interval)
        if self.budget_shared_by > 1:  # Never of the saved budget, which may be a share already.
            budget = (budget or usual["false_alarm_every"]) * self.budget_shared_by
        shared: dict[str, Any] = {
            name: getattr(self, name)
            for name in StreamSettings.__struct_fields__
            if name in Settings.__dataclass_fields__
        }
        shared |= {"false_alarm_every": budget, "for_rows": _rows(self.for_, interval)}
        stated = {name: value for name, value in shared.items() if value is not None}
        return Settings(**usual | (saved or {}) | stated)


def _rows(amount: int | str | None, interval: int | None) -> int | None:
    if not isinstance(amount, str):
        return amount
    return max(1, -(-parse_duration(amount) // interval)) if interval else None


def check_duration(name: str, value: int | str | None, least: int = 1) -> None:
    """Raise InputError if a setting is text, but no duration of at least `least` nanoseconds."""
    if not isinstance(value, str):
        return
    try:
        length = parse_duration(value)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if length < least:
        raise InputError(f"{name} must be longer than zero")
