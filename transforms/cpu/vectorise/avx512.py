"""Faster forms of some expansions, from instructions that only AVX-512 has.

Each gives the same bits as the expansion that it stands for, whatever its operands are.
"""

from collections.abc import Callable
from functools import partial

from xdsl.dialects.builtin import f32

from ....dialects.kernel.layout import vector_of
from ....ir.builder import Term
from ....ir.vectors import concatenate, split
from ..expand.elementary import power_of_fraction
from .routines import Routines

LANES = 16
PREFIX = "xptx.avx512."
"""Starts the names of the host's functions, which each are one instruction on `LANES` floats."""


def _instruction(routines: Routines, name: str, *operands: Term) -> Term:
    b, of = operands[0].builder, vector_of(f32, LANES)
    symbol = routines.symbols.declare(PREFIX + name, [of] * len(operands), [of], b.location)
    registers = zip(*(split(each, LANES) for each in operands), strict=True)
    return concatenate([b.call(symbol, each, of)[0] for each in registers])


def _exp2(routines: Routines, x: Term, flushes: bool = False) -> Term:
    fraction = _instruction(routines, "fraction", x)
    result = _instruction(routines, "scale", power_of_fraction(fraction), x - fraction)
    return x.compare("olt", -126.0 if flushes else -160.0).select(0.0, result)


def _fma_down(routines: Routines, *operands: Term) -> Term:
    return _instruction(routines, "fma_down", *operands)


def _add_towards_zero(routines: Routines, *operands: Term) -> Term:
    return _instruction(routines, "add_towards_zero", *operands)


FASTER: dict[str, Callable[..., Term]] = {
    "ptx.add.rz.f32": _add_towards_zero,
    "ptx.ex2.approx.f32": _exp2,
    "ptx.ex2.approx.ftz.f32": partial(_exp2, flushes=True),
    "ptx.fma.rm.f32.small": _fma_down,
}
"""By the name of the expansion. Each takes the routines and the operands."""
