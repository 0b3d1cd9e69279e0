"""Merges a thread's accesses of neighbouring values, where the lanes' addresses lie far apart.

    %a = kernel.load %p                 =>      %a, %b, %c = kernel.load %p
    %b = kernel.load %p offset(4)
    %c = kernel.load %p offset(8)

Such are the fields of a struct, or the trips of an unrolled loop along the thread's own row. One
short vector for each lane then replaces several gathers. The new ops need not be aligned, and may
move any number of values, so they do not verify. They exist only while the pass runs.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ....analysis.pointers.objects import may_meet
from ....dialects import kernel
from ....dialects.constants import defining_op, signed_literal
from ....dialects.kernel import Space
from ....dialects.kernel.layout import size_of
from ....ir.builder import Builder
from ....ir.rewriting import erase, replace
from .addresses import address_of, offset_of
from .shapes import UNIFORM, Shapes

_MOST_VALUES = 8

_SCALING = (
    arith.AddiOp | arith.MuliOp | arith.ShLIOp | arith.ExtSIOp | arith.ExtUIOp | arith.TruncIOp
)
_Access = kernel.LoadOp | kernel.StoreOp


class _Kind(NamedTuple):
    """What the accesses have in common that may be merged."""

    is_store: bool
    is_invariant: bool
    space: Space
    base: SSAValue
    type: Attribute


def merge_accesses(
    block: Block, shapes: Shapes, scattered: Collection[SSAValue], serial: Collection[Operation]
) -> None:
    """`scattered` are the addresses that are unlikely to be consecutive. `serial` ops are kept."""
    for kind, accesses in list(_movable_together(block, shapes)):
        shape, most = shapes[kind.base], _MOST_VALUES
        if shape.stride is not None:
            most = min(most, abs(shape.stride * (shape.scale or 1)) // size_of(kind.type))
        elif kind.base not in scattered:
            most = min(most, _least_step(kind.base, shapes) // size_of(kind.type))
        for run in _runs(accesses, most):
            if len(run) > 1:
                _merge(run, [op for op in accesses if op in run], shapes)
    for region in (region for op in block.ops if op not in serial for region in op.regions):
        if region.first_block is not None:
            merge_accesses(region.block, shapes, scattered, serial)


def _least_step(address: SSAValue, shapes: Shapes) -> int:
    """The factor by which an address is scaled. Two lanes that differ are so far apart."""
    step = 1
    while (op := defining_op(address)) is not None:
        varying = [each for each in op.operands if shapes[each] != UNIFORM]
        if len(varying) != 1 or not isinstance(op, _SCALING):
            break
        if isinstance(op, arith.MuliOp | arith.ShLIOp):
            amount = signed_literal(op.rhs) or 0
            step *= max(abs(amount), 1) if isinstance(op, arith.MuliOp) else 1 << amount % 32
        address = varying[0]
    return step


def _place(op: _Access) -> tuple[SSAValue, int]:
    """The address as a base and a constant."""
    base, offset = address_of(op.address)[0], offset_of(op)
    while isinstance(sum_op := defining_op(base), arith.AddiOp):
        if (constant := signed_literal(sum_op.rhs)) is None:
            break
        base, offset = sum_op.lhs, offset + constant
    return base, offset


def _movable_together(block: Block, shapes: Shapes) -> Iterator[tuple[_Kind, list[_Access]]]:
    """Accesses of one kind, in their order, with nothing between them that they depend on."""
    pending: dict[_Kind, list[_Access]] = {}
    for op in block.ops:
        if shapes.is_pure(op) and not op.regions:
            continue
        if not isinstance(op, _Access) or op.order is not None:
            yield from pending.items()
            pending = {}
            continue
        is_store, (_, space) = isinstance(op, kernel.StoreOp), address_of(op.address)
        is_invariant = isinstance(op, kernel.LoadOp) and op.invariant is not None
        own = _Kind(is_store, is_invariant, space, _place(op)[0], op.values[0].type)
        for other in [each for each in pending if each != own and _may_conflict(own, each)]:
            yield other, pending.pop(other)
        if is_store and own in pending and any(_overlap(op, each) for each in pending[own]):
            yield own, pending.pop(own)
        if own.type != i1 and size_of(own.type) <= 8:
            pending.setdefault(own, []).append(op)
    yield from pending.items()


def _may_conflict(first: _Kind, second: _Kind) -> bool:
    if first.is_invariant or second.is_invariant or not (first.is_store or second.is_store):
        return False
    return may_meet(first.space, second.space)


def _extent(op: _Access) -> range:
    _, start = _place(op)
    return range(start, start + len(op.values) * size_of(op.values[0].type))


def _overlap(first: _Access, second: _Access) -> bool:
    one, other = _extent(first), _extent(second)
    return one.start < other.stop and other.start < one.stop


def _runs(accesses: Sequence[_Access], most: int) -> Iterator[list[_Access]]:
    """Accesses that follow each other in memory, with at most this many values."""
    run: list[_Access] = []
    for op in sorted(accesses, key=lambda op: _extent(op).start):
        is_full = sum(len(each.values) for each in (*run, op)) > most
        if run and (is_full or _extent(run[-1]).stop != _extent(op).start):
            yield run
            run = []
        run.append(op)
    yield run


def _merge(run: Sequence[_Access], in_time: Sequence[_Access], shapes: Shapes) -> None:
    """Loads move up to the first of them, and stores down to the last."""
    is_store = isinstance(run[0], kernel.StoreOp)
    leader = in_time[-1 if is_store else 0]
    offset = offset_of(leader) + _extent(run[0]).start - _extent(leader).start
    b, values = Builder.before(leader), [value for op in run for value in op.values]
    if is_store:
        b.insert(kernel.StoreOp(leader.address, *values, offset=offset))
        for op in run:
            erase(op)
        return
    merged = b.insert(kernel.LoadOp(leader.address, *(v.type for v in values), offset=offset))
    shapes.add_varying(merged.results)
    results = iter(merged.results)
    for op in run:
        replace(op, [next(results) for _ in op.results])
