"""MQTT topic filters such as `plant/{pump}/+`, and the stream and channel that a topic names."""

import re
from collections.abc import Sequence
from itertools import takewhile

from monitor.errors import InputError
from monitor.feeds.names import compile_pattern, matches
from monitor.feeds.payloads.point import Origin
from monitor.feeds.reading import ReadSettings

_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")


class Topics:
    """A channel is named by the levels that tell its topic from the others of its stream."""

    def __init__(self, templates: Sequence[str]) -> None:
        if not templates:
            raise InputError("topics needs at least one topic")
        self._levels = [_levels(template) for template in templates]
        labels = {tuple(filter(_is_key, levels)) for levels in self._levels}
        if len(labels) > 1:
            raise InputError("all topics need the same placeholders, in the same order")
        self.label = "_".join(level[1:-1] for level in labels.pop()) or None
        self.filters = [
            "/".join("+" if _is_key(level) else level for level in levels)
            for levels in self._levels
        ]
        rest = [[level for level in levels if not _is_key(level)] for levels in self._levels]
        self._head, self._tail = _shared(rest), _shared([levels[::-1] for levels in rest])

    def origin(self, topic: str, settings: ReadSettings) -> Origin | str:
        """Return where a topic belongs, or why it is left out."""
        from paho.mqtt.client import topic_matches_sub

        fitting = (i for i, wanted in enumerate(self.filters) if topic_matches_sub(wanted, topic))
        if (index := next(fitting, None)) is None:
            return "not in topics"
        if matches(topic, settings.ignore):
            return "ignored"
        levels = topic.split("/")
        keys = [at for at, level in enumerate(self._levels[index]) if _is_key(level)]
        key = "/".join(levels[at] for at in keys) or None
        rest = [level for at, level in enumerate(levels) if at not in keys]
        name = "/".join(rest[self._head :] or rest[-1:]) or "value"
        prefix = "/".join(rest[self._head : len(rest) - self._tail])
        if _names_whole(topic, settings):
            name, prefix = topic, prefix and topic
        return Origin(key, name, prefix and f"{prefix}.")


def _names_whole(topic: str, settings: ReadSettings) -> bool:
    """Say whether the settings speak of the whole topic, rather than of its short name."""
    if "/" in (settings.pattern or "") and compile_pattern(settings.pattern or "").fullmatch(topic):
        return True
    return topic in settings.rename


def _levels(template: str) -> list[str]:
    levels = ["+" if level == "{channel}" else level for level in template.split("/")]
    for at, level in enumerate(levels, 1):
        whole = level == "+" or (level == "#" and at == len(levels)) or _is_key(level)
        if not template or not template.isprintable() or (set(level) & set("+#{}") and not whole):
            raise InputError(
                f"in topics, {template!r} is not a filter: + and {{name}} each stand for one "
                "whole level, and # for all the last ones"
            )
    return levels


def _is_key(level: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(level))


def _shared(filters: list[list[str]]) -> int:
    """Count the leading levels that are the same in every topic."""
    columns = map(set, zip(*filters, strict=False))
    return len(list(takewhile(lambda seen: len(seen) == 1 and not seen & {"+", "#"}, columns)))
