# mypy: ignore-errors
"""A hint to the processor, for kernels that know which far-flung memory they will read next."""

from collections.abc import Callable

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


@intrinsic
def _prefetch(typing, vector, index):
    """Start loading `vector[index]` into the cache. An index out of range does no harm."""

    def build(context, builder, signature, arguments):
        data = context.make_array(vector)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, to_keep, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(hint, [address, to_read, to_keep, as_data])

    return types.void(vector, types.intp), build


prefetch: Callable[[object, int], None] = _prefetch
