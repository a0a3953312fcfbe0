"""A runner between checkpoints. Only plain values go in and out, so it can run anywhere."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from monitor.engine.archive import Normal, Saved
from monitor.engine.packing import pack, unpack
from monitor.engine.version import VERSION
from monitor.feeds.names import matches
from monitor.feeds.reading import ReadSettings
from monitor.feeds.values import unit_factor
from monitor.service.history import Reading, Recent
from monitor.service.journal import Checkpoint
from monitor.stream import runner
from monitor.stream.block import Block
from monitor.stream.durations import parse_duration
from monitor.stream.log import Command, Entry, FitFailed, Reference, Swap
from monitor.stream.outputs import Alert, Outputs, StreamStatus, Verdicts, merged
from monitor.stream.progress import Progress
from monitor.stream.runner import Runner
from monitor.stream.settings import StreamSettings
from monitor.stream.upkeep import accepted, regridded, with_rows
from monitor.web import recorder
from monitor.web.recorder import Recorder

_SOURCES = [*sorted(Path(runner.__file__).parent.glob("*.py")), Path(recorder.__file__)]
# A snapshot depends on the runner's code as well as on the engine's.
CODE = VERSION + sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:16]
# Keeping a few rows costs as much as keeping hundreds, so verdicts are gathered up to so many rows.
_GATHERED_ROWS = 32
_UNLOGGED = Swap | FitFailed | Command


@dataclass(frozen=True, slots=True)
class Recipe:
    """What the configuration says of one stream. `origin` identifies the reference it asks for."""

    name: str
    settings: StreamSettings
    read: ReadSettings
    given: Reference | Saved | None = None
    origin: str = ""
    file: str = ""

    @property
    def tag(self) -> str:
        """All that a snapshot depends on."""
        wanted, read = self.settings.reference, self.read
        settings = msgspec.structs.asdict(self.settings)
        settings |= {"stale_after": None, "reference": (wanted.rows, wanted.duration, self.origin)}
        parts = self.name, settings, read.ignore, read.channels, read.rename
        return f"{CODE}/{sha256(pack(parts)).hexdigest()[:16]}"


class Step(msgspec.Struct, frozen=True):
    outputs: Outputs
    status: StreamStatus
    checkpoint: Checkpoint | None
    # What the page plots of an incident, by its alert's id.
    scenes: dict[str, bytes]


class Scorer:
    """An alert, a reference or a model always comes with a checkpoint, so no replay repeats it."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._runner = recipe, Runner(recipe.name, recipe.settings)
        self._recorder, self._recent = Recorder(), Recent()
        # The latest verdicts, which those two have yet to see.
        self._gathered: list[Verdicts] = []

    def start(self, checkpoint: Checkpoint, firing: list[Alert]) -> Step:
        recipe = self._recipe
        if checkpoint.cache:
            snapshot, self._recorder = unpack(checkpoint.cache, tuple[Any, Recorder])
            self._runner = Runner.restore(recipe.name, recipe.settings, snapshot)
            return self._report(Outputs(fit=self._runner.fit_request), save=False)
        progress = unpack(checkpoint.progress, Progress)
        reference, news, rows = self._choose(progress, checkpoint.reference)
        unscored = progress.unscored if progress.interval == recipe.settings.interval else None
        read = recipe.read.since(progress.rename)
        progress = replace(progress, unscored=unscored and narrowed(unscored, read))
        out = self._runner.resume(progress, firing, reference, news is None, rows)
        if progress.rows or progress.version:
            news = news or "refitting from the stored reference"
            out.notices.insert(0, f"{self._cause(checkpoint.tag)}: {news}")
        return self._report(out, save=True)

    def step(self, entries: list[Entry], save: bool) -> Step:
        if unlogged := any(isinstance(entry, _UNLOGGED) for entry in entries):
            self._keep(Outputs())  # The model may be about to change.
        return self._report(self._runner.step(entries), save or unlogged)

    def history(self) -> dict[str, Any] | None:
        """Return what the page plots."""
        self._keep(Outputs())
        return self._recorder.history()

    def _keep(self, out: Outputs) -> dict[str, bytes]:
        """Pass on the gathered verdicts and then `out`. Return the scenes that this makes."""
        gathered, self._gathered = merged(self._gathered), []
        self._recorder.add(Outputs(gathered), self._runner.model)
        self._recent.add(gathered + out.verdicts)
        return self._recorder.add(out, self._runner.model)

    def _report(self, out: Outputs, save: bool) -> Step:
        recipe, checkpoint, scenes = self._recipe, None, {}
        save = bool(save or out.alerts or out.reference)
        if save or out.fit or self._recorder.filming or not self._gather(out.verdicts):
            scenes = self._keep(out)
        if save:
            path = recipe.settings.reference.path
            units, rename = dict(recipe.read.units or {}), recipe.read.rename
            progress = self._runner.progress()
            progress = replace(progress, origin=recipe.origin, file=recipe.file, rename=rename)
            checkpoint = Checkpoint(
                pack(progress),
                recipe.tag,
                pack((self._runner.snapshot(), self._recorder)),
                pack(replace(out.reference, units=units, rename=rename)) if out.reference else None,
                progress.version,
                out.why or (f"read from {path}" if path else "learned"),
                self._recent.take(Reading(units, rename, recipe.settings.interval)),
            )
        return Step(out, self._runner.status(), checkpoint, scenes)

    def _gather(self, verdicts: list[Verdicts]) -> bool:
        """Put verdicts by for later, if they are still few."""
        if verdicts:
            first, last = (self._gathered or verdicts)[0], verdicts[-1]
            if last.first_row + len(last.score) - first.first_row > _GATHERED_ROWS:
                return False
            self._gathered += verdicts
        return True

    def _choose(
        self, progress: Progress, stored: bytes | None
    ) -> tuple[Reference | Saved | None, str | None, Block | None]:
        """Return the reference to go on with and, if it is new, what happens and the rows kept."""
        recipe, given = self._recipe, self._recipe.given
        same_grid = progress.interval == recipe.settings.interval
        news = f"fitting {recipe.settings.reference.path}" if given else "learning anew"
        if not (stored and progress.learned):
            return given, news if given or not same_grid else "learning goes on", None
        old = unpack(stored, Normal)
        normal, unchanged = adapted(old, recipe), progress.origin == recipe.origin
        if given and unchanged and old.interval == recipe.settings.interval and not old.relearned:
            return Saved(old), None, None
        # A file that is merely read in another way must not undo a relearning.
        unchanged |= bool(recipe.file) and progress.file == recipe.file
        if normal and unchanged and (old.relearned or not given):
            return Saved(normal), None, None
        rows = accepted(normal) if normal else None
        parts = given.batches if isinstance(given, Reference) else [given] if given else []
        if rows and any(set(rows.channels) & set(part.channels) for part in parts):
            news += f", with the {len(rows):,} rows that were accepted"
        elif rows := accepted(old):
            news, rows = f"{news}, without the {len(rows):,} rows that were accepted", None
        return given, f"{news}; version {progress.version} is kept for a rollback", rows

    def _cause(self, tag: str) -> str:
        if not tag or tag == self._recipe.tag:
            return "there is no usable checkpoint"
        return "its settings have changed" if tag.startswith(CODE) else "this is another version"


def adapted(normal: Normal, recipe: Recipe) -> Normal | None:
    """Bring a stored reference to the present units, names and interval, if that can be done."""
    read, units = recipe.read.since(normal.rename), recipe.read.units or {}
    now = (units.get(read.rename.get(name, name), "") for name in normal.channels)
    pairs = zip((normal.units.get(name, "") for name in normal.channels), now, strict=True)
    normal = replace(normal, values=normal.values * [unit_factor(*pair) or 1 for pair in pairs])
    rows = narrowed(Block.of(normal), read)
    normal = replace(normal, channels=rows.channels, values=rows.values, held=rows.held)
    return regridded(normal, recipe.settings)


def converted(rows: Block, reading: Reading | None, recipe: Recipe) -> Block | None:
    """Do the same for rows that were scored earlier."""
    if reading is None:
        return narrowed(rows, recipe.read)
    step = parse_duration(reading.interval) if reading.interval else None
    earlier = Normal(rows.channels, rows.values, step=step, **msgspec.structs.asdict(reading))
    normal = adapted(with_rows(earlier, rows), recipe)
    return Block.of(normal) if normal else None


def narrowed(rows: Block, read: ReadSettings) -> Block:
    """Apply to stored rows the settings that have renamed or left out a channel since."""
    names = (read.rename.get(name, name) for name in rows.channels)
    pairs = zip(rows.channels, names, strict=True)
    renamed = tuple(old if new in rows.channels else new for old, new in pairs)
    # Otherwise `channels` may spell a name as the feed does, which is not stored.
    wanted = () if read.rename or read.pattern else read.channels
    kept = (n for n in renamed if not matches(n, read.ignore) and matches(n, wanted or ["*"]))
    return replace(rows, channels=renamed).onto(tuple(kept))
