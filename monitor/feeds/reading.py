"""The settings that say how to read a file or a payload. Importing them is cheap."""

from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

import msgspec

from monitor.errors import InputError, suggest
from monitor.feeds.names import Names, compile_pattern
from monitor.stream.condition import names_read

# Why a key is left out, once it has turned out to be the `machine_key`.
NAMES_MACHINES = "it tells machines apart, so its value goes before each channel's name"


class ReadSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What cannot be told from the data itself. docs/files.md explains each setting."""

    channels: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    rename: dict[str, str] = {}
    pattern: str | None = None
    time_column: str | None = None
    timezone: str = "UTC"
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    missing: tuple[float | str, ...] = ()
    good: tuple[bool | int | str, ...] = ()
    sheet: str | None = None
    # In JSON that is not split, the key whose value goes before each channel's name.
    machine_key: str | None = None
    # The stream's condition. What it reads is handed over even if it is text, or is left out.
    pause_when: str | None = None
    # No setting, but each channel's unit. Readers that share it add to it, and so agree.
    units: dict[str, str] | None = None

    def sharing(self, units: dict[str, str]) -> "ReadSettings":
        return msgspec.structs.replace(self, units=units)

    def since(self, earlier: dict[str, str]) -> "ReadSettings":
        """Also rename the channels that an `earlier` rename has made, and this one does not."""
        names, kept = Names(self), set(self.rename.values())
        found = {made: names.map(source) for source, made in earlier.items() if made not in kept}
        moved = {made: place[1] for made, place in found.items() if place}
        return msgspec.structs.replace(self, rename=moved | self.rename)

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            hint = suggest(self.timezone, sorted(available_timezones()))
            raise InputError(f"unknown timezone {self.timezone!r}; {hint}") from None
        if self.pattern is not None:
            compile_pattern(self.pattern)
        names_read(self.pause_when)
