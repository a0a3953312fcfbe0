"""Files that hold many machines, told apart by a column or by their channels' names."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from monitor.cli.plan import Plan
from monitor.feeds.batches import select
from monitor.feeds.payloads.tables import read_file
from monitor.feeds.table import Summary, Table, open_table
from monitor.service.references import References
from monitor.stream.rows import Readings, Rows


def load_references(plan: Plan, path: str) -> tuple[References, Summary]:
    batches, summary = read_file(path, plan.read_reference, plan.split or plan.source_split)
    by_key = {(batch.key or "").casefold(): batch.data for batch in batches}
    return References(by_key), summary


def split_column(plan: Plan) -> str | None:
    """Return the column that names the machine. A file need not have that of its live source."""
    if plan.split or plan.past or not plan.source_split:
        return plan.split
    if not Path(plan.file).is_file():
        return plan.source_split  # A pipe cannot be looked into first.
    with open_data(plan, plan.source_split, keep=False) as table:
        next(iter(table), None)
    return plan.source_split if plan.source_split in table.summary.left_out else None


def open_data(plan: Plan, column: str | None, keep: bool = True) -> AbstractContextManager[Table]:
    columns = [column] if column else []
    settings = msgspec.structs.replace(plan.read, ignore=(*plan.read.ignore, *columns))
    return open_table(plan.file, settings, columns if keep else [])


def by_machine(batch: Any, column: str | None) -> Iterator[tuple[str, Rows | Readings]]:
    """Divide a batch of a table, or of a source's past, which is divided already."""
    if column is None:
        yield batch.stream, batch.data
        return
    keys = batch.extra[column]
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(keys[order][1:] != keys[order][:-1]) + 1):
        yield str(keys[rows[0]] or "(no name)"), select(batch.data, rows)
