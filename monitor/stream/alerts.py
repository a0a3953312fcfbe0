"""Open alerts: gives the engine's events their times and their ids."""

from dataclasses import replace
from hashlib import blake2b
from math import isfinite
from typing import Any

import msgspec

from monitor.engine.result import Event
from monitor.stream.outputs import Alert


class Alerts(msgspec.Struct):
    """At most one alert of each kind is open."""

    stream: str
    firing: dict[str, Alert] = {}
    # Alerts from before a refit, by kind: each resolves at this row unless the new model fires.
    inherited: dict[str, int] = {}
    # Alerts that a pause has ended, and that the model has yet to resolve.
    shelved: dict[str, Alert] = {}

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
        self.shelved.pop(kind, None)
        if kind not in self.firing:
            return []
        self.inherited.pop(kind, None)
        return [replace(self.firing.pop(kind), state="resolved", end_row=row, ended_at=time)]

    def shelve(self, row: int, time: int | None) -> list[Alert]:
        """Resolve the alerts of a machine that is not at work."""
        kinds = [kind for kind in self.firing if kind != "stale"]
        known = {kind: self.firing[kind] for kind in kinds if kind not in self.inherited}
        ended = [alert for kind in kinds for alert in self.resolve(kind, row, time)]
        self.shelved |= known
        return ended

    def reopen(self, row: int, time: int | None) -> list[Alert]:
        """Fire anew for the faults that have outlasted a pause."""
        now: dict[str, Any] = {"row": row, "started_at": time, "onset_row": row, "onset_at": time}
        again = [replace(old, id=self._id(old.kind, row), **now) for old in self.shelved.values()]
        self.firing, self.shelved = self.firing | {alert.kind: alert for alert in again}, {}
        return again

    def _id(self, kind: str, place: int) -> str:
        return blake2b(repr((self.stream, kind, int(place))).encode(), digest_size=8).hexdigest()
