"""A register of floats as a Numba type.

LLVM vectorises a plain loop of multiplications and additions, but keeps its sums in memory. Naming the
registers keeps eight sums in them. Arrays are indexed flat, and a uint16 array holds bfloat16.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
# With NUMBA_CPU_NAME, Numba compiles for another processor than this one.
MULTIPLIES_PAIRS = bool(binding.get_host_cpu_features().get("avx512bf16")) and not numba.config.CPU_NAME

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_WORDS = ir.VectorType(ir.IntType(32), LANES)
_HALF_WORDS = ir.VectorType(ir.IntType(16), LANES)
_EXP2_POLYNOMIAL = 0.0780245, 0.2260672, 0.6958335, 0.9999252  # From 0 to 1, highest power first.

_Typed = tuple[Any, Callable[..., Any]]  # A Numba signature, and the function that emits its code.


class _Bfloat16(ir.Type):
    """LLVM has this type, but llvmlite has no class for it."""

    def _to_string(self) -> str:
        return "bfloat"


_PAIRS = ir.VectorType(_Bfloat16(), 2 * LANES)


class _Register(types.Type):
    pass


@register_model(_Register)
class _RegisterModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_register = _Register("float_register")


def _words(value: int) -> ir.Constant:
    return ir.Constant(_WORDS, [value] * LANES)


def _address(context: Any, builder: ir.IRBuilder, array_type: types.Array, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    stored = _HALF_WORDS if array_type.dtype == types.uint16 else _FLOATS
    return builder.bitcast(builder.gep(data, [index]), stored.as_pointer()), stored


@numba.njit(forceinline=True)
def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """Float32 scratch that starts on a cache line. Numba aligns to half of one, which slows loads."""
    memory = np.zeros(rows * columns + 16, np.float32)
    first = -np.intp(memory.ctypes.data) // 4 % 16
    return memory[first : first + rows * columns].reshape(rows, columns)


@intrinsic
def splat(typing_context: Any, value: types.Number) -> _Typed:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> Any:
        first = builder.insert_element(ir.Constant(_FLOATS, ir.Undefined), arguments[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, _words(0))

    return _register(types.float32), emit


@intrinsic
def maximum(typing_context: Any, left: _Register, right: _Register) -> _Typed:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _register(left, right), emit


@intrinsic
def load(typing_context: Any, array: types.Array, index: types.Integer) -> _Typed:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> Any:
        address, stored = _address(context, builder, array, *arguments)
        value = builder.load(address, align=2, typ=stored)
        if stored is _FLOATS:
            return value
        return builder.bitcast(builder.shl(builder.zext(value, _WORDS), _words(16)), _FLOATS)

    return _register(array, types.intp), emit


@intrinsic
def store(typing_context: Any, array: types.Array, index: types.Integer, register: _Register) -> _Typed:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> None:
        address, stored = _address(context, builder, array, *arguments[:2])
        value = arguments[2]
        if stored is _HALF_WORDS:
            rounded = builder.add(builder.bitcast(value, _WORDS), _words(0x8000))
            value = builder.trunc(builder.lshr(rounded, _words(16)), _HALF_WORDS)
        builder.store(value, address, align=2)

    return types.void(array, types.intp, register), emit


@intrinsic
def multiply_add(typing_context: Any, left: _Register, right: _Register, addend: _Register) -> _Typed:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> Any:
        function_type = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(function, arguments)

    return _register(left, right, addend), emit


@intrinsic
def pair(typing_context: Any, first: _Register, second: _Register) -> _Typed:
    """In each lane, both values truncated to bfloat16, as they would lie side by side in memory."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> Any:
        low, high = (builder.bitcast(register, _WORDS) for register in arguments)
        both = builder.or_(builder.lshr(low, _words(16)), builder.and_(high, _words(0xFFFF0000)))
        return builder.bitcast(both, _FLOATS)

    return _register(first, second), emit


@intrinsic
def multiply_add_pairs(typing_context: Any, left: _Register, right: _Register, addend: _Register) -> _Typed:
    """Add the dot product of each lane's two pairs. Only if `MULTIPLIES_PAIRS`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> Any:
        function_type = ir.FunctionType(_FLOATS, [_FLOATS, _PAIRS, _PAIRS])
        name = "llvm.x86.avx512bf16.dpbf16ps.512"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, [arguments[2], *(builder.bitcast(x, _PAIRS) for x in arguments[:2])])

    return _register(left, right, addend), emit


@intrinsic
def rough_exp2(typing_context: Any, exponent: _Register) -> _Typed:
    """2 ** exponent within 1e-4 of its value, for exponents from -125 to 125."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> Any:
        function_type = ir.FunctionType(_FLOATS, [_FLOATS])
        floor = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.floor.v{LANES}f32")
        whole = builder.call(floor, arguments)
        fraction = builder.fsub(arguments[0], whole)
        power, *terms = (ir.Constant(_FLOATS, [term] * LANES) for term in _EXP2_POLYNOMIAL)
        for term in terms:
            power = builder.fadd(builder.fmul(power, fraction, flags=["contract"]), term, flags=["contract"])
        shift = builder.shl(builder.fptosi(whole, _WORDS), _words(23))
        return builder.bitcast(builder.add(builder.bitcast(power, _WORDS), shift), _FLOATS)

    return _register(exponent), emit


@intrinsic
def prefetch(typing_context: Any, array: types.Array, index: types.Integer) -> _Typed:
    """Start bringing an element into the L2 cache. An index outside the array is harmless."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> None:
        address = builder.bitcast(_address(context, builder, array, *arguments)[0], cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for_reading, into_l2, as_data = map(cgutils.int32_t, (0, 2, 1))
        builder.call(function, [address, for_reading, into_l2, as_data])

    return types.void(array, types.intp), emit


@intrinsic
def transpose(
    typing_context: Any,
    source: types.Array,
    source_index: types.Integer,
    source_pitch: types.Integer,
    target: types.Array,
    target_index: types.Integer,
    target_pitch: types.Integer,
) -> _Typed:
    """Transpose a square of LANES by LANES float32 values from one array into another."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> None:
        def row_addresses(array_type: types.Array, array: Any, index: Any, pitch: Any) -> list:
            starts = [builder.add(index, builder.mul(pitch, pitch.type(row))) for row in range(LANES)]
            return [_address(context, builder, array_type, array, start)[0] for start in starts]

        rows = [
            builder.load(address, align=4, typ=_FLOATS) for address in row_addresses(source, *arguments[:3])
        ]
        # Interleaving the first half of the rows with the second, log2(LANES) times, transposes them.
        half = LANES // 2
        orders = [[start + lane // 2 + lane % 2 * LANES for lane in range(LANES)] for start in (0, half)]
        for _ in range(LANES.bit_length() - 1):
            rows = [
                builder.shuffle_vector(upper, lower, ir.Constant(_WORDS, order))
                for upper, lower in zip(rows[:half], rows[half:], strict=True)
                for order in orders
            ]
        for row, address in zip(rows, row_addresses(target, *arguments[3:]), strict=True):
            builder.store(row, address, align=4)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit
