"""Turns JSON records into cells. Nested keys are joined with dots."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from monitor.errors import InputError
from monitor.feeds.table.header import LINE, MAX_COLUMNS, column_name
from monitor.feeds.table.summary import Summary

MAX_DEPTH = 16


def json_lines(texts: Iterable[bytes], summary: Summary) -> Iterator[pl.DataFrame]:
    """Polars reads the blocks that have the keys of the one before, and Python the others."""
    line, schema = 1, pl.Schema()
    for text in texts:
        count = text.count(b"\n")
        if (frame := _regular(text, count, schema)) is None:
            frame = _one_by_one(text, line, summary)
            # Whole numbers are asked for as text, which keeps every digit and any later fraction.
            kinds = frame.drop(LINE).schema.items()
            schema = pl.Schema({key: t if t.is_float() else pl.String for key, t in kinds})
        else:
            frame = frame.with_columns(pl.int_range(line, line + count).alias(LINE))
        yield frame
        line += count


def _regular(text: bytes, lines: int, schema: pl.Schema) -> pl.DataFrame | None:
    if not schema or b"[" in text or text.count(b"{") != lines or b'" :' in text:
        return None
    try:
        frame = pl.read_ndjson(text, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    # Polars passes over keys that it was not asked for, so every key must be accounted for.
    found = sum(column.count() for column in frame)
    keys = text.count(b'":')
    if keys != found:
        found += len(re.findall(rb'": ?null', text))
    return frame if len(frame) == lines and keys == found else None


def _one_by_one(text: bytes, first_line: int, summary: Summary) -> pl.DataFrame:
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
        if isinstance(record, dict) and record:
            lines.append(number)
            rows.append(_flat(record, MAX_DEPTH))
        else:
            summary.reject(number, "not a JSON object with fields")
    keys = dict.fromkeys(key for shape in dict.fromkeys(map(tuple, rows)) for key in shape)
    if len(keys) > MAX_COLUMNS:
        raise InputError(f"has {len(keys):,} different keys; the limit is {MAX_COLUMNS:,}")
    columns = {LINE: pl.Series(lines, dtype=pl.Int64)}
    for key in keys:
        column, name = _column([row.get(key) for row in rows]), column_name(key)
        if name in columns:
            column = columns[name].cast(pl.String).fill_null(column.cast(pl.String))
        columns[name] = column
    return pl.DataFrame(columns)


def _flat(record: dict[str, Any], depth: int) -> dict[str, Any]:
    if {dict, list}.isdisjoint(map(type, record.values())):
        return record
    flat: dict[str, Any] = {}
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
