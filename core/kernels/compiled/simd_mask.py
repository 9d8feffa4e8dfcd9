"""A wide bit mask that numba keeps in vector registers, with `&`, `|` and `^`.

numba does not vectorize short loops over rows that may overlap, so the mask is an explicit vector.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from .simd import VectorType, define_load_and_store, emit_llvm_call

WORDS_PER_MASK = 128  # uint32 words
# Pixel i of a block is bit i // WORDS_PER_MASK of word i % WORDS_PER_MASK. With adjacent pixels in
# adjacent words, the loops that convert between numbers and masks vectorize.
PIXELS_PER_MASK = 32 * WORDS_PER_MASK

_WORD = ir.IntType(32)
_MASK_TYPE = VectorType("thematica_mask", ir.VectorType(_WORD, WORDS_PER_MASK))

# `masks[row]` and `masks[row] = mask`, for an array from `allocate_masks`.
load_mask, store_mask = define_load_and_store(_MASK_TYPE, types.uint32, WORDS_PER_MASK)


def allocate_masks(mask_count: int) -> np.ndarray:
    """Return (mask_count, WORDS_PER_MASK) uint32 zeros, aligned to a cache line."""
    memory = np.zeros(mask_count * WORDS_PER_MASK + 16, np.uint32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + mask_count * WORDS_PER_MASK].reshape(mask_count, WORDS_PER_MASK)


@intrinsic
def is_empty(typing_context: Any, mask: Any) -> Any:
    """Return whether no bit of `mask` is set."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        union = emit_llvm_call(builder, f"llvm.vector.reduce.or.v{WORDS_PER_MASK}i32", _WORD, args)
        return builder.icmp_unsigned("==", union, _WORD(0))

    return types.boolean(_MASK_TYPE), emit_code


def _define_operator(function: Any, instruction: str) -> None:
    """Make a Python operator on two masks compile to one LLVM instruction."""

    @lower_builtin(function, _MASK_TYPE, _MASK_TYPE)
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)

    @type_callable(function)
    def infer_result_type(context: Any) -> Any:
        return lambda a, b: _MASK_TYPE if a == b == _MASK_TYPE else None


_define_operator(operator.and_, "and_")
_define_operator(operator.or_, "or_")
_define_operator(operator.xor, "xor")
