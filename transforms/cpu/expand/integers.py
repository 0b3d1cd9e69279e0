"""Integer arithmetic: saturation, carries, 24-bit products, dot products and division."""

from xdsl.dialects.builtin import i1, i32, i64

from ....dialects.ptx import Part
from ....dialects.ptx.decoding import Instruction
from ....dialects.ptx.rows import is_signed
from ....ir.builder import Term, integer
from ....ir.equivalents import integer_division, integer_extremum, product
from .table import expands


def split_pair(pair: Term) -> list[Term]:
    half = integer(pair.width // 2)
    return [pair.resize(half), (pair >> (pair.width // 2)).resize(half)]


def join_pair(low: Term, high: Term) -> Term:
    whole = integer(2 * low.width)
    return low.as_bits().resize(whole) | (high.as_bits().resize(whole) << low.width)


def saturate(value: Term, signed: bool, bits: int, to_signed: bool) -> Term:
    """`value`, clamped to the range of an integer of `bits` bits, at its own width."""
    greatest = (1 << (bits - to_signed)) - 1
    if not signed:
        return value.umin(greatest) if greatest < (1 << value.width) - 1 else value
    if not to_signed or bits < value.width:
        value = value.smax(-greatest - 1 if to_signed else 0)
    return value.smin(greatest) if greatest < (1 << (value.width - 1)) - 1 else value


def _saturated_sum(left: Term, right: Term, subtract: bool = False) -> Term:
    left, right = left.resize(i64, signed=True), right.resize(i64, signed=True)
    return saturate(left - right if subtract else left + right, True, 32, True).resize(i32)


def _with_carry(left: Term, right: Term, carry: Term | None, subtract: bool = False) -> list[Term]:
    """A difference is `left + ~right + 1`, so its flag is set when it does *not* borrow.

    The ISA's text says the opposite, which comes to the same within a chain of subtractions.
    NVIDIA's own 128-bit division reads the flag of `subc.cc` with `addc`, and needs it this way.
    """
    wide = integer(2 * left.width)
    total = left.resize(wide) + (~right if subtract else right).resize(wide)
    total += int(subtract) if carry is None else carry.resize(wide)
    return [total.resize(left.type), (total >> left.width).resize(i1)]


@expands("add sub addc subc", floats=False)
def _add(
    instruction: Instruction, left: Term, right: Term, carry: Term | None = None
) -> Term | list[Term]:
    subtract = instruction.mnemonic in ("sub", "subc")
    if instruction.is_packed:
        return join_pair(*(a + b for a, b in zip(split_pair(left), split_pair(right), strict=True)))
    if instruction.has("sat"):
        return _saturated_sum(left, right, subtract)
    return _with_carry(left, right, carry, subtract)


@expands("mad madc", floats=False)
def _multiply_add(
    instruction: Instruction, left: Term, right: Term, addend: Term, carry: Term | None = None
) -> Term | list[Term]:
    part = product(instruction, left, right)
    if instruction.has("sat"):
        return _saturated_sum(part, addend)
    return _with_carry(part, addend, carry)


@expands("mul24 mad24")
def _multiply_24(
    instruction: Instruction, left: Term, right: Term, addend: Term | None = None
) -> Term:
    signed = is_signed(instruction.type)
    whole = left.resize(i64).field(0, 24, signed) * right.resize(i64).field(0, 24, signed)
    part = (whole >> (16 if instruction.part == Part.HI else 0)).resize(i32)
    if addend is None:
        return part
    return _saturated_sum(part, addend) if instruction.has("sat") else part + addend


@expands("sad")
def _absolute_difference(instruction: Instruction, left: Term, right: Term, addend: Term) -> Term:
    is_less = left.slt(right) if is_signed(instruction.type) else left.ult(right)
    return is_less.select(right - left, left - right) + addend


@expands("min max", floats=False)
def _extremum(instruction: Instruction, left: Term, right: Term) -> Term:
    def of_lane(a: Term, b: Term) -> Term:
        value = integer_extremum(instruction, a, b)
        return value.smax(0) if instruction.has("relu") else value

    if not instruction.is_packed:
        return of_lane(left, right)
    return join_pair(*map(of_lane, split_pair(left), split_pair(right)))


@expands("dp4a dp2a")
def _dot_product(instruction: Instruction, left: Term, right: Term, total: Term) -> Term:
    count = 4 if instruction.mnemonic == "dp4a" else 2
    width = 32 // count
    first_byte = 2 if instruction.part == Part.HI else 0
    left_is_signed, right_is_signed = map(is_signed, instruction.types)
    for index in range(count):
        factor = left.field(index * width, width, left_is_signed)
        total += factor * right.field(8 * (first_byte + index), 8, right_is_signed)
    return total


def divide(mnemonic: str, signed: bool, left: Term, right: Term) -> Term:
    """Division that never traps. Dividing by zero gives all ones; the one overflow wraps."""
    by_zero = right.eq(0)
    # The new divisor depends on the old one alone, so that a uniform one stays so.
    divisor = (by_zero | right.eq(-1) if signed else by_zero).select(1, right)
    dividend = right.eq(-1).select(-left, left) if signed else left
    return by_zero.select(-1, integer_division(mnemonic, signed, dividend, divisor))


@expands("div rem", floats=False)
def _divide(instruction: Instruction, left: Term, right: Term) -> Term:
    return divide(instruction.mnemonic, is_signed(instruction.type), left, right)
