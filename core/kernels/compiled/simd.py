"""What `simd_float` and `simd_mask` share: LLVM vectors as numba types, with loads and stores.

LLVM splits an explicit vector into the processor's registers: SSE, AVX2, AVX-512 or Neon.

numba's cache watches only the file that defines a compiled function, so delete `__pycache__` after
changing any `simd*` module.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model


class VectorType(types.Type):
    """The numba type of a value that is represented by the LLVM vector `llvm_type`."""

    def __init__(self, name: str, llvm_type: Any) -> None:
        super().__init__(name)
        self.llvm_type = llvm_type


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


def define_load_and_store(vector_type: VectorType, dtype: Any, index_stride: int) -> Any:
    """Return the intrinsics `load(array, index)` and `store(array, index, vector)`.

    `array` is C-contiguous, with the 4-byte numba type `dtype`. The vector starts at its flat
    offset `index * index_stride`. There is no bounds check.
    """

    def is_supported(array: Any) -> bool:
        return bool(array.dtype == dtype and array.layout == "C")

    def emit_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        offset = builder.mul(args[1], args[1].type(index_stride))
        return builder.bitcast(builder.gep(data, [offset]), vector_type.llvm_type.as_pointer())

    def emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(emit_address(context, builder, signature, args), align=4)

    def emit_store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], emit_address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    def resolve_load(typing_context: Any, array: Any, index: Any) -> Any:
        return (vector_type(array, types.intp), emit_load) if is_supported(array) else None

    def resolve_store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
        signature = types.void(array, types.intp, vector_type)
        return (signature, emit_store) if is_supported(array) else None

    return intrinsic(resolve_load), intrinsic(resolve_store)


def emit_llvm_call(builder: Any, name: str, result_type: Any, args: Any) -> Any:
    """Emit a call to the LLVM intrinsic `name`, declaring it if necessary."""
    function_type = ir.FunctionType(result_type, [argument.type for argument in args])
    return builder.call(get_or_insert_function(builder.module, function_type, name), args)
