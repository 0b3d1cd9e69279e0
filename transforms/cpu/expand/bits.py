"""Shifts, bit fields and permutations."""

from xdsl.dialects.builtin import i32

from ....dialects.ptx import Direction, Overflow
from ....dialects.ptx.decoding import Instruction
from ....dialects.ptx.evaluation import PERMUTATIONS
from ....dialects.ptx.rows import is_signed
from ....ir.builder import Term
from ....ir.equivalents import combine
from .integers import join_pair
from .table import expands


def _capped(amount: Term, value: Term) -> Term:
    """A shift amount that `arith` accepts for `value`."""
    return amount.umin(value.width - 1).resize(value.type)


def _shifted_left(value: Term, amount: Term) -> Term:
    return amount.ult(value.width).select(value << _capped(amount, value), 0)


def _low_ones(like: Term, count: Term) -> Term:
    return ~_shifted_left(like.like(-1), count)


def _extended(value: Term, bits: Term, signed: bool) -> Term:
    """The low `bits` bits of `value`, extended. None of them is 0, and too many are all."""
    if not signed:
        return value & _low_ones(value, bits)
    spare = _capped(value.width - bits.umin(value.width), value)
    return bits.eq(0).select(0, (value << spare).sar(spare))


def _shifted_right(value: Term, amount: Term, signed: bool) -> Term:
    if signed:
        return value.sar(_capped(amount, value))
    return amount.ult(value.width).select(value >> _capped(amount, value), 0)


@expands("shl shr")
def _shift(instruction: Instruction, value: Term, amount: Term) -> Term:
    if instruction.mnemonic == "shl":
        return _shifted_left(value, amount)
    return _shifted_right(value, amount, is_signed(instruction.type))


@expands("shf")
def _funnel_shift(instruction: Instruction, low: Term, high: Term, amount: Term) -> Term:
    """It keeps to 32 bits, so that no vector is widened."""
    wrapped, rest = amount & 31, ~amount & 31
    if instruction.direction == Direction.LEFT:
        shifted, beyond = high << wrapped | low >> 1 >> rest, low
    else:
        shifted, beyond = low >> wrapped | high << 1 << rest, high
    is_clamped = instruction.overflow == Overflow.CLAMP
    return amount.ult(32).select(shifted, beyond) if is_clamped else shifted


def funnel_shift_by(instruction: Instruction, amount: int, low: Term, high: Term, _: Term) -> Term:
    """LLVM makes one instruction of it before it is inlined, and then keeps that whole."""
    left = amount if instruction.direction == Direction.LEFT else 32 - amount
    return high << left | low >> 32 - left


@expands("lop3")
def _look_up(
    instruction: Instruction, a: Term, b: Term, c: Term, table: Term, predicate: Term | None = None
) -> list[Term]:
    # Bit 4a + 2b + c of the table is the result for those input bits.
    choices = [table.field(index, 1, signed=True) for index in range(8)]
    for selector in (c, b, a):
        choices = [
            (low & ~selector) | (high & selector)
            for low, high in zip(choices[::2], choices[1::2], strict=True)
        ]
    (result,) = choices
    if predicate is None:
        return [result]
    return [result, combine(instruction, result.ne(0), predicate)]


@expands("brev")
def _reverse(instruction: Instruction, value: Term) -> Term:
    return _reversed(value)


def _reversed(value: Term) -> Term:
    span = 1
    while span < value.width:
        low_halves = (1 << value.width) // ((1 << span) + 1)
        value = ((value & low_halves) << span) | ((value >> span) & low_halves)
        span *= 2
    return value


@expands("bfind")
def _find_top_bit(instruction: Instruction, value: Term) -> Term:
    if is_signed(instruction.type):
        value ^= value.sar(value.width - 1)
    zeros = value.leading_zeros().resize(i32)
    is_zero = value.eq(0)
    return is_zero.select(-1, zeros if instruction.has("shiftamt") else (value.width - 1) - zeros)


@expands("fns")
def _find_nth_bit(instruction: Instruction, mask: Term, base: Term, offset: Term) -> Term:
    base, downwards = base & 31, offset.slt(0)
    ahead = downwards.select(_reversed(mask) >> (31 - base), mask >> base)
    ahead = offset.eq(0).select(ahead & 1, ahead)
    rest = mask.builder.variable(ahead)
    with mask.builder.count(offset.like(32)) as step:
        passes = (step + 1).ult(abs(offset))
        rest.set(passes.select(rest.get() & (rest.get() - 1), rest.get()))
    distance = rest.get().trailing_zeros()
    return rest.get().eq(0).select(-1, downwards.select(base - distance, base + distance))


@expands("bfe")
def _extract(instruction: Instruction, value: Term, start: Term, length: Term) -> Term:
    signed = is_signed(instruction.type)
    return _extended(_shifted_right(value, start & 255, signed), length & 255, signed)


@expands("bfi")
def _insert(instruction: Instruction, field: Term, base: Term, start: Term, length: Term) -> Term:
    mask = _shifted_left(_low_ones(base, length & 255), start & 255)
    return (base & ~mask) | (_shifted_left(field, start & 255) & mask)


def _count(instruction: Instruction, bits: Term) -> Term:
    """A count of bits, for a use in which all above 32 mean the same as 32."""
    return bits if instruction.overflow == Overflow.CLAMP else bits & 31


@expands("bmsk")
def _mask(instruction: Instruction, start: Term, length: Term) -> Term:
    start, length = _count(instruction, start), _count(instruction, length)
    return _shifted_left(_low_ones(start, length), start)


@expands("szext")
def _extend(instruction: Instruction, value: Term, length: Term) -> Term:
    return _extended(value, _count(instruction, length), is_signed(instruction.type))


@expands("prmt")
def _permute(instruction: Instruction, low: Term, high: Term, selector: Term) -> Term:
    pair = join_pair(low, high)
    if instruction.permutation:
        settings = PERMUTATIONS[instruction.permutation]
        table = sum(setting << (16 * index) for index, setting in enumerate(settings))
        selector = (pair.like(table) >> ((selector & 3).resize(pair.type) * 16)).resize(i32)
    result = low.like(0)
    for index in range(4):
        start = selector.field(4 * index, 3).resize(pair.type) * 8
        byte = (pair >> start).resize(i32)
        spreads_sign = selector.field(4 * index + 3, 1).ne(0)
        byte = spreads_sign.select(byte.field(7, 1, signed=True), byte)
        result |= (byte & 255) << (8 * index)
    return result
