"""A matrix product for small float32 matrices, on one thread, that compiled loops can call.

A BLAS call costs more than such a product, and may start threads. numba keeps no sums in vector registers
across a loop, so three intrinsics give it a vector of 16 floats, which LLVM maps to any processor's own.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from pomdp_gym.compiling import IN_ORDER, njit

intrinsic: Any = extending.intrinsic  # its stubs count the typing context as an argument of the call
LANES = 16
DEPTH = 64  # rows of b that stay in the first-level cache together
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("pomdp_gym_vector")


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, kind, array, arguments[1:3]), _VECTOR.as_pointer()
    )


def _repeated(builder: Any, value: Any) -> Any:
    index = ir.IntType(32)
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, LANES)(None))


@intrinsic
def _load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES]."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_pointer(context, builder, *call), align=4)

    if (matrix.dtype, matrix.layout) != (types.float32, "C"):
        raise TypeError("a vector can be read only from a contiguous float32 matrix")
    return _Vector()(matrix, types.intp, types.intp), generate


@intrinsic
def _store(_: Any, matrix: Any, row: Any, column: Any, vector: Any, skipped: Any) -> Any:
    """The reverse of `_load`, but the first `skipped` columns stay as they are."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, start = _pointer(context, builder, signature, arguments), _repeated(builder, arguments[4])
        kept = builder.icmp_signed("<", start.type([start.type.element(i) for i in range(LANES)]), start)
        builder.store(builder.select(kept, builder.load(pointer, align=4), arguments[3]), pointer, align=4)

    return types.void(matrix, types.intp, types.intp, vector, types.int32), generate


@intrinsic
def _plus_scaled(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """total + factor × vector."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        product = builder.fmul(_repeated(builder, arguments[1]), arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return total(total, types.float32, vector), generate


@njit(cache=True, fastmath=IN_ORDER)
def add_product(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out += a @ b. Only `a` may be a view that is not contiguous."""
    width = b.shape[1]
    if width < LANES:
        for i in range(len(a)):
            for k in range(len(b)):
                for j in range(width):
                    out[i, j] += a[i, k] * b[k, j]
        return
    for first in range(0, len(b), DEPTH):
        for j in range(0, width, LANES):
            _add_strip(a, b, out, first, min(j, width - LANES), max(0, j + LANES - width))


@njit(fastmath=IN_ORDER, inline="always")
def _add_strip(a: np.ndarray, b: np.ndarray, out: np.ndarray, first: int, j: int, done: int) -> None:
    """DEPTH terms of the sums in LANES columns from j on, but for the `done` that an earlier strip had."""
    last = len(a) - 1
    for i0 in range(0, len(a), 4):
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        s0, s1, s2, s3 = _load(out, i0, j), _load(out, i1, j), _load(out, i2, j), _load(out, i3, j)
        for k in range(np.uintp(first), np.uintp(min(first + DEPTH, len(b)))):
            v = _load(b, k, j)
            s0, s1 = _plus_scaled(s0, a[np.uintp(i0), k], v), _plus_scaled(s1, a[np.uintp(i1), k], v)
            s2, s3 = _plus_scaled(s2, a[np.uintp(i2), k], v), _plus_scaled(s3, a[np.uintp(i3), k], v)
        for i, total in ((i0, s0), (i1, s1), (i2, s2), (i3, s3)):
            _store(out, i, j, total, done)
