"""Choices that only affect speed: what to leave scalar, and how much code to give to LLVM."""

from collections.abc import Collection, Iterable, Mapping

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from ....analysis import LoopInfo
from ....analysis.trips import simulated_trips
from ....dialects import kernel, markers
from ....dialects.constants import defining_op
from ....dialects.kernel.ids import WARP_SIZE
from ....dialects.kernel.layout import is_float
from ....dialects.traits import has, is_pure
from ....ir.builder import predicate
from ....ir.rewriting import walk
from .addresses import address_of
from .exchanges import Exchange
from .nesting import STRUCTURE, body_of, condition_of, forward_slice, is_innermost, with_nested
from .partition import Partition
from .prefetching import choose_lane_prefetches, choose_prefetches
from .shapes import UNIFORM, VARYING, Shapes
from .streaming import Stream, confirm_streams
from .unrolling import find_realigned, find_unrolled

_MOST_TRIPS_OF_A_SHORT_LOOP = 32
_MOST_WEIGHT_WAITED_FOR, _MOST_WEIGHT_INLINED = 200, 600
_WIDEST_VALUE = 16
# In units of one op on vectors.
_COST_OF_A_CALL = 10
_COST_OF_A_GATHER = 3
_COST_IF_COUNTED = 6
"""A scalar loop with a counter runs ahead, and overlaps its loads."""
_COST_IF_RAGGED = 20
"""Many lanes of a gather are idle where each has loaded its number of trips, or has a stack."""
_COST_OF_LEAVING_A_ROW = 6
"""An access of neighbouring values would have to fetch a cache line for each."""

_LOAD_OR_STORE = kernel.LoadOp | kernel.StoreOp


def is_short(op: scf.WhileOp) -> bool:
    """Whether a loop holds no other and has a small trip count, so that it need not poll."""
    if not is_innermost(op):
        return False
    trips = LoopInfo(op).trips or simulated_trips(op, _MOST_TRIPS_OF_A_SHORT_LOOP)
    return trips is not None and trips <= _MOST_TRIPS_OF_A_SHORT_LOOP


def find_scattered(ops: Iterable[Operation], shapes: Shapes) -> Collection[SSAValue]:
    """What comes from a lane's own load or float, or from the lane times a large number."""

    def scatters(op: Operation) -> bool:
        if isinstance(op, arith.MuliOp):
            return any(shapes[operand].stride for operand in op.operands)
        if isinstance(op, arith.AddiOp):
            return any(abs(shapes[operand].stride or 0) > _WIDEST_VALUE for operand in op.operands)
        if not op.regions and any(map(is_float, op.operand_types)):
            return any(of in (i32, i64) for of in op.result_types)
        return isinstance(op, kernel.LoadOp | kernel.AtomicOp)

    results = (result for op in filter(scatters, ops) for result in op.results)
    return forward_slice(value for value in results if shapes[value] == VARYING)


def find_serial(
    entry: kernel.FuncOp, shapes: Shapes, scattered: Collection[SSAValue]
) -> set[Operation]:
    """The branches and loops that are to run for one lane at a time."""
    return {
        op
        for op in walk(entry)
        if (isinstance(op, scf.WhileOp) and _mostly_gathers(op, shapes, scattered))
        or (isinstance(op, scf.IfOp) and _is_for_one_lane(op, shapes))
    }


def _mostly_gathers(loop: scf.WhileOp, shapes: Shapes, scattered: Collection[SSAValue]) -> bool:
    if shapes[condition_of(loop)] == UNIFORM:
        return False
    gathers, work, has_stack, has_rows = 0, 0, False, False
    for op in walk(loop):
        if isinstance(op, _LOAD_OR_STORE) and op.order:
            return False
        if isinstance(op, _LOAD_OR_STORE | kernel.AtomicOp | kernel.CompareExchangeOp):
            if _is_on_own_stack(op, shapes):
                gathers, has_stack = gathers + 1, True
            elif op.operands[0] in scattered or _is_across_tile(op, shapes):
                gathers += 1
            elif shapes[op.operands[0]] != UNIFORM:
                work, has_rows = work + _COST_OF_LEAVING_A_ROW, True
        elif isinstance(op, func.CallOp) and shapes.is_pure(op):
            work += _COST_OF_A_CALL
        elif is_pure(op):
            is_varying = any(shapes[result] == VARYING for result in op.results)
            if is_varying and not isinstance(op, kernel.ToPointerOp):
                work += 1
        elif not isinstance(op, STRUCTURE):
            return False
    if not gathers or (not has_stack and any(map(_is_search, with_nested([loop])))):
        return False
    is_counted = LoopInfo(loop).test is not None
    if has_stack or (is_counted and condition_of(loop) in scattered):
        return work <= gathers * _COST_IF_RAGGED
    cost = _COST_IF_COUNTED if is_counted and not has_rows else _COST_OF_A_GATHER
    return work <= gathers * cost


def _is_search(op: Operation) -> bool:
    """Whether a loop ends by what it loads. Only many lanes at once then overlap their loads."""
    if not isinstance(op, scf.WhileOp) or not is_innermost(op):
        return False
    changing = forward_slice(op.before_region.block.args)
    loads = (each for each in walk(op) if isinstance(each, kernel.LoadOp))
    loaded = (value for each in loads if each.address in changing for value in each.results)
    return condition_of(op) in forward_slice(loaded)


def _is_across_tile(op: Operation, shapes: Shapes) -> bool:
    """Whether the lanes are in shared memory, and not known to be beside each other."""
    address, space = address_of(op.operands[0])
    stride = shapes[address].stride
    return space == kernel.Space.SHARED and (stride is None or abs(stride) > _WIDEST_VALUE)


def _is_on_own_stack(op: Operation, shapes: Shapes) -> bool:
    """Whether each lane is at a place of its own in a local array, as in a backtracking search."""
    address, space = address_of(op.operands[0])
    return space == kernel.Space.LOCAL and shapes[address].stride is None


def _is_for_one_lane(op: scf.IfOp, shapes: Shapes) -> bool:
    first, second = body_of(op.true_region), body_of(op.false_region)
    if op.results or (first and second) or not _singles_out(op.cond, bool(first), shapes):
        return False
    plain = STRUCTURE | _LOAD_OR_STORE | kernel.AtomicOp | kernel.CompareExchangeOp | kernel.FenceOp
    return all(
        isinstance(inner, plain) or (shapes.is_pure(inner) and not has(inner, kernel.Convergent))
        for inner in walk(op)
    )


def _singles_out(condition: SSAValue, holds: bool, shapes: Shapes) -> bool:
    """Whether one lane of a row is likely to be the only one in which a condition is so."""
    op = defining_op(condition)
    if isinstance(op, arith.AndIOp if holds else arith.OrIOp):
        return any(_singles_out(each, holds, shapes) for each in op.operands)
    if not isinstance(op, arith.CmpiOp) or predicate(op) != ("eq" if holds else "ne"):
        return False
    strides = [shapes[each].stride for each in op.operands]
    return None not in strides and shapes[condition] == VARYING


class Plan:
    """The choices for the accesses and loops of one entry.

    Attributes:
        scattered: The values that are unlikely to be consecutive across the lanes.
        serial: The branches and loops that run for one lane at a time.
        prefetches: For some accesses, what a later gang will need.
        lane_prefetches: For scattered stores, how many bytes ahead each lane prefetches.
        streams: The stores that may bypass the caches.
        exchanges: The accesses whose lanes are known to trade places.
        unrolled: The loops around barriers that LLVM is to unroll, and their trips.
        realigned: The loads in those loops that are made of two aligned ones.
        is_slow_to_optimise: Whether the first launch should run code that LLVM has not optimised.
        is_compact: Whether LLVM would take so long on the fastest code that it is to be shared.
    """

    def __init__(
        self,
        entry: kernel.FuncOp,
        partition: Partition,
        shapes: Shapes,
        serial: Collection[Operation],
        streams: Mapping[Operation, Stream],
        exchanges: Mapping[Operation, Exchange],
    ):
        self._shapes = shapes
        ops = list(walk(entry))
        self.scattered = find_scattered(ops, shapes)
        self.serial = serial
        self.prefetches = choose_prefetches(ops, partition, shapes, self.scattered)
        self.lane_prefetches = choose_lane_prefetches(ops, shapes, self.scattered)
        self.streams = confirm_streams(streams, ops, partition, shapes)
        self.exchanges = exchanges
        weight = sum(map(self._weight, ops)) * partition.lanes / WARP_SIZE
        self.is_compact = weight > _MOST_WEIGHT_INLINED
        self.is_slow_to_optimise = weight > _MOST_WEIGHT_WAITED_FOR
        self.unrolled = find_unrolled(() if self.is_compact else ops, partition, shapes)
        self.realigned = find_realigned(entry, self.unrolled, partition, shapes)

    def _weight(self, op: Operation) -> float:
        """About the milliseconds that LLVM takes for an op's fastest code, with 32 lanes."""
        shapes = self._shapes
        if isinstance(op, _LOAD_OR_STORE):
            shape = shapes[address_of(op.address)[0]].within_row
            is_irregular = shape.stride is None and op not in self.exchanges
            return 0.3 if shape == UNIFORM else 8 if is_irregular else 2
        if isinstance(op, scf.IfOp | scf.WhileOp):
            return 1 if shapes[condition_of(op)] == UNIFORM else 6
        is_varying = any(shapes[result] == VARYING for result in op.results)
        return (60 if markers.COLLECTIVE in op.attributes else 0.4) if is_varying else 0.05
