"""A run of numbers held in vector registers, as a Numba type with +, −, ×, ÷, > and `max`.

The compiler vectorises a loop by itself, but will not keep running sums for several rows in
registers, which is what makes a matrix product fast. It maps these onto any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

from monitor.engine.compiled import LIBERTIES

# Rows are padded to whole blocks of this many bytes, on every machine.
BLOCK = 128
_CHOSEN = getattr(config, "CPU_FEATURES", None)
FEATURES = get_host_cpu_features() if _CHOSEN is None else _CHOSEN
# Four running sums must fit in the registers, with room to spare.
BYTES = BLOCK if "+avx512f" in FEATURES else BLOCK // 2
INDEX = ir.IntType(32)
# Its own annotations count the typing context among the caller's arguments.
intrinsic: Any = extending.intrinsic


class Lanes(types.Type):
    def __init__(self, item: Any) -> None:
        self.item, self.count = item, BYTES * 8 // item.bitwidth
        super().__init__(f"Lanes({item})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        item = manager.lookup(lanes.item).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(item, lanes.count))


def _place(context: Any, builder: Any, signature: Any, values: Any, count: int) -> Any:
    """A pointer to `count` items of the first argument, from the index that is the second."""
    kind, index = signature.args[:2]
    given = zip(cgutils.unpack_tuple(builder, values[1]), index, strict=True)
    indices = [context.cast(builder, value, of, types.intp) for value, of in given]
    array = context.make_array(kind)(context, builder, values[0])
    place = cgutils.get_item_pointer(context, builder, kind, array, indices)
    items = ir.VectorType(context.get_value_type(kind.dtype), count)
    return builder.bitcast(place, items.as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """Put a number in every lane. Lanes stay as they are."""
    if kind == lanes:
        return value
    blank = context.get_value_type(lanes)(ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, kind, lanes.item), INDEX(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(INDEX, lanes.count)(None))


@intrinsic
def width(_: Any, array: Any) -> Any:
    """How many of this array's items fill the lanes."""
    return types.intp(array), lambda context, *_: context.get_constant(
        types.intp, Lanes(array.dtype).count
    )


@intrinsic
def zeros(_: Any, array: Any) -> Any:
    """Lanes of this array's items, all 0."""
    lanes = Lanes(array.dtype)
    return lanes(array), lambda context, *_: context.get_value_type(lanes)(None)


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    wanted = context.get_value_type(signature.return_type)
    items = builder.load(_place(context, builder, signature, values, wanted.count), align=1)
    return items if items.type == wanted else builder.fpext(items, wanted)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The items from `array[index]` on, along the last axis. Bounds are not checked."""
    return Lanes(array.dtype)(array, index), _load


@intrinsic
def widen(_: Any, array: Any, index: Any, like: Any) -> Any:
    """The same, in the precision of `like`."""
    return Lanes(like.dtype)(array, index, like), _load


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _place(context, builder, signature, values, lanes.count), align=1)

    return types.void(array, index, Lanes(array.dtype)), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item, (vector,) = context.get_value_type(lanes.item), values
        name = f"llvm.vector.reduce.fadd.v{lanes.count}f{lanes.item.bitwidth}"
        kind = ir.FunctionType(item, [item, vector.type])
        add = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(add, [item(0), vector], fastmath=LIBERTIES)

    return lanes.item(lanes), emit


def _define(emit: Callable[[Any, Any, Any], Any], *operations: Any) -> None:
    """Give lanes an operation with other lanes, or with a number."""

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        lanes = a if isinstance(a, Lanes) else b

        def emit_spread(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            both = zip(values, signature.args, strict=True)
            return emit(builder, *(_spread(context, builder, *pair, lanes) for pair in both))

        return lanes(a, b), emit_spread

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants the lambda's own signature.
        return (lambda a, b: apply(a, b)) if Lanes in (type(a), type(b)) else None

    for operation in operations:
        overload(operation, jit_options={"forceinline": True})(choose)


# These two exist only in compiled code.
def nonzero(a: Any, b: Any) -> Any:
    """Lanes `a`, but `b` where they are 0."""


def or_else(a: Any, b: Any) -> Any:
    """Lanes or a number `a`, but `b` where that is NaN."""


overload(or_else)(lambda a, b: None if isinstance(a, Lanes) else lambda a, b: a if a == a else b)
_define(lambda to, a, b: to.fadd(a, b, flags=LIBERTIES), operator.add, operator.iadd)
_define(lambda to, a, b: to.fsub(a, b, flags=LIBERTIES), operator.sub, operator.isub)
_define(lambda to, a, b: to.fmul(a, b, flags=LIBERTIES), operator.mul)
_define(lambda to, a, b: to.fdiv(a, b), operator.truediv)
_define(lambda to, a, b: to.uitofp(to.fcmp_ordered(">", a, b), a.type), operator.gt)
_define(lambda to, a, b: to.select(to.fcmp_ordered(">", b, a), b, a), max)
_define(lambda to, a, b: to.select(to.fcmp_ordered("==", a, a), a, b), or_else)
_define(lambda to, a, b: to.select(to.fcmp_ordered("==", a, a.type(None)), b, a), nonzero)
