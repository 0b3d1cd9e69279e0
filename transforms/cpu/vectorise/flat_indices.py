"""Runs a gang once for each row that its lanes fall in, where threads take apart a flat index.

    row = i / n; column = i % n;            if (n >= 16) do {
    for (k ...)                      =>       row = i / n of the first lane that is left;
      sum += a[row][k] * b[k][column];        if (i / n == row) { column = i - row * n; ... }
                                            } while (lanes are left);
                                            else the same as before

The row is then uniform and the column affine, so the loop needs no gather. GPU compilers know this
as a *waterfall loop*.
"""

from collections.abc import Collection, Sequence
from functools import reduce
from typing import cast

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Block, Operation, Region, SSAValue

from ....analysis.integers.transfer import operation_of
from ....analysis.symbolic.values import can_speculate
from ....dialects import kernel
from ....dialects.traits import has, is_pure
from ....ir.builder import Builder, Term
from ....ir.cloning import inputs_of
from ....ir.rewriting import defined_by, replace, walk
from .nesting import (
    STRUCTURE,
    consecutive_values,
    forward_slice,
    loop_around,
    varying_values,
    with_nested,
)
from .partition import FirstLaneOp
from .refusals import may_need_independence

_SHORTEST_ROW = 16
_MOST_COPIED_OPS = 400
_MOST_TRIED = 4


def split_by_rows(entry: kernel.FuncOp) -> None:
    """Takes a structured entry, and changes at most one place in it."""
    ops = list(walk(entry))
    divisions = [op for op in ops if operation_of(op) in ("sdiv", "udiv", "srem", "urem")]
    if not divisions or any(map(may_need_independence, ops)):
        return
    varying, consecutive = varying_values(ops), consecutive_values(ops)
    divisions = [
        op
        for op in divisions
        if op.operands[0] in consecutive and op.operands[1] not in varying
        if op.results[0].type == i32
    ]
    for first in divisions[:_MOST_TRIED]:
        alike = [op for op in divisions if op.operands[0] is first.operands[0]]
        if _try_to_split(first, alike):
            return


def _try_to_split(first: Operation, divisions: Sequence[Operation]) -> bool:
    dependent = forward_slice(op.results[0] for op in divisions)
    stretch = _stretch_from(first, dependent)
    moved: list[Operation] = []
    results: set[SSAValue] = set()
    for op in stretch:
        if op in divisions or not can_speculate(op) or not results.isdisjoint(inputs_of(op)):
            moved.append(op)
            results.update(op.results)
    within = set(with_nested(moved))
    defined = {value for op in within for value in defined_by(op)}
    divisions = [op for op in divisions if op in within and op.operands[1] not in defined]
    if (
        len(within) > _MOST_COPIED_OPS
        or not all(map(_is_plain, within))
        or not any(_loads_in_loop(op, dependent, within) for op in within)
        or any(use.operation not in within for value in results for use in value.uses)
    ):
        return False
    _build(Builder.after(stretch[-1]), moved, divisions)
    return True


def _stretch_from(first: Operation, values: Collection[SSAValue]) -> list[Operation]:
    """The ops of a block up to the last that uses one of these values, but for its terminator."""
    ops, end = [first], 1
    while (op := ops[-1].next_op) is not None and op.next_op is not None:
        ops.append(op)
        if any(value in values for value in inputs_of(op)):
            end = len(ops)
    return ops[:end]


def _is_plain(op: Operation) -> bool:
    """Whether it cannot tell which lanes run it together."""
    if isinstance(op, kernel.LoadOp | kernel.StoreOp):
        return op.order is None
    return isinstance(op, STRUCTURE) or (is_pure(op) and not has(op, kernel.Convergent))


def _loads_in_loop(
    op: Operation, values: Collection[SSAValue], loops: Collection[Operation]
) -> bool:
    return isinstance(op, kernel.LoadOp) and op.address in values and loop_around(op) in loops


def _build(b: Builder, ops: Sequence[Operation], divisions: Sequence[Operation]) -> None:
    are_long = reduce(Term.__and__, (b[op.operands[1]].sge(_SHORTEST_ROW) for op in divisions))
    split, plain = Builder(Block(), b.location), Builder(Block(), b.location)
    b.insert(scf.IfOp(are_long.value, [], Region(split.block), Region(plain.block)))

    trip = Builder(Block(), b.location)
    rows: dict[tuple[type[Operation], SSAValue], Term] = {}
    is_own, results = trip.constant(1, i1), list[Term]()
    for op in divisions:
        (index, length), operation = trip.terms(op.operands), operation_of(op) or ""
        key = arith.DivSIOp if operation.startswith("s") else arith.DivUIOp, length.value
        if key not in rows:
            own = trip[split.make(key[0], [index, length])]
            rows[key] = trip.make(FirstLaneOp, [own])
            is_own &= own.eq(rows[key])
        results.append(rows[key] if operation.endswith("div") else index - rows[key] * length)
    arm, copies = Builder(Block(), b.location), dict[SSAValue, SSAValue]()
    for op in ops:
        arm.clone(op, copies)
        op.detach()
        plain.block.add_op(op)
    for op, result in zip(divisions, results, strict=True):
        replace(cast(Operation, copies[op.results[0]].owner), [result.value])
    rest = Builder(Block(), b.location)
    trip.insert(scf.IfOp(is_own.value, [], Region(arm.block)))
    trip.insert(scf.ConditionOp((~is_own).value))
    split.insert(scf.WhileOp([], [], Region(trip.block), Region(rest.block)))
    for each in (arm, rest, split, plain):
        each.insert(scf.YieldOp())
