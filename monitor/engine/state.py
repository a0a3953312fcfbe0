"""Store the engine's objects as named arrays and one JSON text, with no pickle."""

import json
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np


def flatten(root: Any) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := f"array{len(arrays)}"] = value.copy()
            return {"array": name}
        if type(value).__module__.startswith("monitor."):
            names = [field.name for field in fields(value)] if is_dataclass(value) else vars(value)
            parts = {name: encode(getattr(value, name)) for name in names}
            return {"class": f"{type(value).__module__}:{type(value).__name__}", "fields": parts}
        if isinstance(value, Mapping):
            return {"dict": {key: encode(item) for key, item in value.items()}}
        if isinstance(value, tuple | list):
            return {"tuple" if isinstance(value, tuple) else "list": [*map(encode, value)]}
        return value.item() if isinstance(value, np.generic) else value

    arrays["layout"] = np.frombuffer(json.dumps(encode(root)).encode(), np.uint8)
    return arrays


def restore(arrays: Mapping[str, np.ndarray]) -> Any:
    """Undo `flatten`. Only the engine's own classes can be made."""

    def decode(value: Any) -> Any:
        match value:
            case {"array": name}:
                return np.array(arrays[name], order="C")
            case {"class": name, "fields": parts}:
                return _make(name, {key: decode(part) for key, part in parts.items()})
            case {"dict": items}:
                return {key: decode(item) for key, item in items.items()}
            case {"tuple": items}:
                return tuple(map(decode, items))
            case {"list": items}:
                return [*map(decode, items)]
        return value

    return decode(json.loads(arrays["layout"].tobytes()))


def _make(path: str, parts: dict[str, Any]) -> Any:
    module, name = path.split(":")
    kind = getattr(sys.modules.get(module), name, None)
    ours = ("monitor.engine.", "monitor.stats.")
    if not (isinstance(kind, type) and kind.__module__.startswith(ours)):
        raise KeyError(path)
    if is_dataclass(kind):
        return kind(**parts)
    made: Any = object.__new__(kind)
    vars(made).update(parts)
    return made
