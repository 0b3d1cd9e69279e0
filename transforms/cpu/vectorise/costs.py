"""Choices that only affect speed: the width of a gang, what to prefetch, what not to vectorise."""

from collections.abc import Collection, Sequence

from xdsl.dialects import arith, func, scf
from xdsl.ir import Operation, SSAValue

from ....analysis import LoopInfo
from ....dialects import kernel, markers
from ....dialects.constants import defining_op
from ....dialects.kernel.functions import launch_bound
from ....dialects.kernel.ids import WARP_SIZE
from ....dialects.kernel.layout import is_float, size_of
from ....dialects.traits import has, is_pure
from ....ir.rewriting import walk
from .addresses import address_of, offset_of
from .nesting import WhileLoop, ancestors, condition_of, forward_slice
from .partition import WIDTHS, Partition
from .shapes import UNIFORM, VARYING, Shapes

CACHE_LINE = 64
_LEAST_PREFETCH_DISTANCE = 256
_MOST_FLOATS_OF_A_SMALL_KERNEL = 150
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
    if not lanes:
        registers = 32 if register_bits == 512 else 16
        lanes = min(_interleave_count(ops, registers) * lanes_per_register, WIDTHS[-1])
        import os; lanes = int(os.environ.get("L", lanes))
    return Partition.cheapest(block, lanes_per_register, lanes).widened(lanes)


def _needs_whole_warp(op: Operation) -> bool:
    if isinstance(op, _LOAD_OR_STORE):
        # Older code leaves it to `volatile` to keep the lanes of a warp in step.
        return op.order is not None
    return has(op, kernel.Convergent) and not has(op, kernel.Barrier)


def _interleave_count(ops: Sequence[Operation], registers: int) -> int:
    """How many registers each vector is to fill."""
    varying = forward_slice(value for op in ops if has(op, kernel.Varying) for value in op.results)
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


class Plan:
    """The choices for the accesses and loops of one entry.

    Attributes:
        scattered: The values that depend on what each lane has loaded for itself.
        scalar_loops: The divergent loops that mostly gather. They run for one lane at a time.
        prefetches: For some accesses, how many bytes ahead a later block will come by.
        is_compact: Whether LLVM would take so long on the fastest code that it is to be shared.
    """

    def __init__(self, entry: kernel.FuncOp, partition: Partition, shapes: Shapes):
        self._shapes = shapes
        ops = list(walk(entry))
        loads = [op for op in ops if isinstance(op, kernel.LoadOp | kernel.AtomicOp)]
        loaded = [result for op in loads for result in op.results]
        self.scattered = forward_slice(value for value in loaded if shapes[value] == VARYING)
        loops = [op for op in ops if isinstance(op, scf.WhileOp)]
        self.scalar_loops = set(filter(self._mostly_gathers, loops))
        self.prefetches = self._choose_prefetches(ops, partition)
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

    def _choose_prefetches(
        self, ops: Sequence[Operation], partition: Partition
    ) -> dict[Operation, int]:
        """Hardware follows a few streams, but not a tile's many rows, nor across long phases."""
        has_barriers = any(isinstance(op, kernel.BarrierOp) for op in ops)
        is_one_row = partition.most == partition.per_row
        if partition.block is None or (is_one_row and not has_barriers):
            return {}
        distances: dict[Operation, int] = {}
        lines: set[tuple[SSAValue, int]] = set()
        for op in ops:
            if not isinstance(op, _LOAD_OR_STORE) or _is_in_loop(op):
                continue
            address, space = address_of(op.address)
            if space not in (kernel.Space.GLOBAL, kernel.Space.GENERIC):
                continue
            shape, size = self._shapes[address], size_of(op.values[0].type) * len(op.values)
            is_contiguous = (shape.stride or 0) * (shape.scale or 1) == size
            line = address, (offset_of(op) + CACHE_LINE // 2) // CACHE_LINE
            if is_contiguous and line not in lines:
                lines.add(line)
                distances[op] = max(partition.row * size, _LEAST_PREFETCH_DISTANCE)
        return distances


def _is_in_loop(op: Operation) -> bool:
    return any(isinstance(around, scf.WhileOp) for around in ancestors(op))
