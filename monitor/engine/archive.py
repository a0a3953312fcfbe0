"""Model files: a reference and its settings, with the fitted arrays as a cache."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from monitor.engine.packing import pack, unpack
from monitor.engine.version import VERSION
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.engine.monitor import Monitor

_MAGIC, _FORMAT = b"omega-monitor model ", b"1\n"


class Normal(msgspec.Struct, frozen=True):
    """A reference, as model files and the daemon store it. Fields may be added, with defaults."""

    channels: tuple[str, ...]
    values: np.ndarray
    times: np.ndarray | None = None
    held: np.ndarray | None = None
    breaks: np.ndarray | None = None
    # The step of the grid that the rows are on, and the `interval` setting they were made under.
    step: int | None = None
    interval: str | None = None
    by_arrival: bool = False
    # The arguments of `Monitor`, if it was saved with them.
    settings: dict[str, Any] | None = None
    # The rows that the user has declared normal.
    vouched: np.ndarray | None = None
    # The unit of each channel whose cells named one, and whether the rows replaced earlier ones.
    units: dict[str, str] = {}
    relearned: bool = False
    # The `rename` setting that the channels were named under.
    rename: dict[str, str] = {}


class Saved(msgspec.Struct, frozen=True):
    """A reference and, if this engine can use it, the state of a monitor after so many rows."""

    normal: Normal
    state: dict[str, np.ndarray] | None = None
    rows: int = 0
    engine: str = VERSION

    @property
    def channels(self) -> tuple[str, ...]:
        return self.normal.channels


def write(saved: Saved, path: str | os.PathLike[str]) -> None:
    """Replace the file in one step, so that a failure leaves the old one."""
    draft = Path(f"{os.fspath(path)}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            file.write(_MAGIC + _FORMAT + pack(saved))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def read(path: str | os.PathLike[str]) -> Saved:
    try:
        with Path(path).open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise InputError(f"{path} is not a model file; `omega-monitor fit` makes one")
            if file.readline(9) != _FORMAT:
                raise InputError(f"{path} was written by a newer omega-monitor: upgrade this one")
            body = file.read()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        saved = unpack(body, Saved)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    return saved if saved.engine == VERSION else Saved(saved.normal)


def save(monitor: "Monitor", path: str | os.PathLike[str]) -> None:
    channels = monitor.channels
    if monitor.reference is None:
        raise InputError("this monitor no longer holds its reference, so it cannot be saved")
    values, held, breaks, vouched = monitor.reference
    marks = held if held.any() else None
    settings, declared = asdict(monitor.settings), vouched if vouched.any() else None
    normal = Normal(channels, values, None, marks, breaks, settings=settings, vouched=declared)
    write(Saved(normal, monitor.state(), monitor.rows), path)


def load(path: str | os.PathLike[str]) -> "Monitor":
    """Carry on where the saved monitor was. After an upgrade, fit anew from its reference."""
    import warnings

    from monitor.engine.monitor import Monitor

    saved = read(path)
    normal = saved.normal
    if saved.state is None:
        warnings.warn(f"{path} is from another version, so it is fitted anew", stacklevel=3)
        monitor = Monitor(**normal.settings or {})
        marks = {"held": normal.held, "breaks": normal.breaks, "vouched": normal.vouched}
        return monitor.fit(normal.values, normal.channels, **marks)
    monitor = Monitor.from_state(saved.state)
    assert normal.breaks is not None
    held = np.zeros(normal.values.shape, bool) if normal.held is None else normal.held
    vouched = np.zeros(len(held), bool) if normal.vouched is None else normal.vouched
    monitor.reference = normal.values, held, normal.breaks, vouched
    return monitor
