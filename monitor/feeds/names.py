"""From the names in a feed to streams and channels: `pattern`, `rename`, `channels`, `ignore`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from monitor.errors import InputError
from monitor.stream.condition import SIGNAL, names_read

if TYPE_CHECKING:
    from monitor.feeds.reading import ReadSettings

MAX_NAME = 256


def tidy(name: str) -> str:
    """Drop what cannot be seen in a name: outer and repeated spaces, and control characters."""
    if not name.isprintable():
        name = "".join(c for c in name if c.isprintable() or c.isspace())
    return unicodedata.normalize("NFC", " ".join(name.split()))


@lru_cache(maxsize=1024)
def _wildcard(pattern: str) -> re.Pattern[str]:
    # Not fnmatch: brackets are ordinary in names such as "Flow [m3/h]".
    text = re.escape(tidy(pattern)).replace(r"\*", ".*").replace(r"\?", ".")
    return re.compile(text, re.IGNORECASE)


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Say whether any pattern, with `*` and `?` as wildcards, fits the name in any case."""
    return any(_wildcard(pattern).fullmatch(name) for pattern in patterns)


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Turn `{stream}_{channel}.PV` into an expression with one group for each placeholder."""
    parts = re.split(r"\{([A-Za-z_]\w*)\}", pattern)
    keys = parts[1::2]
    if "channel" not in keys or len(set(keys)) < len(keys):
        raise InputError(
            f"pattern {pattern!r} needs {{channel}}, and each placeholder only once, "
            "as in '{stream}_{channel}.PV'"
        )
    parts[::2] = [re.escape(text).replace(r"\*", ".*") for text in parts[::2]]
    parts[1::2] = [f"(?P<{key}>.+?)" for key in keys]
    return re.compile("".join(parts))


class Names:
    """Places each name of a feed. The stream is "" unless the pattern splits the feed."""

    def __init__(self, settings: ReadSettings) -> None:
        self._settings = settings
        self._rename = {tidy(old): new for old, new in settings.rename.items()}
        self._read = names_read(settings.pause_when)
        self._pattern = compile_pattern(settings.pattern) if settings.pattern else None

    def place(self, name: str) -> tuple[str, str] | None:
        """Return (stream, channel), or None for a name that is left out."""
        found = self.map(name)
        if found and self.read_as(name) and (self.is_worded(name) or self.why_not(name)):
            return found[0], found[1] + SIGNAL
        return found if found and not self.why_not(name) else None

    def read_as(self, name: str) -> str | None:
        """Return the name by which `pause_when` reads this one, if it does."""
        if not self._read:
            return None
        channel = (self.map(name) or ("", tidy(name)))[1].casefold()
        return channel if channel in self._read else None

    def is_worded(self, name: str) -> bool:
        """Say whether `pause_when` compares this name with a word."""
        return self._read.get(self.read_as(name) or "", False)

    def why_not(self, name: str) -> str | None:
        """Say why a name is left out, if it is."""
        found = self.map(name)
        spellings = [tidy(name), found[1]] if found else [tidy(name)]
        if len(name) > MAX_NAME:
            return f"name longer than {MAX_NAME} characters"
        if any(matches(each, self._settings.ignore) for each in spellings):
            return "ignored"
        if not found:
            return "not matching the pattern"
        wanted = self._settings.channels
        if wanted and not any(matches(each, wanted) for each in spellings):
            return "not in channels"
        return None

    def map(self, name: str) -> tuple[str, str] | None:
        """Apply `pattern` and `rename`, which may give a whole name or the pattern's channel."""
        name = tidy(name)
        renamed = self._rename.get(name, name)
        if self._pattern is None:
            return "", renamed
        if len(name) > MAX_NAME:
            return None
        if match := self._pattern.fullmatch(renamed) or self._pattern.fullmatch(name):
            keys = match.groupdict()
            channel = keys.pop("channel")
            if match.string != renamed:
                return "/".join(keys.values()), renamed
            return "/".join(keys.values()), self._rename.get(channel, channel)
        return ("", renamed) if name in self._rename and self._pattern.groups == 1 else None
