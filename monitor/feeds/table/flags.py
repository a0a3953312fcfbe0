"""Finds the columns that are quality flags, and the readings that each vouches for."""

import re
from dataclasses import dataclass

import msgspec
import numpy as np
import polars as pl

from monitor.errors import InputError
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table.numbers import distinct
from monitor.feeds.values import FLAG_NAME, is_flag_word, is_good, word

_VALUE_SUFFIX = re.compile(r"[\W_]+(value|val|v|pv)\)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Flag:
    """`columns` is empty for a flag that covers its whole row."""

    name: str
    columns: tuple[str, ...]
    settings: ReadSettings

    def bad(self, cells: pl.DataFrame) -> np.ndarray:
        flags = cells[self.name].cast(pl.String)
        codes = [code for code in flags.unique() if not is_good(code, self.settings)]
        return flags.is_in(codes).fill_null(False).to_numpy()


def find_flags(sample: pl.DataFrame, settings: ReadSettings, long: bool) -> list[Flag]:
    bases = {_VALUE_SUFFIX.sub("", name): name for name in sample.columns}
    named = {name: match for name in sample.columns if (match := FLAG_NAME.fullmatch(name))}
    repeated = sum(not match["base"] for match in named.values()) > 1 and not long
    flags = []
    for name, match in named.items():
        owner = bases.get(match["base"])
        if repeated and not match["base"]:
            owner = sample.columns[sample.columns.index(name) - 1]
        if match["base"] and not owner and not match["sure"]:
            continue
        attached = bool(match["sure"] and (owner or long))
        if rule := _rule(sample[name], settings, attached, bool(match["sure"])):
            flags.append(Flag(name, (owner,) if owner else (), rule))
    return flags


def _rule(
    column: pl.Series, settings: ReadSettings, attached: bool, sure: bool
) -> ReadSettings | None:
    """Return the settings that judge a flag, or None for a measurement such as air quality."""
    codes = set(map(word, distinct(column)))
    few = len(codes) <= 8 and not any("." in code for code in codes)
    if settings.good and few and (attached or any(is_good(code, settings) for code in codes)):
        return settings
    if any(is_flag_word(code) and (sure or "good" in code) for code in codes):
        return settings
    if sure and few and codes & {"192", "216", "true", "false", "ok"}:
        return settings
    if attached and codes in ({"0"}, {"1"}):
        return msgspec.structs.replace(settings, good=tuple(codes))
    if attached and few and (codes & {"0", "1"} or any(code.isalpha() for code in codes)):
        raise InputError(
            f"quality column {column.name!r} holds {', '.join(sorted(codes))}; "
            "set good to the codes of a good reading"
        )
    return None
