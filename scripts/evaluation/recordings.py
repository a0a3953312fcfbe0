"""Four public, labelled data sets, each split as its authors split it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Recording:
    """Rows to learn from, rows to judge, and which of the latter are labelled faulty."""

    reference: np.ndarray
    feed: np.ndarray
    labels: np.ndarray
    # For incidents whose channels are known: their rows, and those channels' columns.
    culprits: tuple[tuple[range, set[int]], ...] = ()


def _csv(path: Path, **options: object) -> pl.DataFrame:
    return pl.read_csv(path, infer_schema_length=None, **options)


def _files(folder: Path, pattern: str) -> list[Path]:
    if not (paths := sorted(folder.glob(pattern))):
        raise FileNotFoundError(f"{folder / pattern} not found")
    return paths


def skab(folder: Path) -> Iterator[Recording]:
    """Experiments on a pump rig, each learned from its own first 400 rows."""
    for group in "other", "valve1", "valve2":
        for path in _files(folder / group, "*.csv"):
            table = _csv(path, separator=";")
            values = table.drop("datetime", "anomaly", "changepoint").to_numpy()
            yield Recording(values[:400], values[400:], table["anomaly"].to_numpy()[400:] == 1)


def tep(folder: Path) -> Iterator[Recording]:
    """Tennessee Eastman: one healthy run, and 21 whose fault begins after 160 rows."""
    reference = np.loadtxt(folder / "d00.dat.gz").transpose()  # Only this file is channel by row.
    for path in _files(folder, "d??_te.dat.gz"):
        feed = np.loadtxt(path)
        labels = np.zeros(len(feed), dtype=bool)
        labels[160:] = not path.name.startswith("d00")
        yield Recording(reference, feed, labels)


def smd(folder: Path) -> Iterator[Recording]:
    """The Server Machine Dataset, whose notes on culprits count channels from 1."""
    for path in _files(folder / "train", "*.txt.gz"):
        reference, feed, labels = (
            _csv(folder / part / path.name, has_header=False).to_numpy()
            for part in ("train", "test", "test_label")
        )
        notes = (folder / "interpretation_label" / path.stem).read_text()
        culprits = tuple(
            (range(int(first), int(end)), {int(number) - 1 for number in numbers.split(",")})
            for first, end, numbers in re.findall(r"(\d+)-(\d+):([\d,]*\d)", notes)
        )
        yield Recording(reference, feed, labels.ravel() == 1, culprits)


def batadal(folder: Path) -> Iterator[Recording]:
    """A water network: a healthy year, rounded to two decimals like the test set that follows."""
    year = _csv(folder / "BATADAL_dataset03.csv.gz")
    test = _csv(folder / "BATADAL_test_dataset.csv.gz")
    times = (test.drop_in_place("DATETIME") + ":00").str.to_datetime("%d/%m/%y %H:%M")
    events = _csv(folder / "events.csv", try_parse_dates=True).select("start", "end_inclusive")
    labels = np.any([times.is_between(*event).to_numpy() for event in events.iter_rows()], axis=0)
    yield Recording(year.select(test.columns).to_numpy().round(2), test.to_numpy(), labels)
