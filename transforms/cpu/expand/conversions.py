"""`cvt`, between all integer and float types."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import i32

from ....dialects.ptx import Rounding
from ....dialects.ptx.decoding import Instruction
from ....dialects.ptx.rows import TYPE_BITS, is_float_type, is_packed, is_signed
from ....ir.builder import Term, integer
from ....ir.equivalents import INTEGRAL
from .floats import clamp
from .formats import flush, format_of, integer_to_float, narrow, to_double, widen
from .integers import join_pair, saturate, split_pair
from .table import expands


@expands("cvt")
def _convert(instruction: Instruction, *operands: Term) -> Term:
    if instruction.has("pack"):
        return _pack(instruction, *operands)
    source = instruction.types[1]
    if not is_float_type(source):
        return _from_integer(instruction, *operands)
    # Of two operands, the first makes the upper half.
    lanes = split_pair(*operands) if is_packed(source) else reversed(operands)
    results = [_from_float(instruction, lane) for lane in lanes]
    return join_pair(*results) if len(results) == 2 else results[0]


def _pack(instruction: Instruction, high: Term, low: Term, rest: Term | None = None) -> Term:
    bits, signed = TYPE_BITS[instruction.type], is_signed(instruction.type)
    high = saturate(high, True, bits, signed).field(0, bits)
    low = saturate(low, True, bits, signed).field(0, bits)
    packed = (high << bits) | low
    return packed if rest is None else packed | (rest << (2 * bits))


def _from_integer(instruction: Instruction, value: Term) -> Term:
    to, source = instruction.types
    signed = is_signed(source)
    if not is_float_type(to):
        bits = TYPE_BITS[to]
        return saturate(value, signed, bits, is_signed(to)).resize(integer(bits), signed)
    if instruction.has("sat"):
        value = (value.smax(0) if signed else value).umin(1).resize(i32)
    return integer_to_float(value, signed, format_of(to), instruction.rounding or Rounding.RN)


def _from_float(instruction: Instruction, operand: Term) -> Term:
    to, source = instruction.types
    if instruction.has("ftz") and source == "f32":
        operand = flush(operand, format_of(source))
    value = widen(operand, format_of(source))
    rounding = instruction.rounding
    if rounding in INTEGRAL:
        value, rounding = value.builder.make(INTEGRAL[rounding], [value]), None
    if not is_float_type(to):
        return _to_integer(value, TYPE_BITS[to], is_signed(to))
    value, result = clamp(instruction, value), format_of(to)
    if result.name == "f64":
        return to_double(value)
    if value.type != result.type:
        saturates = instruction.has("satfinite")
        value = narrow(value, result, rounding or Rounding.RN, saturate=saturates)
    return flush(value, result) if instruction.has("ftz") and to == "f32" else value


def _to_integer(value: Term, bits: int, signed: bool) -> Term:
    """An integral float, clamped to the integer's range."""
    least, beyond = (-(1 << (bits - 1)), 1 << (bits - 1)) if signed else (0, 1 << bits)
    raised = value.compare("ogt", least).select(value, least)
    fitting = value.compare("olt", beyond).select(raised, 0.0)
    op_class = arith.FPToSIOp if signed else arith.FPToUIOp
    exact = value.builder.make(op_class, [fitting], integer(bits))
    clamped = value.compare("oge", beyond).select(beyond - 1, exact)
    is_wide = 64 in (bits, value.width)  # Then the ISA turns NaN into the top bit, else into 0.
    return value.is_nan().select(1 << (bits - 1), clamped) if is_wide else clamped
