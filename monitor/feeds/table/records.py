"""Turns JSON records into cells. Nested keys are joined with dots."""

import json
from collections.abc import Iterable
from typing import Any

import polars as pl

from monitor.errors import InputError
from monitor.feeds.names import tidy
from monitor.feeds.table.header import LINE, MAX_COLUMNS
from monitor.feeds.table.summary import Summary

MAX_DEPTH = 16


def json_lines(text: bytes, first_line: int, summary: Summary) -> pl.DataFrame:
    records = []
    for number, line in enumerate(text.decode().split("\n"), first_line):
        if line.strip() and not line.startswith(("#", "//")):
            try:
                records.append((number, json.loads(line)))
            except (ValueError, RecursionError):
                summary.reject(number, "not valid JSON")
    return _frame(records, summary)


def json_array(text: bytes, summary: Summary) -> pl.DataFrame:
    try:
        return _frame(enumerate(json.loads(text), 1), summary)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from None


def _frame(records: Iterable[tuple[int, Any]], summary: Summary) -> pl.DataFrame:
    lines, rows = [], []
    for number, record in records:
        if isinstance(record, dict):
            lines.append(number)
            rows.append(_flat(record, MAX_DEPTH))
        else:
            summary.reject(number, "not a JSON object")
    keys = dict.fromkeys(key for shape in dict.fromkeys(map(tuple, rows)) for key in shape)
    if len(keys) > MAX_COLUMNS:
        raise InputError(f"has {len(keys):,} different keys; the limit is {MAX_COLUMNS:,}")
    columns = {LINE: pl.Series(lines, dtype=pl.Int64)}
    for key in keys:
        column, name = _column([row.get(key) for row in rows]), tidy(key)
        if name in columns:
            column = columns[name].cast(pl.String).fill_null(column.cast(pl.String))
        columns[name] = column
    return pl.DataFrame(columns)


def _flat(record: dict[str, Any], depth: int) -> dict[str, Any]:
    if {dict, list}.isdisjoint(map(type, record.values())):
        return record
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict) and depth:
            flat |= {f"{key}.{inner}": cell for inner, cell in _flat(value, depth - 1).items()}
        else:
            flat[key] = "(nested)" if isinstance(value, dict | list) else value
    return flat


def _column(cells: list[Any]) -> pl.Series:
    types = set(map(type, cells)) - {type(None)}
    if types and types <= {int, float}:
        return pl.Series(cells, dtype=pl.Float64 if float in types else pl.Int64, strict=False)
    # JSON can spell half of a surrogate pair, which is no text.
    texts = [None if cell is None else str(cell).encode(errors="replace") for cell in cells]
    return pl.Series(texts, dtype=pl.Binary).cast(pl.String)
