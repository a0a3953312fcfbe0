"""What a runner hands on when its snapshot is of no use: after an upgrade or a new setting."""

import msgspec

from monitor.stream.block import Block
from monitor.stream.quiet import Quiet
from monitor.stream.upkeep import Relearning


class Progress(msgspec.Struct, frozen=True):
    """This is stored for every later version to read. Fields may be added, with defaults."""

    # All the rows so far, and the number of the next one to be scored.
    rows: int = 0
    row: int = 0
    # The latest version of the reference, and whether that is in force.
    version: int = 0
    learned: bool = False
    # A half-learned reference or rows that wait for a fit, and the step of their grid.
    unscored: Block | None = None
    step: int | None = None
    # The `interval` setting, and a digest of the reference file if there was one.
    interval: str | None = None
    origin: str = ""
    # The same of the file's bytes, however they are read.
    file: str = ""
    # The `rename` setting that the unscored rows were named under.
    rename: dict[str, str] = {}
    quiet: Quiet = msgspec.field(default_factory=Quiet)
    relearning: Relearning | None = None
    # An accepted incident, which ends when the fit does.
    incident: str = ""
    # When the present reference took over, as `relearn_every` counts.
    since: tuple[int | str, int] | None = None
