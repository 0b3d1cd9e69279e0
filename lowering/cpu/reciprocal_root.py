"""An approximate reciprocal square root, from the estimate that AVX-512 has.

It takes half the time of a root and a division. Its error is below 2^-23, as theirs is, but the
last bit may differ.
"""

from xdsl.dialects import llvm
from xdsl.dialects.builtin import f32, i8, i16

from ...dialects import llvm as more
from ...dialects.kernel.layout import element_of, lanes_of, vector_of
from ...ir.builder import Term
from ...transforms.cpu.expand.elementary import fma
from ..llvm.building import intrinsic, shuffled
from . import host

_LANES = (0, 4, 8, 16, 32, 64)
_WIDEST = 16


def can_estimate(x: Term) -> bool:
    return element_of(x.type) == f32 and lanes_of(x.type) in _LANES and host.has_avx512()


def estimated_reciprocal_root(x: Term) -> Term:
    """One step of Newton's method doubles the estimate's 14 bits."""
    estimate = _estimate(x)
    return fma(-estimate, _halved(fma(x * estimate, estimate, -1.0)), estimate)


def _halved(error: Term) -> Term:
    """Takes one from the exponent, and leaves zero as it is.

    At zero and infinity the estimate is exact, and the error is x86's NaN, whose sign is set. The
    same instruction makes a negative number of that, with which the step changes nothing.
    """
    b, halves = error.builder, vector_of(i16, 2 * max(lanes_of(error.type), 1))
    operands = [
        b.make(llvm.BitcastOp, [each], halves) for each in (error, b.bits(1 << 23, error.type))
    ]
    return b.make(llvm.BitcastOp, [intrinsic(b, "usub.sat", operands, halves)], error.type)


def _estimate(x: Term) -> Term:
    b, lanes = x.builder, lanes_of(x.type)
    if not lanes:
        first = b.constant(0)
        padded = b.make(llvm.InsertElementOp, [b.constant(0, vector_of(f32, 4)), x, first])
        return b.make(more.ExtractElementOp, [_estimate(padded), first], f32)
    if lanes > _WIDEST:
        halves = range(lanes // 2), range(lanes // 2, lanes)
        low, high = (_estimate(shuffled(x, x, half)) for half in halves)
        return shuffled(low, high, range(lanes))
    all_lanes = b.constant(-1, i16 if lanes == _WIDEST else i8)
    return intrinsic(b, f"x86.avx512.rsqrt14.ps.{32 * lanes}", [x, x, all_lanes], x.type)
