"""State as plain values: dicts, lists, numbers, text and arrays. Nothing here needs pickle."""

import dataclasses
from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")


def to_plain(state: Any) -> Any:
    """Return a deep copy in which every record is a dict."""
    if isinstance(state, msgspec.Struct):
        return to_plain(msgspec.structs.asdict(state))
    if dataclasses.is_dataclass(state):
        return to_plain({f.name: getattr(state, f.name) for f in dataclasses.fields(state)})
    if isinstance(state, dict):
        return {key: to_plain(value) for key, value in state.items()}
    if isinstance(state, list | tuple):
        return [to_plain(value) for value in state]
    if isinstance(state, np.generic):
        return state.item()
    return state.copy() if isinstance(state, np.ndarray) else state


def from_plain(plain: Any, kind: type[T]) -> T:
    """Undo `to_plain`, sharing no array with `plain`."""
    return msgspec.convert(to_plain(plain), kind)
