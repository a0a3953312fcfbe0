"""The files that a scan writes: `--scores`, `--alerts` and `--report`."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, Self

import msgspec
import numpy as np
import polars as pl

from monitor.errors import InputError
from monitor.stream.outputs import Alert, Verdicts


class Results:
    """Each file is opened at its first line, so that bad input spoils no earlier result."""

    def __init__(
        self,
        scores: Path | None,
        alerts: Path | None,
        report: Path | None,
        inputs: Iterable[str | Path | None],
    ) -> None:
        self._scores, self._alerts, self.report = scores, alerts, report
        self._files: dict[Path, BinaryIO] = {}
        self._stack = ExitStack()
        taken = {Path(path).resolve() for path in inputs if path}
        for path in filter(None, (scores, alerts, report)):
            if path.resolve() in taken:
                raise InputError(f"cannot write {path}: this scan already uses that file")
            if not path.parent.is_dir():
                raise InputError(f"cannot write {path}: there is no folder {path.parent}")
            taken.add(path.resolve())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._stack:
            if self._alerts and not error:
                self._open(self._alerts)  # No alerts is a result too.

    def write_scores(self, stream: str, verdicts: Verdicts) -> None:
        """Append verdicts. `stream` is empty unless the file is split."""
        if self._scores is None:
            return
        rows = verdicts.first_row + np.arange(len(verdicts.score))
        subspace = np.full(len(rows), np.nan)
        subspace[verdicts.window_rows - verdicts.first_row] = verdicts.subspace
        columns = {"row": rows, "score": verdicts.score, "alarm": verdicts.alarm.astype(np.int8)}
        frame = pl.DataFrame(columns | {"subspace": subspace}, nan_to_null=True)
        if verdicts.times is not None:
            frame.insert_column(0, pl.Series("time", verdicts.times).cast(pl.Datetime("ns")))
        if stream:
            # A spreadsheet would take such a name for a formula.
            text = f"'{stream}" if stream.lstrip().startswith(tuple("=+-@")) else stream
            frame = frame.select(pl.lit(text).alias("stream"), pl.all())
        first = self._scores not in self._files
        frame.write_csv(
            self._open(self._scores), include_header=first, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ"
        )

    def write_alert(self, alert: Alert) -> None:
        if self._alerts:
            self._open(self._alerts).write(msgspec.json.encode(alert.to_json()) + b"\n")

    def write_report(self, html: str) -> None:
        if self.report:
            self._open(self.report).write(html.encode())

    def _open(self, path: Path) -> BinaryIO:
        if path not in self._files:
            try:
                self._files[path] = self._stack.enter_context(path.open("wb"))
            except OSError as error:
                raise InputError(f"cannot write {path}: {error.strerror}") from None
        return self._files[path]
