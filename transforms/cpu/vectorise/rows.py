"""Runs an op for each row of a gang that has several, and puts the rows' results together.

Arithmetic on vectors takes all rows at once. What is left is scalar arithmetic that differs by row,
range tests, and accesses. A load that is the same in all rows is made only once.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeVar

from xdsl.ir import Operation, SSAValue

from ....dialects import kernel
from ....dialects.kernel.layout import lanes_of
from ....ir.builder import Term
from ....ir.vectors import concatenate, join_bits
from .accesses import emit_access
from .addresses import address_of
from .arithmetic import emit_pure_op, is_tested_by_range
from .gang import Active, Gang, Join, Parts, Row
from .shapes import UNIFORM, VARYING

_Op = TypeVar("_Op", bound=Operation)


def emit_pure_op_by_rows(gang: Gang, op: Operation) -> None:
    if not gang.rows:
        emit_pure_op(gang, op)
    elif gang.shapes[op.results[0]].by_row or is_tested_by_range(gang.rows[0], op):
        _in_rows(gang, op, gang.rows if _differ(gang, op.operands) else gang.rows[:1], emit_pure_op)
    else:
        emit_pure_op(gang, op)


def emit_access_by_rows(gang: Gang, op: kernel.LoadOp | kernel.StoreOp) -> None:
    address, _ = address_of(op.address)
    if not gang.rows or gang.shapes[address] == UNIFORM:
        emit_access(gang, op)
        return
    rows, is_full = gang.rows, gang.active.is_full
    for row in rows:
        bits = (
            row.routines.bits(gang.b, row.all_lanes) if is_full else row.own_bits(gang.active.bits)
        )
        row.active = Active(bits, is_full)
    if op.results and op.order is None and not _differ(gang, [address]):
        if not is_full:
            rows[0].active = Active(reduce(Term.__or__, (row.active.bits for row in rows)))
        rows = rows[:1]
    _in_rows(gang, op, rows, _access_unless_idle if len(rows) > 1 and not is_full else emit_access)


def _differ(gang: Gang, values: Sequence[SSAValue]) -> bool:
    return any(gang.shapes[value].by_row or gang.shapes[value].stride is None for value in values)


def _access_unless_idle(row: Gang, op: kernel.LoadOp | kernel.StoreOp) -> None:
    join = Join(row, op.results)
    row.b.jump_if(row.active.bits.eq(0), join.block, *join.zeros(), likely=False)
    with row.scope():
        emit_access(row, op)
        join.jump(op.results)
    join.enter_and_define()


def _in_rows(gang: Gang, op: _Op, rows: Sequence[Row], emit: Callable[[Gang, _Op], None]) -> None:
    """If only one row is given, it stands for all."""
    for value in op.operands:  # An earlier phase's values are restored outside any row's branch.
        gang.parts(address_of(value)[0] if isinstance(value.type, kernel.PointerType) else value)
    results: list[list[Parts]] = []
    for row in rows:
        emit(row, op)
        results.append([row.parts(result) for result in op.results])
    results *= len(gang.rows) // len(rows)
    for result, of_rows in zip(op.results, zip(*results, strict=True), strict=True):
        parts = [part for each in of_rows for part in each]
        if gang.shapes[result] != VARYING:
            gang.define(result, *parts)
        elif lanes_of(parts[0].type):
            gang.define(result, concatenate(parts))
        else:
            gang.define(result, join_bits(parts, gang.partition.width))
