"""Elementary functions of an `f32`, in plain arithmetic without branches or tables.

So they vectorise, and give the same bits on both paths and on every host. Each reduces its
argument to a short interval and sums a series there.
"""

import math
from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32
from xdsl.dialects.math import FmaOp

from ....dialects.constants import float_bits, float_value
from ....ir.builder import Operand, Term

_ROUNDER = 1.5 * 2**23
"""Adding this rounds a small number to an integer, which is then in the sum's lowest bits."""
_LN2 = math.log(2)
_TANH = (
    1,
    -1 / 3,
    2 / 15,
    -17 / 315,
    62 / 2835,
    -1382 / 155925,
    21844 / 6081075,
    -929569 / 638512875,
)


def fma(left: Term, right: Operand, addend: Operand) -> Term:
    return left.builder.make(FmaOp, [left, left.like(right), left.like(addend)])


def _series(x: Term, coefficients: Sequence[float]) -> Term:
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = fma(x, total, coefficient)
    return total


def _less_multiple(x: Term, count: Term, period: float, parts: int) -> Term:
    """`x - count * period`, with the period in several parts so that nothing is lost."""
    for _ in range(parts):
        part = float_value(float_bits(period, f32), f32)
        x, period = fma(count, -part, x), period - part
    return x


def _power_series(base: float, reach: float) -> list[float]:
    """Taylor's series of degree 7, economised to degree 6 within `reach` of zero.

    Chebyshev's polynomial gives x^7 as (112 x^5 - 56 x^3 + 7 x) / 64 there, nearly.
    """
    *terms, last = (math.log(base) ** n / math.factorial(n) for n in range(8))
    for power, weight in ((5, 112), (3, -56), (1, 7)):
        terms[power] += last * weight / 64 * reach ** (7 - power)
    return terms


def power_of_fraction(x: Term) -> Term:
    """Two to a power that is at most a half from zero."""
    return _series(x, _power_series(2, 0.5))


def exp2(x: Term, flushes: bool = False) -> Term:
    rounded = x + _ROUNDER
    power = power_of_fraction(x - (rounded - _ROUNDER))
    if not flushes:
        return _scaled(power, rounded, x, 1.0)
    result = (power.as_bits() + (rounded.as_bits() << 23)).bitcast(f32)
    result = x.compare("olt", -126.0).select(0.0, result)
    return x.compare("olt", 128.0).select(result, x + math.inf)


def exp(x: Term) -> Term:
    rounded = fma(x, 1 / _LN2, _ROUNDER)
    rest = _less_multiple(x, rounded - _ROUNDER, _LN2, 2)
    return _scaled(_series(rest, _power_series(math.e, _LN2 / 2)), rounded, x, _LN2)


def _scaled(value: Term, rounded: Term, x: Term, unit: float) -> Term:
    """`value` times two to the integer in `rounded`. Two steps reach the subnormal numbers."""
    count = rounded.as_bits() - float_bits(_ROUNDER, f32)
    for step in (half := count.sar(1), count - half):
        value *= ((step + 127) << 23).bitcast(f32)
    value = x.compare("olt", -160 * unit).select(0.0, value)
    return x.compare("olt", 160 * unit).select(value, x + math.inf)


def log2(x: Term, unit: float = 1.0) -> Term:
    """`unit` times the logarithm."""
    is_subnormal = x.compare("olt", 2.0**-126)
    bits = is_subnormal.select(x * 2.0**24, x).as_bits()
    exponent = (bits - float_bits(math.sqrt(0.5), f32)).sar(23)
    near_one = (bits - (exponent << 23)).bitcast(f32)
    whole = x.builder.make(arith.SIToFPOp, [exponent - is_subnormal.select(24, 0)], f32)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    series = _series(ratio * ratio, [2 * unit / _LN2 / n for n in range(1, 11, 2)])
    result = fma(whole, unit, ratio * series)
    result = x.compare("oeq", 0.0).select(-math.inf, x.compare("olt", 0.0).select(math.nan, result))
    return x.compare("olt", math.inf).select(result, x)


def log(x: Term) -> Term:
    return log2(x, _LN2)


def tanh(x: Term) -> Term:
    size = abs(x)
    large = 1.0 - 2.0 / (exp2(size * (2 / _LN2), flushes=True) + 1.0)
    return size.compare("olt", 0.55).select(size * _series(x * x, _TANH), large).copysign(x)


def sin(x: Term, quarter_turns: int = 0) -> Term:
    """It is accurate while `x` is below a million or so, and stays within 1 beyond."""
    shift = quarter_turns / 2
    rounded = fma(x, 1 / math.pi, shift) + _ROUNDER
    rest = _less_multiple(x, rounded - _ROUNDER - shift, math.pi, 3)
    rest = abs(rest).compare("ogt", 2.0).select(rest * 0.0, rest)
    square = rest * rest
    series = _series(square, [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 7)])
    value = fma(rest * square, series, rest)
    value = abs(value).compare("ogt", 1.0).select(value.like(1.0), value).copysign(rest)
    result = (value.as_bits() ^ (rounded.as_bits() << 31)).bitcast(f32)
    return result if quarter_turns else x.compare("oeq", 0.0).select(x, result)


def cos(x: Term) -> Term:
    return sin(x, 1)
