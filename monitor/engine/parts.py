"""Frozen dataclasses that compiled code can read, so that a whole model is one argument.

Numba unpacks each array argument on each call, which costs more than scoring a row, and it cannot
cache its own `jitclass`. So a `Part` keeps a table of where its fields are, and compiled code is
given that table's address. Fields are typed by their annotations: `int`, `float`, one of the array
types below, a part, or a list of parts. Arrays may be changed in place.
"""

from dataclasses import fields
from functools import cached_property
from typing import Annotated, Any, ClassVar, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import from_dtype

# Contiguous arrays, by their items and their number of axes.
Float1 = Annotated[np.ndarray, np.float64, 1]
Float2 = Annotated[np.ndarray, np.float64, 2]
Float3 = Annotated[np.ndarray, np.float64, 3]
Single2 = Annotated[np.ndarray, np.float32, 2]
Int1 = Annotated[np.ndarray, np.int64, 1]
Int2 = Annotated[np.ndarray, np.int64, 2]
Bool1 = Annotated[np.ndarray, np.bool_, 1]
Bool2 = Annotated[np.ndarray, np.bool_, 2]
Byte2 = Annotated[np.ndarray, np.uint8, 2]

CACHE_LINE = 64
# A field's row of the table: its value or address, and up to three lengths.
SLOT = 4
WORD = ir.IntType(64)


class Part:
    """Subclass this as a frozen dataclass."""

    _numba_type_: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        cls._numba_type_ = _PartType(cls)

    def __post_init__(self) -> None:
        for name, hint in _hints(self).items():
            if get_origin(hint) is Annotated:
                vars(self)[name] = aligned(getattr(self, name), *get_args(hint)[1:])

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must not inherit this one's addresses."""
        return type(self), tuple(getattr(self, name) for name in _hints(self))

    @cached_property
    def _address(self) -> int:
        hints, kept = _hints(self), []
        table = np.zeros((len(hints), SLOT), np.int64)
        for slot, (name, hint) in zip(table, hints.items(), strict=True):
            value = getattr(self, name)
            if isinstance(value, list):
                kept.append(value := np.array([part._address for part in value], np.int64))
            if isinstance(value, np.ndarray):
                slot[: 1 + value.ndim] = value.ctypes.data, *value.shape
            elif isinstance(value, Part):
                slot[0] = value._address
            else:
                slot.view(hint)[0] = value
        vars(self)["_kept"] = table, kept
        return table.ctypes.data


def aligned(values: Any, kind: type, axes: int) -> np.ndarray:
    """Return a writable, contiguous array that starts on a cache line, copying only if need be."""
    array: np.ndarray = np.asarray(values, kind, order="C")
    if array.ndim != axes:
        raise TypeError(f"expected {axes} axes, not the shape {array.shape}")
    if array.flags.writeable and not array.ctypes.data % CACHE_LINE:
        return array
    memory = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    copy = np.ndarray(array.shape, kind, memory, -memory.ctypes.data % CACHE_LINE)
    copy[...] = array
    return copy


def _hints(part: Any) -> dict[str, Any]:
    return {field.name: field.type for field in fields(part)}


class _PartType(types.Type):
    def __init__(self, kind: type) -> None:
        self.kind = kind
        super().__init__(f"{kind.__module__}.{kind.__qualname__}")


def _numba_type(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        return types.Array(from_dtype(get_args(hint)[1]), get_args(hint)[2], "C")
    if get_origin(hint) is list:
        return types.Array(_numba_type(get_args(hint)[0]), 1, "C")
    return hint._numba_type_ if issubclass(hint, Part) else from_dtype(np.dtype(hint))


@register_model(_PartType)
class _PartModel(models.PrimitiveModel):
    def __init__(self, manager: Any, part: _PartType) -> None:
        super().__init__(manager, part, WORD)


@unbox(_PartType)
def _unbox(part: _PartType, value: Any, c: Any) -> Any:
    found = c.pyapi.object_getattr_string(value, "_address")
    address = c.pyapi.long_as_longlong(found)
    c.pyapi.decref(found)
    return NativeValue(address, is_error=c.pyapi.c_api_error())


@infer_getattr
class _Fields(AttributeTemplate):
    key = _PartType

    def generic_resolve(self, part: _PartType, name: str) -> Any:  # type: ignore[override]
        return _numba_type(_hints(part.kind)[name])


@lower_getattr_generic(_PartType)
def _field(context: Any, builder: Any, part: _PartType, address: Any, name: str) -> Any:
    hints = _hints(part.kind)
    wanted, slot = _numba_type(hints[name]), SLOT * list(hints).index(name)

    def read(word: int, kind: Any) -> Any:
        place = builder.add(address, WORD(8 * (slot + word)))
        value = builder.load(builder.inttoptr(place, kind.as_pointer()), typ=kind)
        # The table never changes, so the compiler may keep this out of loops.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if not isinstance(wanted, types.Array):
        return read(0, context.get_value_type(wanted))
    array, item = context.make_array(wanted)(context, builder), context.get_data_type(wanted.dtype)
    shape = [read(1 + axis, WORD) for axis in range(wanted.ndim)]
    strides = [WORD(context.get_abi_sizeof(item))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    populate_array(array, read(0, item.as_pointer()), shape, strides, strides[-1], meminfo=None)
    return array._getvalue()
