"""Spreads the prefetches at the start of a long computation evenly over it.

    prefetch %a; prefetch %b                %x = mulf ...
    %x = mulf ...                  =>       %x' = prefetch_after(%a, %x)
    %y = mulf %x, ...                       %y = mulf %x', ...
                                            %y' = prefetch_after(%b, %y)

A core has only a dozen lines on their way at once, so a burst of prefetches stalls it, and memory
then idles while it computes. LLVM moves a plain prefetch freely, so each is tied to a value.
"""

from functools import partial

from xdsl.dialects import arith, func, math
from xdsl.dialects.builtin import f32, f64, i32, i64
from xdsl.ir import Block, Operation

from ....dialects import kernel
from ....dialects.kernel.layout import element_of, size_of
from ....ir.builder import Builder, Term
from ....ir.rewriting import erase
from ....ir.vectors import concatenate, reinterpret, split
from .routines import Routines

_LEAST_PREFETCHES = 8
_LEAST_INSTRUCTIONS_BETWEEN = 12


def spread_prefetches(entry: kernel.FuncOp, routines: Routines) -> None:
    """Takes flat vector code."""
    if routines.register_bits > 128 and not routines.is_compact:
        for block in entry.body.blocks:
            _spread(block, routines)


def _spread(block: Block, routines: Routines) -> None:
    """Those that follow the computation stay where they are."""
    prefetches: list[tuple[int, kernel.PrefetchOp]] = []
    work: list[Operation] = []
    for op in block.ops:
        if isinstance(op, kernel.PrefetchOp):
            prefetches.append((len(work), op))
        elif prefetches and _registers(op, routines):
            work.append(op)
    prefetches = [(first, op) for first, op in prefetches if first < len(work)]
    count, instructions = len(prefetches), sum(_registers(op, routines) for op in work)
    if count < _LEAST_PREFETCHES or instructions < count * _LEAST_INSTRUCTIONS_BETWEEN:
        return
    for index, (first, op) in enumerate(prefetches):
        anchor = work[max(first, (2 * index + 1) * len(work) // (2 * count))]
        b, (value,) = Builder.after(anchor), anchor.results
        name = f"prefetch_after.{size_of(value.type)}x{element_of(value.type)}"
        arguments = [b[op.address].cast().to_integer(), b[value]]
        (tied,) = routines.call(name, arguments, [value.type], partial(_prefetch_after, routines))
        value.replace_uses_with_if(
            tied.value, lambda use, own=tied.value.owner: use.operation is not own
        )
        erase(op)


def _registers(op: Operation, routines: Routines) -> int:
    """How many the result of an op fills, if it computes floats."""
    if len(op.results) != 1:
        return 0
    of = op.results[0].type
    is_call = isinstance(op, func.CallOp) and of in op.operand_types
    if not is_call and not isinstance(op, arith.FloatingPointLikeBinaryOperation | math.FmaOp):
        return 0
    return 8 * size_of(of) // routines.register_bits if element_of(of) in (f32, f64) else 0


def _prefetch_after(routines: Routines, address: Term, value: Term) -> list[Term]:
    b, lanes = value.builder, routines.register_bits // 32
    first, *rest = split(reinterpret(value, i32), lanes)
    name = f"xptx.prefetch_after{lanes}"
    symbol = routines.symbols.declare(name, [i64, first.type], [first.type], b.location)
    words = concatenate([*b.call(symbol, [address, first], first.type), *rest])
    return [reinterpret(words, element_of(value.type))]
