"""`scan`, from a file to a file of scores."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.feeds import REFERENCE, engine_seconds, table
from benchmarks.measure import Row, Usage, child, cpu, within
from tests.servers import COMMAND

FORMATS = {
    "CSV": (pl.DataFrame.write_csv, partial(pl.read_csv, schema_overrides={"time": pl.Datetime})),
    "Parquet": (pl.DataFrame.write_parquet, pl.read_parquet),
}
ROWS, LONG_ROWS = 500_000, 3_000_000


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        path = Path(folder, "plant")
        for channels in (8, 32):
            data = table(REFERENCE + ROWS, channels)
            engine = engine_seconds(data, 20_000)
            for name, (write, read) in FORMATS.items():
                start = _scan(path, write, data.head(REFERENCE + 100)).seconds
                ours = _scan(path, write, data).seconds - start
                floor = cpu(partial(read, path)) + engine
                shape = f"`scan`, {name}, {ROWS:,} × {channels}, less start-up"
                yield within(shape, ours, "Polars plus engine", floor, 1.5)
        data = table(LONG_ROWS, 32)
        for name, (write, _) in FORMATS.items():
            # One cheap detector, since it is the reading that might grow.
            half, whole = (
                _scan(path, write, data.head(length), "--detector", "pca").megabytes
                for length in (LONG_ROWS // 2, LONG_ROWS)
            )
            shape = f"`scan`, {name}, {LONG_ROWS:,} × 32, memory"
            memory = f"{whole:.0f} MB", f"{half:.0f} MB for half the file"
            yield Row(shape, *memory, "within 10%", whole < 1.1 * half)


def _scan(path: Path, write: Callable, data: pl.DataFrame, *flags: str) -> Usage:
    write(data, path)
    scores = "--scores", path.with_name("scores.csv")
    return child([*COMMAND, "scan", path, "--reference-rows", REFERENCE, *scores, *flags])
