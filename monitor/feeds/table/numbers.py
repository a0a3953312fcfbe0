"""Columns of cells to numbers. Polars reads the plain ones, and `parse_value` the rest."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from monitor.errors import InputError
from monitor.feeds.names import Names
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table.header import kind
from monitor.feeds.values import parse_value, quantity, settle_unit, unit_factor
from monitor.stream.blank import BLANK

_OTHER = {".": ",", ",": "."}
# One mark and three digits, as in 1.234, could be a fraction or thousands.
_EITHER_WAY = r"^\W?[1-9]\d{0,2}[.,]\d{3}(\D|$)"


def missing_codes(settings: ReadSettings) -> list[float]:
    """Return those of the `missing` setting that are numbers."""
    codes = pl.Series(list(map(str, settings.missing)), dtype=pl.String)
    return codes.cast(pl.Float64, strict=False).drop_nulls().to_list()


def blank_missing(values: np.ndarray, codes: list[float]) -> None:
    """Turn infinities and these codes into NaN."""
    values[np.isinf(values)] = np.nan
    for code in codes:
        values[values == code] = np.nan


def distinct(column: pl.Series, limit: int = 100) -> list[str]:
    """Return different cells from all over a column, as text."""
    spread = column.drop_nulls()
    spread = spread.gather_every(max(1, len(spread) // 5000)).unique(maintain_order=True)
    cells = spread.gather_every(max(1, len(spread) // limit)).cast(pl.String)
    return [cell.strip() for cell in cells if cell.strip()]


def is_numeric(column: pl.Series, settings: ReadSettings) -> bool:
    """A channel has more different numbers than words, or mostly numbers, or nothing at all."""
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    if 2 * column.cast(pl.Float64, strict=False).count() > column.count():
        return True
    kinds = Counter(kind(cell) for cell in distinct(column) if cell not in settings.missing)
    return kinds["number"] >= kinds["text"] + kinds["time"]


def find_decimal(columns: list[pl.Series], separator: str | None) -> str | None:
    """Tell the decimal mark from the cells that can be read in only one way, if any has a mark."""
    votes: Counter[str] = Counter()
    doubtful: dict[str, tuple[str, str]] = {}
    for column in columns:
        cells = distinct(column, 30) if column.dtype == pl.String else []
        has_hundreds = any(re.fullmatch(r"\d{3}", cell) for cell in cells)
        for cell in cells:
            marks = [mark for mark in ".," if quantity(cell, mark)]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks and "," in cell:
                doubtful[","] = column.name, cell
            elif separator != "," and re.match(_EITHER_WAY, cell) and has_hundreds:
                doubtful["."] = column.name, cell
    if votes:
        return votes.most_common(1)[0][0]
    if separator == ";" and set(doubtful) == {","}:
        return ","
    for name, cell in doubtful.values():
        raise InputError(
            f"{cell!r} in column {name!r} could be a fraction or thousands; set decimal to . or ,"
        )
    return None


@dataclass
class Numbers:
    """Reads the value columns of one table, and keeps each channel in one unit."""

    settings: ReadSettings
    separator: str | None
    decimal: str | None
    units: dict[str, str]

    def parse(self, columns: list[pl.Series], names: pl.Series | None) -> list[pl.Series]:
        """Return floats, with NaN for a missing reading and null for other text."""
        self.decimal = self.decimal or find_decimal(columns, self.separator)
        return [self._parse(column, names) for column in columns]

    def _parse(self, column: pl.Series, names: pl.Series | None) -> pl.Series:
        if column.dtype != pl.String:
            values = column.cast(pl.Float64, strict=False)
            return values.fill_null(BLANK) if values.has_nulls() else values
        decimal, plain = self.decimal or ".", column
        if decimal == "," and not self.settings.decimal:
            decimal = self._own_decimal(column)
        if decimal == ",":
            plain = column.str.replace_many([".", ","], ["?", "."])
        values = plain.cast(pl.Float64, strict=False).scatter(column.is_null().arg_true(), BLANK)
        if not values.has_nulls():
            return values
        at = values.is_null().arg_true()
        owners = [column.name] * len(at) if names is None else names.gather(at).to_list()
        cells = list(zip(owners, column.gather(at).to_list(), strict=True))
        different = dict.fromkeys(cells)
        self._choose_units(list(different), decimal)
        known = {cell: self._one(*cell, decimal) for cell in different}
        return values.scatter(at, pl.Series([known[cell] for cell in cells], dtype=pl.Float64))

    def _own_decimal(self, column: pl.Series) -> str:
        """A column with plain fractions keeps its points, whatever the other columns do."""
        points = column.str.contains(r"^-?\d*\.\d+$") & ~column.str.contains(_EITHER_WAY)
        return "." if points.sum() > column.str.contains(",").sum() else ","

    def _one(self, name: str, cell: str, decimal: str) -> float | None:
        unit = self.units.get(name, "")
        value = parse_value(cell, self.settings, decimal, unit)
        return parse_value(cell, self.settings, _OTHER[decimal], unit) if value is None else value

    def _choose_units(self, cells: list[tuple[str, str]], decimal: str) -> None:
        found: dict[str, Counter[str]] = {}
        for name, cell in cells:
            if name not in self.units and (parts := quantity(cell, decimal)) and parts[1]:
                found.setdefault(name, Counter())[parts[1]] += 1
        for name, units in found.items():
            usual = units.most_common(1)[0][0]
            alike = [unit for unit in units if unit_factor(unit, usual)]
            if others := [unit for unit in units if unit not in alike and units[unit] > 1]:
                raise InputError(
                    f"{name!r} mixes the units {usual} and {others[0]}; "
                    "export plain numbers, or ignore it"
                )
            own, shared = min(alike, key=len), self.settings.units
            place = Names(self.settings).place(name)
            unit = settle_unit(shared, *place, own) if place and shared is not None else own
            if unit_factor(own, unit) is None and units.total() > 1:
                raise InputError(
                    f"{name!r} is in {own} here, but in {unit} in the reference or earlier data; "
                    "export it in the same unit, or ignore it"
                )
            self.units[name] = unit
