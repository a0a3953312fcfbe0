"""What a user can set. Everything left as None is learned from the reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Integral, Real

from monitor.errors import InputError, suggest

DEFAULT_DETECTORS = ("level", "relation", "dynamics", "subspace", "hsic")
DETECTORS = (*DEFAULT_DETECTORS, "pca", "ppca", "kernel_pca")
MIN_REFERENCE_ROWS = 100
MAX_CHANNELS = 2_000
_WHOLE_NUMBERS = {
    "window": (8, 4_096),
    "stride": (1, 1_000_000),
    "n_components": (1, 64),
    "for_rows": (0, 10**9),
}


@dataclass(frozen=True)
class Settings:
    """The arguments of `Monitor`, checked."""

    window: int | None = None
    stride: int | None = None
    n_components: int | None = None
    gamma: float | None = None
    detectors: Sequence[str] | None = None
    false_alarm_every: float = 100_000
    for_rows: int | None = None
    min_change: Mapping[str, float] | None = None
    subspace_limit: float | None = None
    pairs: Sequence[Sequence[str]] | None = None

    def __post_init__(self) -> None:
        self._check_numbers()
        self._check_detectors()
        for pair in self.pairs or ():
            if isinstance(pair, str) or len(pair) != 2 or pair[0] == pair[1]:
                raise InputError(f"pairs: each needs two different channels, not {pair!r}")

    @property
    def chosen_detectors(self) -> tuple[str, ...]:
        return tuple(name for name in DETECTORS if name in (self.detectors or DEFAULT_DETECTORS))

    def _check_numbers(self) -> None:
        for name, (low, high) in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, Integral) and low <= int(value) <= high
            ):
                raise InputError(
                    f"{name} must be a whole number from {low} to {high:,}, not {value!r}"
                )
        if not _above(self.false_alarm_every, 9):
            raise InputError(
                f"false_alarm_every must be at least 10 rows, not {self.false_alarm_every!r}"
            )
        if self.gamma is not None and not _above(self.gamma, 0):
            raise InputError(f"gamma must be a number above 0, not {self.gamma!r}")
        limit = self.subspace_limit
        if limit is not None and not (_above(limit, 0) and limit < 1):
            raise InputError(f"subspace_limit must lie between 0 and 1, not {limit!r}")
        if not isinstance(self.min_change, Mapping | None):
            raise InputError("min_change must map channels to amounts, as in {'flow': 0.5}")
        for channel, amount in (self.min_change or {}).items():
            if amount != 0 and not _above(amount, 0):
                raise InputError(f"min_change of {channel!r} must be 0 or more, not {amount!r}")

    def _check_detectors(self) -> None:
        if self.detectors is not None and (isinstance(self.detectors, str) or not self.detectors):
            raise InputError(f"detectors must list at least one of {', '.join(DETECTORS)}")
        for name in self.detectors or ():
            if name not in DETECTORS:
                raise InputError(f"there is no detector {name!r}; {suggest(str(name), DETECTORS)}")
        for setting, detector in ("subspace_limit", "subspace"), ("pairs", "hsic"):
            if getattr(self, setting) and detector not in self.chosen_detectors:
                raise InputError(f"{setting} needs {detector!r} among the detectors")


def _above(value: object, bound: float) -> bool:
    return isinstance(value, Real) and isfinite(value) and float(value) > bound
