"""Files that hold many machines, told apart by a column or by their channels' names."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from monitor.cli.plan import Plan
from monitor.feeds.payloads.tables import groups, has_column, open_split, read_file
from monitor.feeds.table import Summary, Table
from monitor.service.references import References
from monitor.stream.rows import Readings, Rows, select


def load_references(plan: Plan, path: str) -> tuple[References, Summary]:
    batches, summary = read_file(path, plan.read_reference, plan.split or plan.source_split)
    by_key = {(batch.key or "").casefold(): batch.data for batch in batches}
    return References(by_key), summary


def split_column(plan: Plan) -> str | None:
    """Return the column that names the machine. A file need not have that of its live source."""
    if plan.split or plan.past or not plan.source_split:
        return plan.split
    # A pipe cannot be looked into first.
    found = not Path(plan.file).is_file() or has_column(plan.file, plan.read, plan.source_split)
    return plan.source_split if found else None


def open_data(plan: Plan, column: str | None) -> AbstractContextManager[Table]:
    return open_split(plan.file, plan.read, column, plan.labels)


def by_machine(
    batch: Any, column: str | None, labels: str | None
) -> Iterator[tuple[str, Rows | Readings, np.ndarray | None]]:
    """Divide a batch of a table, or of a source's past, which is divided already."""
    marks = batch.extra[labels] if labels else None
    if column is None:
        yield batch.stream, batch.data, marks
        return
    for key, rows in groups(batch.extra[column]):
        yield key or "(no name)", select(batch.data, rows), None if marks is None else marks[rows]
