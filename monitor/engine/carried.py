"""Gather all that rows change into one block of memory, so that one copy saves or restores it."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from monitor.engine.parts import CACHE_LINE, aligned

# The lists in which a part names the arrays that any row may change, and a stride's end.
LISTS = ("CARRIED", "SLID")


def gathered(root: Any) -> tuple[Any, memoryview, memoryview]:
    """Return a copy of `root`, the memory that any row may change, and all that can change."""
    sizes = dict.fromkeys(LISTS, 0)

    def measure(kind: str, array: np.ndarray) -> np.ndarray:
        sizes[kind] += _lines(array)
        return array

    def move(kind: str, array: np.ndarray) -> np.ndarray:
        moved = np.ndarray(array.shape, array.dtype, memory, places[kind])
        moved[...] = array
        places[kind] += _lines(array)
        return moved

    _rebuilt(root, measure)
    memory = aligned(np.zeros(sum(sizes.values()), np.uint8), np.uint8, 1)
    places = dict(zip(LISTS, (0, sizes["CARRIED"]), strict=True))
    return _rebuilt(root, move), memory.data[: sizes["CARRIED"]], memory.data


def _lines(array: np.ndarray) -> int:
    return array.nbytes + -array.nbytes % CACHE_LINE


def _rebuilt(value: Any, change: Callable[[str, np.ndarray], np.ndarray]) -> Any:
    if isinstance(value, dict):
        return {key: _rebuilt(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_rebuilt(item, change) for item in value]
    if not is_dataclass(value) or isinstance(value, type):
        return value
    parts = {field.name: _rebuilt(getattr(value, field.name), change) for field in fields(value)}
    for kind in LISTS:
        parts |= {name: change(kind, parts[name]) for name in getattr(value, kind, ())}
    same = all(part is getattr(value, name) for name, part in parts.items())
    return value if same else replace(value, **parts)
