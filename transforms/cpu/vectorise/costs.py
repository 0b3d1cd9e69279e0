"""Choices that only affect speed: the width of a gang, what to prefetch, what not to vectorise."""

from collections.abc import Collection, Iterable, Sequence

from xdsl.dialects import arith, func, scf
from xdsl.ir import Operation, SSAValue

from ....analysis import LoopInfo
from ....dialects import kernel, markers
from ....dialects.constants import defining_op
from ....dialects.kernel.functions import launch_bound
from ....dialects.kernel.ids import WARP_SIZE
from ....dialects.kernel.layout import is_float
from ....dialects.traits import has, is_pure
from ....ir.rewriting import walk
from .addresses import address_of
from .nesting import WhileLoop, condition_of, forward_slice
from .partition import Partition
from .prefetching import choose_prefetches
from .shapes import UNIFORM, VARYING, Shapes

_MOST_FLOATS_OF_A_SMALL_KERNEL = 150
_MOST_ACCESSES_OF_A_SMALL_KERNEL = 40
_VALUES_THAT_OUTWEIGH_AN_ACCESS = 20
_SPARE_REGISTERS = {128: 16, 256: 16, 512: 28}
"""By their width, how many registers the values that live throughout a loop may take."""
_MOST_TRIPS_OF_A_SHORT_LOOP = 32
_MOST_WEIGHT_INLINED = 600
# In units of one op on vectors.
_COST_OF_A_CALL = 10
_COST_OF_A_GATHER = 3

_LOAD_OR_STORE = kernel.LoadOp | kernel.StoreOp
_STRUCTURE = scf.IfOp | scf.WhileOp | scf.ConditionOp | scf.YieldOp


def choose_gangs(entry: kernel.FuncOp, register_bits: int, lanes: int | None) -> Partition:
    """More lanes share the scalar work and hide latency, until they no longer fit in registers.

    With `lanes`, a gang has at most that many, unless it must be a warp.
    """
    block, ops = launch_bound(entry, "block"), list(walk(entry))
    if any(map(_needs_whole_warp, ops)):
        return Partition.into_warps(block)
    lanes_per_register = register_bits // 32
    if lanes:
        return Partition.cheapest(block, lanes_per_register, lanes).widened(lanes)
    varying = forward_slice(value for op in ops if has(op, kernel.Varying) for value in op.results)
    accesses = sum(isinstance(op, _LOAD_OR_STORE) and op.address in varying for op in ops)
    is_small = accesses <= _MOST_ACCESSES_OF_A_SMALL_KERNEL
    lanes = _interleave_count(ops, varying, _SPARE_REGISTERS[register_bits]) * lanes_per_register
    import os

    lanes = int(os.environ.get("L", lanes))
    gangs = Partition.cheapest(
        block, lanes_per_register, lanes if is_small else min(lanes, WARP_SIZE)
    )
    computes = len(varying) >= _VALUES_THAT_OUTWEIGH_AN_ACCESS * accesses
    return gangs.widened(lanes) if is_small and _rows_stay_together(ops, computes) else gangs


def _rows_stay_together(ops: Sequence[Operation], without_loops: bool) -> bool:
    """Whether there are loops, and none would become divergent if a gang had several rows."""
    ids = [op for op in ops if isinstance(op, kernel.ThreadIdOp)]
    by_lane = forward_slice(op.result for op in ids if op.axis.data == kernel.Axis.X)
    by_row = forward_slice(op.result for op in ids if op.axis.data != kernel.Axis.X)
    conditions = [condition_of(op) for op in ops if isinstance(op, scf.WhileOp)]
    if not conditions:
        return without_loops
    return all(each in by_lane or each not in by_row for each in conditions)


def _needs_whole_warp(op: Operation) -> bool:
    if isinstance(op, _LOAD_OR_STORE):
        # Older code leaves it to `volatile` to keep the lanes of a warp in step.
        return op.order is not None
    return has(op, kernel.Convergent) and not has(op, kernel.Barrier)


def _interleave_count(
    ops: Sequence[Operation], varying: Collection[SSAValue], registers: int
) -> int:
    """How many registers each vector is to fill."""
    loops = [op for op in ops if isinstance(op, scf.WhileOp)]
    pressure = max((_register_pressure(loop, varying) for loop in loops), default=0)
    floats = sum(is_float(value.type) for value in varying)
    if 4 * pressure <= registers and floats <= _MOST_FLOATS_OF_A_SMALL_KERNEL:
        return 4
    return 2 if 2 * pressure <= registers else 1


def _register_pressure(op: scf.WhileOp, varying: Collection[SSAValue]) -> int:
    """About how many vectors stay in registers throughout a loop. Counters and pointers do not."""
    loop = WhileLoop(op)
    forwarding = loop.forwarding()
    count = 0
    for argument, value in zip(loop.before.args, loop.carried, strict=True):
        step = defining_op(forwarding.get(value, value))
        if argument in varying and not isinstance(step, arith.AddiOp | kernel.OffsetOp):
            count += 1
    used = {value for inner in walk(op) for value in inner.operands if value in varying}
    invariants = [value for value in used if not op.is_ancestor(value.owner)]
    return count + sum(is_float(value.type) for value in invariants)


def is_short(op: scf.WhileOp) -> bool:
    """Whether a loop holds no other and has a small trip count, so that it need not poll."""
    trips = LoopInfo(op).trips
    if trips is None or trips > _MOST_TRIPS_OF_A_SHORT_LOOP:
        return False
    return not any(isinstance(inner, scf.WhileOp) for inner in walk(op))


def find_scattered(ops: Iterable[Operation], shapes: Shapes) -> Collection[SSAValue]:
    """What depends on a value that each lane has loaded, or on the lane times an unknown number."""

    def scatters(op: Operation) -> bool:
        if isinstance(op, arith.MuliOp):
            return any(shapes[operand].stride for operand in op.operands)
        return isinstance(op, kernel.LoadOp | kernel.AtomicOp)

    results = (result for op in filter(scatters, ops) for result in op.results)
    return forward_slice(value for value in results if shapes[value] == VARYING)


class Plan:
    """The choices for the accesses and loops of one entry.

    Attributes:
        scattered: The values that are unlikely to be consecutive across the lanes.
        scalar_loops: The divergent loops that mostly gather. They run for one lane at a time.
        prefetches: For some accesses, how many bytes ahead a later block will come by.
        streams: The stores that may bypass the caches.
        is_compact: Whether LLVM would take so long on the fastest code that it is to be shared.
    """

    def __init__(
        self,
        entry: kernel.FuncOp,
        partition: Partition,
        shapes: Shapes,
        streams: Collection[Operation],
    ):
        self._shapes = shapes
        ops = list(walk(entry))
        self.scattered = find_scattered(ops, shapes)
        loops = [op for op in ops if isinstance(op, scf.WhileOp)]
        self.scalar_loops = set(filter(self._mostly_gathers, loops))
        self.prefetches = choose_prefetches(ops, partition, shapes)
        self.streams = streams
        weight = sum(map(self._weight, ops)) * partition.lanes / WARP_SIZE
        self.is_compact = weight > _MOST_WEIGHT_INLINED

    def _weight(self, op: Operation) -> float:
        """About the milliseconds that LLVM takes for an op's fastest code, with 32 lanes."""
        shapes = self._shapes
        if isinstance(op, _LOAD_OR_STORE):
            shape = shapes[address_of(op.address)[0]].within_row
            return 0.3 if shape == UNIFORM else 8 if shape.stride is None else 2
        if isinstance(op, scf.IfOp | scf.WhileOp):
            return 1 if shapes[condition_of(op)] == UNIFORM else 6
        is_varying = any(shapes[result] == VARYING for result in op.results)
        return (60 if markers.COLLECTIVE in op.attributes else 0.4) if is_varying else 0.05

    def _mostly_gathers(self, loop: scf.WhileOp) -> bool:
        shapes = self._shapes
        if shapes[condition_of(loop)] == UNIFORM:
            return False
        gathers = work = 0
        for op in walk(loop):
            if isinstance(op, _LOAD_OR_STORE) and op.order:
                return False
            if isinstance(op, _LOAD_OR_STORE | kernel.AtomicOp | kernel.CompareExchangeOp):
                if op.operands[0] in self.scattered:
                    gathers += 1
            elif isinstance(op, func.CallOp) and shapes.is_pure(op):
                work += _COST_OF_A_CALL
            elif is_pure(op):
                is_varying = any(shapes[result] == VARYING for result in op.results)
                if is_varying and not isinstance(op, kernel.ToPointerOp):
                    work += 1
            elif not isinstance(op, _STRUCTURE):
                return False
        return gathers > 0 and work <= _COST_OF_A_GATHER * gathers
