"""Float arithmetic with its modifiers: rounding, `.ftz`, `.sat`, `.relu`, `.approx`, pairs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import f32, f64, i32
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute

from ....dialects import ptx
from ....dialects.constants import float_bits
from ....dialects.ptx import FloatClass, Rounding
from ....dialects.ptx.decoding import Instruction
from ....dialects.ptx.rows import TYPE_BITS, is_float_type, is_packed
from ....ir.builder import Term, integer
from ....ir.equivalents import combine, compare
from . import elementary
from .formats import Format, canonical_nan, flush, format_of, narrow, odd_sum, to_double, widen
from .integers import join_pair, split_pair
from .table import Expansion, expands

_ROUNDING_NUMBERS = {Rounding.RZ: 0, Rounding.RN: 1, Rounding.RP: 2, Rounding.RM: 3}
"""The modes as `llvm.set.rounding` numbers them, for the host's `xptx.rounded.*` functions."""

_NEAREST: dict[str, Callable[..., Term]] = {
    "add": Term.__add__,
    "mul": Term.__mul__,
    "fma": elementary.fma,
    "div": Term.__truediv__,
    "sqrt": Term.sqrt,
}
_APPROXIMATIONS: dict[str, Callable[[Term], Term]] = {
    "sin": elementary.sin,
    "cos": elementary.cos,
    "lg2": elementary.log2,
    "ex2": elementary.exp2,
    "tanh": elementary.tanh,
}


def _lanes(instruction: Instruction, ptx_type: str, operands: Sequence[Term]) -> list[list[Term]]:
    """The operands of each lane of a packed pair, or of the only one, flushed if asked for."""
    lanes = zip(*map(split_pair, operands), strict=True) if is_packed(ptx_type) else [operands]
    if not instruction.has("ftz"):
        return [list(lane) for lane in lanes]
    return [[flush(operand, format_of(ptx_type)) for operand in lane] for lane in lanes]


def _lanewise(of_lane: Callable[..., Term]) -> Expansion:
    """Makes an expansion of a function of the instruction, its format and one lane's operands."""

    def expand(instruction: Instruction, *operands: Term) -> Term:
        of = format_of(instruction.type)
        lanes = _lanes(instruction, instruction.type, operands)
        results = [of_lane(instruction, of, *lane) for lane in lanes]
        return join_pair(*results) if instruction.is_packed else results[0].bitcast(of.type)

    return expand


def clamp(instruction: Instruction, value: Term) -> Term:
    """Applies `.sat` and `.relu`. Both commute with rounding."""
    if instruction.has("sat"):
        is_positive, is_below_one = value.compare("ogt", 0.0), value.compare("olt", 1.0)
        return is_positive.select(is_below_one.select(value, 1.0), 0.0)
    if instruction.has("relu"):
        return value.compare("ugt", 0.0).select(value, 0.0)
    return value


def _finish(instruction: Instruction, of: Format, value: Term) -> Term:
    value = clamp(instruction, value)
    if value.type != of.type:
        value = narrow(value, of, instruction.rounding or Rounding.RN)
    return flush(value, of) if instruction.has("ftz") else value


@expands("add sub mul fma mad div rcp sqrt", floats=True)
@_lanewise
def _arithmetic(instruction: Instruction, of: Format, *narrow_operands: Term) -> Term:
    rounding = instruction.rounding or Rounding.RN
    widened = [widen(operand, of) for operand in narrow_operands]
    operation, operands = _operation(instruction), _operands(instruction, widened)
    if host := host_function(instruction):
        b = operands[0].builder
        (value,) = b.call(host.name, [*operands, b.constant(_ROUNDING_NUMBERS[rounding])], f64)
    elif of.bits >= 32 and rounding == Rounding.RN:
        value = _NEAREST[operation](*operands)
    else:
        value = _in_doubles(operation, [to_double(operand) for operand in operands], rounding)
    if instruction.mnemonic == "div" and instruction.has("approx"):
        dividend, divisor = operands
        is_huge = abs(divisor).compare("ogt", 2.0**126)  # Then its reciprocal is zero.
        value = is_huge.select(dividend * divisor.like(0.0).copysign(divisor), value)
    return _finish(instruction, of, value)


def _operation(instruction: Instruction) -> str:
    """The entry of `_NEAREST` that computes the instruction from its `_operands`."""
    others = {"sub": "add", "rcp": "div", "mad": "fma"}
    return others.get(instruction.mnemonic, instruction.mnemonic)


def _operands(instruction: Instruction, given: list[Term]) -> list[Term]:
    if instruction.mnemonic == "sub":
        left, right = given
        return [left, -right]
    if instruction.mnemonic == "rcp":
        (divisor,) = given
        return [divisor.like(1.0), divisor]
    return given


def _in_doubles(operation: str, operands: list[Term], rounding: Rounding) -> Term:
    """A result that rounds to the operands' former, narrower format as the exact one does.

    Their products are exact. Quotients and roots are never so near to a number of that format, or
    to a tie, that their own rounding matters.
    """
    if operation == "add":
        left, right = operands
        return odd_sum(left, right, rounding)
    if operation == "fma":
        left, right, addend = operands
        return odd_sum(left * right, addend, rounding)
    return _NEAREST[operation](*operands)


class HostFunction(NamedTuple):
    """A function that the CPU back end provides, and that gives an `f64`."""

    name: str
    inputs: Sequence[Attribute]


def host_function(instruction: Instruction) -> HostFunction | None:
    """No wider float can stand in for arithmetic on `f64` that does not round to nearest."""
    if instruction.types != ("f64",) or instruction.rounding in (None, Rounding.RN):
        return None
    operation = _operation(instruction)
    count = {"sqrt": 1, "fma": 3}.get(operation, 2)
    return HostFunction(f"xptx.rounded.{operation}", [*[f64] * count, i32])


@expands("rsqrt")
@_lanewise
def _reciprocal_root(instruction: Instruction, of: Format, value: Term) -> Term:
    """No result is subnormal, so none is flushed."""
    may_approximate = arith.FastMathFlagsAttr([FastMathFlag.APPROX_FUNC])
    return value.builder.make(math.RsqrtOp, [value], properties={"fastmath": may_approximate})


@expands("sin cos lg2 tanh")
@_lanewise
def _approximation(instruction: Instruction, of: Format, value: Term) -> Term:
    return _finish(instruction, of, _APPROXIMATIONS[instruction.mnemonic](widen(value, of)))


@expands("ex2")
def _power_of_two(instruction: Instruction, value: Term) -> Term | Sequence[Term]:
    if instruction.type == "f32":  # Flushing its operand would change nothing.
        return elementary.exp2(value, instruction.has("ftz"))
    return _approximation(instruction, value)


def small_product_sum(left: Term, right: Term, addend: Term) -> Term:
    """An `fma` that rounds down, where the addend is positive and dwarfs the product.

    The nearest result then differs from the addend by an exact amount, so a second `fma` tells
    which way it erred. Should that underflow, it still keeps its sign.
    """
    nearest = elementary.fma(left, right, addend)
    is_too_large = elementary.fma(left, right, addend - nearest).as_bits() >> 31
    return (nearest.as_bits() - is_too_large).bitcast(f32)


@expands("abs neg", floats=True)
@_lanewise
def _sign(instruction: Instruction, of: Format, value: Term) -> Term:
    bits = value.as_bits()
    return bits & of.nan if instruction.mnemonic == "abs" else bits ^ of.sign


@expands("min max", floats=True)
@_lanewise
def _extremum(instruction: Instruction, of: Format, a: Term, b: Term) -> Term:
    left, right = a.as_bits(), b.as_bits()
    if of.bits >= 32 and instruction.flags <= {"ftz"}:
        return _plain_extremum(instruction.mnemonic == "min", a, b)
    sign = (left ^ right) & of.sign
    if instruction.has("abs"):
        left, right = left & of.nan, right & of.nan
    left_is_nan, right_is_nan = ((bits & of.nan).ugt(of.infinity) for bits in (left, right))
    # As signed integers, these are ordered as the floats are, with -0 below +0.
    left_key, right_key = (bits ^ (bits.sar(of.bits - 1) & of.nan) for bits in (left, right))
    is_better = (
        left_key.slt(right_key) if instruction.mnemonic == "min" else left_key.sgt(right_key)
    )
    best = (right_is_nan | (is_better & ~left_is_nan)).select(left, right)
    is_nan = left_is_nan | right_is_nan if instruction.has("NaN") else left_is_nan & right_is_nan
    return is_nan.select(canonical_nan(best), best | sign if instruction.has("xorsign") else best)


def _plain_extremum(is_least: bool, left: Term, right: Term) -> Term:
    """CPUs have each of these two choices as one instruction. They differ on zeros and NaNs."""
    test = "olt" if is_least else "ogt"
    first = left.compare(test, right).select(left, right).as_bits()
    second = right.compare(test, left).select(right, left).as_bits()
    best = (first | second if is_least else first & second).bitcast(left.type)
    number = right.is_nan().select(canonical_nan(right), right)
    return left.is_nan().select(number, right.is_nan().select(left, best))


_CLASS_TESTS: dict[FloatClass | None, str] = {
    FloatClass.FINITE: "ult",
    FloatClass.INFINITE: "eq",
    FloatClass.NUMBER: "ule",
    FloatClass.NOTANUMBER: "ugt",
}
"""How the bits of a magnitude in each class compare with those of infinity."""


@expands("testp")
def _classify(instruction: Instruction, value: Term) -> Term:
    of, wanted = format_of(instruction.type), instruction.float_class
    magnitude = value.as_bits() & of.nan
    if wanted in _CLASS_TESTS:
        return magnitude.compare(_CLASS_TESTS[wanted], of.infinity)
    is_subnormal = (magnitude - 1).ult((1 << of.mantissa) - 1)  # Zero counts as normal.
    if wanted == FloatClass.SUBNORMAL:
        return is_subnormal
    return ~is_subnormal & magnitude.ult(of.infinity)


def _tests(instruction: Instruction, left: Term, right: Term) -> list[Term]:
    """The comparison of `setp` or `set` in each lane."""
    source = instruction.types[-1]
    if not is_float_type(source):
        return [compare(instruction, left, right)]
    of, lanes = format_of(source), _lanes(instruction, source, (left, right))
    return [compare(instruction, widen(a, of), widen(b, of)) for a, b in lanes]


@expands("setp")
def _set_predicates(
    instruction: Instruction, left: Term, right: Term, predicate: Term | None = None
) -> list[Term]:
    """The second result is the test of the upper lane, or without one the opposite test."""
    tests = _tests(instruction, left, right)
    if not instruction.is_packed:
        tests.append(~tests[0])
    return [combine(instruction, test, predicate) for test in tests]


@expands("set")
def _set(instruction: Instruction, left: Term, right: Term, predicate: Term | None = None) -> Term:
    to = instruction.type
    tests = [combine(instruction, test, predicate) for test in _tests(instruction, left, right)]
    lane = integer(TYPE_BITS[to] // len(tests))
    true = float_bits(1.0, format_of(to).type) if is_float_type(to) else -1
    results = [test.select(true, 0, lane) for test in tests]
    return join_pair(*results) if len(results) == 2 else results[0].bitcast(ptx.VALUE_TYPES[to])


@expands("slct")
def _select_by_sign(instruction: Instruction, a: Term, b: Term, condition: Term) -> Term:
    if not condition.is_float:
        return condition.sge(0).select(a, b)
    if instruction.has("ftz"):
        condition = flush(condition, format_of("f32"))
    return condition.compare("oge", 0.0).select(a, b)
