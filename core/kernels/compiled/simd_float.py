"""A vector of `LANE_COUNT` float32 pixels that numba keeps in registers.

A sequence of operations on it never accesses memory. Lanes are independent, so a pixel's result
does not depend on its index. Arrays are C-contiguous float32 with flat, unchecked indices.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, njit, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from .simd import VectorType, define_load_and_store, emit_llvm_call

# numba keeps a cache for each set of features, so compiled code always agrees with `LANE_COUNT`.
_CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# The four accumulators of `multiply_matrix_rows` then occupy half of the vector registers.
LANE_COUNT = 64 if "+avx512f" in _CPU_FEATURES else 16

_FLOAT_VECTOR, _INTEGER_VECTOR = (
    ir.VectorType(element, LANE_COUNT) for element in (ir.FloatType(), ir.IntType(32))
)
_ZERO_VECTOR = _FLOAT_VECTOR(None)
# Adding this rounds a float32 to an integer; the lowest mantissa bits are then that plus 127.
_ROUNDING_BIAS = 1.5 * 2**23 + 127

compile_inline = njit(inline="always")

_VECTOR_TYPE = VectorType("thematica_float_vector", _FLOAT_VECTOR)
load_vector, store_vector = define_load_and_store(_VECTOR_TYPE, types.float32, 1)


@intrinsic
def broadcast_scalar(typing_context: Any, number: Any) -> Any:
    """Return a vector with `number` in every lane."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_FLOAT_VECTOR(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INTEGER_VECTOR(None))

    return _VECTOR_TYPE(types.float32), emit_code


@intrinsic
def multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a × b + c, as a fused instruction if the CPU has one."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_llvm_call(builder, f"llvm.fmuladd.v{LANE_COUNT}f32", _FLOAT_VECTOR, args)

    return _VECTOR_TYPE(_VECTOR_TYPE, _VECTOR_TYPE, _VECTOR_TYPE), emit_code


def _define_binary_intrinsic(
    emit_code: Callable[[Any, Any, Any], Any], result_type: Any = _VECTOR_TYPE
) -> Any:
    """Return an intrinsic of two vectors, with the instructions of `emit_code(builder, a, b)`."""

    def resolve_call(typing_context: Any, a: Any, b: Any) -> Any:
        return result_type(_VECTOR_TYPE, _VECTOR_TYPE), lambda context, builder, _, args: emit_code(
            builder, *args
        )

    return intrinsic(resolve_call)


def _emit_greater_mask(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(LANE_COUNT))
    return builder.zext(bits, ir.IntType(64))


def _emit_ldexp(builder: Any, a: Any, rounded: Any) -> Any:
    exponent = builder.shl(
        builder.bitcast(rounded, _INTEGER_VECTOR), _INTEGER_VECTOR([23] * LANE_COUNT)
    )
    return builder.fmul(a, builder.bitcast(exponent, _FLOAT_VECTOR))


def _emit_shift_in_sign(builder: Any, bits: Any, a: Any) -> Any:
    bits, a = builder.bitcast(bits, _INTEGER_VECTOR), builder.bitcast(a, _INTEGER_VECTOR)
    sign = builder.lshr(a, _INTEGER_VECTOR([31] * LANE_COUNT))
    return builder.bitcast(
        builder.or_(builder.shl(bits, _INTEGER_VECTOR([1] * LANE_COUNT)), sign), _FLOAT_VECTOR
    )


add_vectors = _define_binary_intrinsic(ir.IRBuilder.fadd)
subtract_vectors = _define_binary_intrinsic(ir.IRBuilder.fsub)
multiply_vectors = _define_binary_intrinsic(ir.IRBuilder.fmul)
# These two propagate a NaN from their first argument.
select_max = _define_binary_intrinsic(
    lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a)
)
select_min = _define_binary_intrinsic(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a)
)
# b where a > 0, and otherwise 0.
select_if_positive = _define_binary_intrinsic(
    lambda builder, a, b: builder.select(
        builder.fcmp_ordered(">", a, _ZERO_VECTOR), b, _ZERO_VECTOR
    )
)
# A uint64 with a bit set for each lane in which a > b.
compare_greater = _define_binary_intrinsic(_emit_greater_mask, types.uint64)
# The bits of a shifted left by one, with the sign bit of b as the lowest.
shift_in_sign = _define_binary_intrinsic(_emit_shift_in_sign)
_scale_by_exponent = _define_binary_intrinsic(_emit_ldexp)


@intrinsic
def count_trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of a nonzero uint64."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), emit_code


@compile_inline
def compute_exp2(exponent: Any) -> Any:
    """Return 2^exponent to float32 precision, for exponents from -126 to 127."""
    rounded = add_vectors(exponent, broadcast_scalar(_ROUNDING_BIAS))
    remainder = subtract_vectors(
        exponent, subtract_vectors(rounded, broadcast_scalar(_ROUNDING_BIAS))
    )
    # The minimax polynomial from -1/2 to 1/2, by Horner's rule.
    value = multiply_add(broadcast_scalar(1.3276472e-3), remainder, broadcast_scalar(9.6755413e-3))
    value = multiply_add(value, remainder, broadcast_scalar(5.5507133e-2))
    value = multiply_add(value, remainder, broadcast_scalar(2.4022120e-1))
    value = multiply_add(value, remainder, broadcast_scalar(6.9314697e-1))
    return _scale_by_exponent(multiply_add(value, remainder, broadcast_scalar(1.0000001)), rounded)


@compile_inline
def allocate_vectors(vector_count: int) -> np.ndarray:
    """Return float32 zeros for at least `vector_count` vectors, aligned to a cache line."""
    memory = np.zeros(vector_count * LANE_COUNT + 16, np.float32)
    return memory[-np.int64(memory.ctypes.data) % 64 // 4 :]


@compile_inline
def gather_vectors(pixels: np.ndarray, start: int, out: np.ndarray) -> None:
    """Copy a vector from each row of (rows, n) `pixels`. Lanes past column n are unchanged."""
    pixel_count = pixels.shape[1]
    for row in range(len(pixels)):
        if start + LANE_COUNT <= pixel_count:
            store_vector(out, row * LANE_COUNT, load_vector(pixels, row * pixel_count + start))
        else:
            for lane in range(pixel_count - start):
                out[row * LANE_COUNT + lane] = pixels[row, start + lane]


@compile_inline
def multiply_matrix_rows(
    matrix: np.ndarray, start: int, stop: int, vectors: np.ndarray, out: np.ndarray
) -> None:
    """Write `matrix[start:stop] @ vectors` to `out`, which needs space for three more vectors.

    Rows are processed four at a time, so that each load is used in four sums.
    """
    for row in range(start, stop, 4):
        first, second = np.uint64(row), np.uint64(min(row + 1, stop - 1))
        third, fourth = np.uint64(min(row + 2, stop - 1)), np.uint64(min(row + 3, stop - 1))
        a = b = c = d = broadcast_scalar(0)
        for column in range(matrix.shape[1]):
            vector, index = load_vector(vectors, column * LANE_COUNT), np.uint64(column)
            a = multiply_add(broadcast_scalar(matrix[first, index]), vector, a)
            b = multiply_add(broadcast_scalar(matrix[second, index]), vector, b)
            c = multiply_add(broadcast_scalar(matrix[third, index]), vector, c)
            d = multiply_add(broadcast_scalar(matrix[fourth, index]), vector, d)
        offset = (row - start) * LANE_COUNT
        store_vector(out, offset, a)
        store_vector(out, offset + LANE_COUNT, b)
        store_vector(out, offset + 2 * LANE_COUNT, c)
        store_vector(out, offset + 3 * LANE_COUNT, d)


@compile_inline
def scatter_vector(vector: Any, out: np.ndarray, row: int, start: int, scratch: np.ndarray) -> None:
    """Write `vector` to `out[row, start:]`, truncated at the end of the row."""
    pixel_count = out.shape[1]
    if start + LANE_COUNT <= pixel_count:
        store_vector(out, row * pixel_count + start, vector)
    else:
        store_vector(scratch, 0, vector)
        for lane in range(pixel_count - start):
            out[row, start + lane] = scratch[lane]
