"""Finds the rotations that nvcc has taken apart, as it does in many hash functions.

    %v = %x * 5 + %y
    %r = (%x * 640 + %y * 128) | %v >> 25       =>      %r = rotate %v left by 7

A GPU multiplies as fast as it shifts, but a CPU does not.
"""

from xdsl.dialects import arith
from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from .... import analysis
from ....dialects import kernel, ptx
from ....dialects.constants import defining_op, literal
from ....ir.builder import Builder
from ....ir.rewriting import replace, walk
from ...simplify.dead_code import erase_dead_code


def restore_rotations(entry: kernel.FuncOp) -> None:
    candidates = [
        (op, upper, shift.lhs, 32 - amount)
        for op in walk(entry)
        if isinstance(op, arith.OrIOp) and op.result.type == i32
        for upper, lower in (op.operands, op.operands[::-1])
        if isinstance(shift := defining_op(lower), arith.ShRUIOp)
        if 0 < (amount := literal(shift.rhs) or 0) < 32 and _adds_to_product(upper)
    ]
    if not candidates:
        return
    form = analysis.Integers(entry).form
    rotations = [
        (op, amount)
        for op, upper, source, amount in candidates
        if form(upper) == form(source) * (1 << amount)
    ]
    for op, amount in rotations:  # Its source is looked up again, as that may be an earlier one.
        shifts = (each for each in map(defining_op, op.operands) if isinstance(each, arith.ShRUIOp))
        b, source = Builder.before(op), next(shifts).lhs
        operands = [source, source, b.constant(amount).value]
        replace(op, b.insert(ptx.instruction("shf.l.wrap.b32", operands)).results)
    if rotations:
        erase_dead_code(entry)


def _adds_to_product(value: SSAValue, depth: int = 2) -> bool:
    op = defining_op(value)
    if isinstance(op, arith.AddiOp) and depth:
        return any(_adds_to_product(each, depth - 1) for each in op.operands)
    return isinstance(op, arith.MuliOp) and literal(op.rhs) is not None
