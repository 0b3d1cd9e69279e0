"""Lanes that trade places in pairs, as the addresses of `shared[t ^ k]` do in a sorting network.

Such an access is one of consecutive values, with its values and its mask exchanged.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from ....dialects import kernel
from ....dialects.constants import defining_op, literal
from ....dialects.kernel.layout import lanes_of, size_of
from ....ir.builder import Builder, Term
from ....ir.rewriting import erase, walk
from ....ir.vectors import shuffle
from .addresses import address_of
from .partition import Partition
from .shapes import UNIFORM, VARYING, Shapes


class Exchange(NamedTuple):
    """Lane `n` has the address that lane `n ^ distance` has in an affine one of this stride.

    Attributes:
        ops: What computes the address. The first is the `xor`, and each other uses the one before.
        rest: The bits of the `xor`'s constant that change all lanes alike.
    """

    ops: Sequence[Operation]
    rest: int
    distance: int
    stride: int

    def lowest(self, scalar_of: Callable[[SSAValue], Term]) -> Term:
        """The first lane of the affine address."""
        value = scalar_of(self.ops[0].operands[0]) ^ self.rest
        for earlier, op in pairwise(self.ops):
            operands = [value if v.owner is earlier else scalar_of(v) for v in op.operands]
            value = value.builder.make(type(op), operands, op.results[0].type)
        return value


def isolate_exchanges(
    entry: kernel.FuncOp, partition: Partition, shapes: Shapes
) -> dict[Operation, Exchange]:
    """Each such access gets its own copy of those ops, so their operands reach its phase."""
    exchanges: dict[Operation, Exchange] = {}
    for op in walk(entry) if partition.rows == 1 else ():
        if not isinstance(op, kernel.LoadOp | kernel.StoreOp):
            continue
        found = _exchange_in(address_of(op.address)[0], shapes, partition.lanes)
        if found and found.stride == size_of(op.values[0].type) * len(op.values):
            pointer, mapping = defining_op(op.address), dict[SSAValue, SSAValue]()
            assert pointer is not None
            copies = [Builder.before(pointer).clone(each, mapping) for each in found.ops]
            shapes.add_varying([each.results[0] for each in copies])
            pointer.operands[0] = copies[-1].results[0]
            exchanges[op] = found._replace(ops=copies)
            for original in reversed(found.ops):
                if original.results[0].first_use is None:
                    erase(original)
    return exchanges


def _exchange_in(address: SSAValue, shapes: Shapes, lanes: int) -> Exchange | None:
    """Only an address of 32 bits will do, since no extension on the way then changes a step."""
    if address.type != i32:
        return None
    ops: list[Operation] = []
    value, factor = address, 1
    while value.type in (i32, i64) and shapes[value] == VARYING and (op := defining_op(value)):
        varying = [each for each in op.operands if shapes[each] != UNIFORM]
        if len(varying) != 1:
            return None
        ops.insert(0, op)
        value, constant = varying[0], literal(op.operands[-1])
        if isinstance(op, arith.XOrIOp) and constant is not None:
            step = shapes[value].stride or 0
            if step <= 0 or step.bit_count() > 1 or not shapes.is_multiple(value, step * lanes):
                return None
            distance = constant // step % lanes
            return Exchange(ops, constant - distance * step, distance, step * factor)
        if isinstance(op, arith.ShLIOp) and constant is not None and constant < 32:
            factor <<= constant
        elif isinstance(op, arith.MuliOp) and constant is not None:
            factor *= constant
        elif not isinstance(op, arith.AddiOp | arith.TruncIOp | arith.ExtSIOp | arith.ExtUIOp):
            return None
    return None


def exchange(vector: Term, distance: Term | int) -> Term:
    """Lane `n` gets lane `n ^ distance`, of which only the bits of a lane's number count."""
    lanes = lanes_of(vector.type)
    if isinstance(distance, int):
        return shuffle(vector, (lane ^ distance for lane in range(lanes)))
    for step in _steps(lanes):
        vector = (distance & step).ne(0).select(exchange(vector, step), vector)
    return vector


def exchange_bits(bits: Term, distance: Term | int, lanes: int) -> Term:
    for step in _steps(lanes):
        if isinstance(distance, int) and not distance & step:
            continue
        low = sum(1 << lane for lane in range(lanes) if not lane & step)
        moved = (bits & low) << step | bits >> step & low
        bits = moved if isinstance(distance, int) else (distance & step).ne(0).select(moved, bits)
    return bits


def _steps(lanes: int) -> list[int]:
    return [1 << bit for bit in range(lanes.bit_length() - 1)]
