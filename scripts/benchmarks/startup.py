"""How long the command takes to start."""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.feeds import REFERENCE, table
from benchmarks.measure import ROOT, Row, child, duration, within
from tests.servers import COMMAND

CONFIG = "streams: {{pump: {{source: {{type: http}}, reference: {{{}}}}}}}"


def rows() -> Iterator[Row]:
    floor = _least([sys.executable, "-c", "import numpy"])
    yield within("`--help`", _least([*COMMAND, "--help"]), "`import numpy`", floor, 3)
    with TemporaryDirectory() as folder:
        config, data = Path(folder, "plant.yaml"), Path(folder, "pump.csv")
        table(2 * REFERENCE, 8).write_csv(data)
        for path, reference in (("", "rows: 1000"), (", reading a reference", "file: pump.csv")):
            config.write_text(CONFIG.format(reference))
            ours = _least([*COMMAND, "check", config])
            yield within(f"`check`{path}", ours, "`import numpy`", floor, 3)
        libraries = _least([sys.executable, "-c", "import numpy, polars"])
        against = f"{libraries / floor:.2f}× the time of `import numpy`"
        yield Row("`import numpy, polars`, which reading needs", duration(libraries), against)
        scan = [*COMMAND, "scan", data, "--reference-rows", REFERENCE]
        cold = child(["env", f"NUMBA_CACHE_DIR={folder}", *scan]).seconds
        yield Row("`scan` of a small file, first run after installing", duration(cold))
        child(scan)
        before, seconds = _compiled(), child(scan).seconds
        count = len(_compiled() - before)
        measured = f"{seconds:.2f} s, {count} functions compiled"
        yield Row("`scan` of a small file, second run", measured, "", "no compiling", not count)


def _least(argv: list[object]) -> float:
    return min(child(argv).seconds for _ in range(5))


def _compiled() -> set[tuple[Path, int]]:
    return {(path, path.stat().st_mtime_ns) for path in (ROOT / "monitor").rglob("*.nbc")}
