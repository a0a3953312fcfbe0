"""Open alerts: gives the engine's events their times and their ids."""

from dataclasses import replace
from hashlib import blake2b
from math import isfinite

import msgspec

from monitor.engine.result import Event
from monitor.stream.outputs import Alert


class Alerts(msgspec.Struct):
    """At most one alert of each kind is open."""

    stream: str
    firing: dict[str, Alert] = {}
    # Alerts from before a refit, by kind: each resolves at this row unless the new model fires.
    inherited: dict[str, int] = {}

    def fire(self, event: Event, offset: int, time: int | None, onset: int | None) -> list[Alert]:
        """Open an alert for an event whose rows are `offset` behind the stream's."""
        if self.inherited.pop(event.kind, None) is not None:
            return []
        row = event.row + offset
        self.firing[event.kind] = Alert(
            id=self._id(event.kind, row),
            stream=self.stream,
            kind=event.kind,
            state="firing",
            summary=event.summary,
            row=row,
            started_at=time,
            onset_row=event.start + offset,
            onset_at=onset,
            score=float(event.score) if isfinite(event.score) else None,
            detectors=event.detectors,
            channels=tuple(event.channels),
            pairs=tuple(event.pairs),
            blame=event.blame,
            pair_changes=event.pair_changes,
        )
        return [self.firing[event.kind]]

    def fire_stale(self, summary: str, row: int, now: int, since: int) -> Alert:
        # Two silences can have the same row, when what came between them completed none.
        name = self._id("stale", since)
        self.firing["stale"] = Alert(
            name, self.stream, "stale", "firing", summary, row, now, row, since
        )
        return self.firing["stale"]

    def resolve(self, kind: str, row: int, time: int | None) -> list[Alert]:
        """Close the alert of this kind, if there is one."""
        if kind not in self.firing:
            return []
        self.inherited.pop(kind, None)
        return [replace(self.firing.pop(kind), state="resolved", end_row=row, ended_at=time)]

    def _id(self, kind: str, place: int) -> str:
        return blake2b(repr((self.stream, kind, int(place))).encode(), digest_size=8).hexdigest()
