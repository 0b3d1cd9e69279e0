"""Chooses the size of a gang. More lanes share the scalar work and hide latency.

But they must fit in the registers, and the rows of memory that they walk must fit in the cache.
"""

from collections.abc import Collection, Iterator, Sequence

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import f64
from xdsl.ir import Operation, SSAValue

from ....analysis.integers.transfer import operation_of
from ....dialects import kernel
from ....dialects.constants import defining_op, literal
from ....dialects.kernel.functions import launch_bound
from ....dialects.kernel.ids import WARP_SIZE
from ....dialects.kernel.layout import is_float
from ....dialects.traits import has
from ....ir.rewriting import walk
from .nesting import (
    WhileLoop,
    condition_of,
    consecutive_values,
    forward_slice,
    is_in_loop,
    varying_values,
)
from .partition import WIDTHS, Partition
from .target import REGISTERS

_MOST_FLOATS, _MOST_LIVE_FLOATS = 150, 9
"""A kernel gives each vector four registers only with so few floats, in all and at once."""
_MOST_ACCESSES = 40
"""A kernel with more would take too long to compile with more lanes than a warp, or with rows."""
_VALUES_THAT_OUTWEIGH_AN_ACCESS = 20
_TEAM_SIZES = (16, WARP_SIZE)

_LOAD_OR_STORE = kernel.LoadOp | kernel.StoreOp
_SHARED = kernel.pointer(kernel.Space.SHARED)


def choose_gangs(entry: kernel.FuncOp, register_bits: int, lanes: int | None) -> Partition:
    """With `lanes`, a gang has at most that many, unless it must be a warp."""
    block, ops = launch_bound(entry, "block"), list(walk(entry))
    if any(map(_needs_whole_warp, ops)):
        return Partition.into_warps(block)
    lanes_per_register = register_bits // 32
    if lanes:
        return Partition.cheapest(block, lanes_per_register, lanes).widened(lanes)
    if _walks_own_rows(ops):
        return Partition.cheapest(block, lanes_per_register, lanes_per_register)

    varying = varying_values(ops)
    loops = [op for op in ops if isinstance(op, scf.WhileOp)]
    registers = REGISTERS[register_bits]
    count = _registers_for_each_vector(loops, varying, registers)
    accesses = sum(isinstance(op, _LOAD_OR_STORE) and op.address in varying for op in ops)
    most = min([WIDTHS[-1] if accesses <= _MOST_ACCESSES else WARP_SIZE, *_team_sizes(ops)])
    gangs = Partition.cheapest(
        block, lanes_per_register, min(min(count, 4) * lanes_per_register, most)
    )

    ids = [op for op in ops if isinstance(op, kernel.ThreadIdOp)]
    by_lane = forward_slice(op.result for op in ids if op.axis.data == kernel.Axis.X)
    by_row = forward_slice(op.result for op in ids if op.axis.data != kernel.Axis.X)
    would_diverge = any(each in by_row and each not in by_lane for each in map(condition_of, loops))
    computes = bool(loops) or len(varying) >= _VALUES_THAT_OUTWEIGH_AN_ACCESS * accesses
    if accesses <= _MOST_ACCESSES and computes and not would_diverge:
        count = _registers_for_each_vector(loops, varying, registers - 1)  # Rows need some more.
        return gangs.widened(min(count * lanes_per_register, most))
    return gangs


def _needs_whole_warp(op: Operation) -> bool:
    if isinstance(op, _LOAD_OR_STORE):
        # Older code leaves it to `volatile` to keep the lanes of a warp in step.
        return op.order is not None
    return has(op, kernel.Convergent) and not has(op, kernel.Barrier)


def _team_sizes(ops: Sequence[Operation]) -> Iterator[int]:
    """Where a loop has `t / 32` choose its data and `t % 32` walk it, a gang is one such team."""
    consecutive = consecutive_values(ops)
    for op in ops:
        if len(op.operands) != 2 or op.operands[0] not in consecutive:
            continue
        constant = literal(op.operands[1]) or 0
        if operation_of(op) in ("sshr", "ushr") and constant < WARP_SIZE:
            size = 1 << constant
        else:
            size = constant + 1 if isinstance(op, arith.AndIOp) else 0
        if size in _TEAM_SIZES and any(map(_is_address_in_loop, forward_slice(op.results))):
            yield size


def _is_address_in_loop(value: SSAValue) -> bool:
    users = (use.operation for use in value.uses if use.index == 0)
    return any(isinstance(op, _LOAD_OR_STORE) and is_in_loop(op) for op in users)


def _walks_own_rows(ops: Sequence[Operation]) -> bool:
    """Whether a loop loads at the lane times an unknown number. Such rows may share a cache set."""
    consecutive = consecutive_values(ops)
    rows = forward_slice(
        op.result
        for op in ops
        if isinstance(op, arith.MuliOp) and sum(each in consecutive for each in op.operands) == 1
        if all(literal(each) is None for each in op.operands)
    )
    loads = (op for op in ops if isinstance(op, kernel.LoadOp) and op.address.type != _SHARED)
    return any(op.address in rows and is_in_loop(op) for op in loads)


def _registers_for_each_vector(
    loops: Sequence[scf.WhileOp], varying: Collection[SSAValue], registers: int
) -> int:
    pressure = max((_register_pressure(loop, varying) for loop in loops), default=0)
    peak = max((_most_live_floats(loop, varying) for loop in loops), default=0)
    floats = sum(_registers(value) for value in varying if is_float(value.type))
    if 4 * pressure <= registers and peak <= _MOST_LIVE_FLOATS and floats <= _MOST_FLOATS:
        return 8 if pressure == 1 else 4
    return 2 if 2 * pressure <= registers else 1


def _register_pressure(op: scf.WhileOp, varying: Collection[SSAValue]) -> int:
    """About how many vectors stay in registers throughout a loop. Counters and pointers do not."""
    loop = WhileLoop(op)
    forwarding = loop.forwarding()
    count = 0
    for argument, value in zip(loop.before.args, loop.carried, strict=True):
        step = defining_op(forwarding.get(value, value))
        is_counter = isinstance(step, arith.AddiOp | kernel.OffsetOp) and argument in step.operands
        if argument in varying and not is_counter:
            count += _registers(argument)
    used = {value for inner in walk(op) for value in inner.operands if value in varying}
    invariants = [value for value in used if not op.is_ancestor(value.owner)]
    return count + sum(_registers(value) for value in invariants if is_float(value.type))


def _most_live_floats(loop: scf.WhileOp, varying: Collection[SSAValue]) -> int:
    """It takes the loop's ops in the order of the text, as if it had no branch."""
    ops = list(walk(loop))
    used = (value for op in ops for value in op.operands if not loop.is_ancestor(value.owner))
    live, most = {value for value in used if value in varying and is_float(value.type)}, 0
    for op in reversed(ops):
        live.difference_update(op.results)
        if not isinstance(op, scf.YieldOp) or op.parent_op() is not loop:
            live.update(value for value in op.operands if value in varying and is_float(value.type))
        most = max(most, sum(map(_registers, live)))
    return most


def _registers(value: SSAValue) -> int:
    """How many a value takes where an `f32` takes one."""
    return 2 if value.type == f64 else 1
