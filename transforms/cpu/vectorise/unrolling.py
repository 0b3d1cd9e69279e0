"""Unrolls the short loops around barriers by which blocks reduce and scan.

    for (int gap = 128; gap > 0; gap /= 2) {
      if (t < gap) sums[t] += sums[t + gap];
      __syncthreads();
    }

LLVM does the unrolling, so it costs no ops here. In each copy, the masks and the addresses in
shared memory are then constants, and LLVM passes values from trip to trip in registers.
"""

from collections.abc import Collection, Sequence

from xdsl.dialects import scf
from xdsl.ir import Attribute, Operation, SSAValue

from ....analysis.trips import simulated_trips
from ....dialects import kernel
from ....dialects.constants import literal
from ....dialects.kernel.layout import element_of, lanes_of, size_of
from ....ir.builder import Term
from ....ir.rewriting import walk
from ....ir.vectors import concatenate, shuffle
from .addresses import address_of
from .nesting import WhileLoop, forward_slice, is_innermost
from .partition import GangOp, LaneOp, Partition
from .routines import Routines
from .shapes import Shapes

_MOST_TRIPS = 11
"""Enough to halve the largest block down to one thread."""
_MOST_OPS = 3000
"""In all trips and gangs together."""


def find_unrolled(
    ops: Sequence[Operation], partition: Partition, shapes: Shapes
) -> dict[Operation, int]:
    """Each loop with its trips. If threads may exit, LLVM splits a loop, and loses count."""
    loops: dict[Operation, int] = {}
    if partition.block is None or any(isinstance(op, kernel.ExitOp) for op in ops):
        return loops
    for loop in (op for op in ops if isinstance(op, scf.WhileOp) and is_innermost(op)):
        within = list(walk(loop))
        if any(_may_gather(op, shapes) for op in within):
            continue
        if not any(isinstance(op, kernel.BarrierOp) for op in within):
            continue
        trips = simulated_trips(loop, _MOST_TRIPS)
        if trips is not None and trips * len(within) * partition.most <= _MOST_OPS:
            loops[loop] = trips
    return loops


def _may_gather(op: Operation, shapes: Shapes) -> bool:
    """Copies of such an access take long to compile, and gain nothing."""
    is_access = isinstance(op, kernel.LoadOp | kernel.StoreOp)
    return is_access and shapes[address_of(op.address)[0]].stride is None


def find_realigned(
    entry: kernel.FuncOp, unrolled: Collection[Operation], partition: Partition, shapes: Shapes
) -> set[Operation]:
    """The loads of consecutive shared values whose address is a constant in each copy of a loop."""
    if not unrolled or not partition.is_one_row:
        return set()
    sources = (value for op in walk(entry) for value in _unknowns(op, unrolled, shapes))
    unknown = forward_slice((*entry.args, *sources))
    loads = (op for loop in unrolled for op in walk(loop) if isinstance(op, kernel.LoadOp))
    return {
        op
        for op in loads
        for address, space in [address_of(op.address)]
        if space == kernel.Space.SHARED and op.order is None and len(op.values) == 1
        if address not in unknown and shapes[address].stride == size_of(op.values[0].type)
    }


def _unknowns(op: Operation, unrolled: Collection[Operation], shapes: Shapes) -> Sequence[SSAValue]:
    """The values that an op brings in and that LLVM cannot know, even after unrolling."""
    if isinstance(op, scf.WhileOp):
        return () if op in unrolled else WhileLoop(op).before.args
    if isinstance(op, GangOp | LaneOp | kernel.AddressOfOp) or (op.operands and shapes.is_pure(op)):
        return ()
    return [value for value in op.results if literal(value) is None]


def load_realigned(routines: Routines, address: Term, of: Attribute) -> Term:
    """Loads the two aligned vectors of shared memory around an address, and shifts them.

    A load that straddles two recent stores would have to wait until both have reached the cache.
    """
    size, lanes = size_of(of), lanes_of(of)

    def build(address: Term) -> list[Term]:
        start = (address & -size).to_pointer(kernel.Space.SHARED)
        both = concatenate([start.load(of), start.load(of, size)])
        for step in (1 << bit for bit in range(lanes.bit_length() - 1)):
            shifted = shuffle(both, ((lane + step) % (2 * lanes) for lane in range(2 * lanes)))
            both = (address & step * size // lanes).ne(0).select(shifted, both)
        return [shuffle(both, range(lanes))]

    return routines.call(f"load.realigned.{element_of(of)}", [address], [of], build)[0]
