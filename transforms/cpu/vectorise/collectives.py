"""The ops in which lanes combine their values: warp operations, and atomics on one place.

A warp operation needs a gang that is a warp, with all the lanes that it names active or gone.
"""

from collections.abc import Callable
from functools import partial

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, f32, f64, i1, i32, i64
from xdsl.ir import Operation

from ....dialects import kernel
from ....dialects.kernel import Shuffle, Update, Vote
from ....dialects.kernel.ids import WARP_SIZE
from ....dialects.kernel.layout import element_of, lanes_of, size_of, vector_of
from ....ir.builder import Term
from ....ir.equivalents import shuffle_control
from ....ir.vectors import (
    Buffer,
    concatenate,
    extract,
    lane_by_lane,
    pack,
    reduce,
    series,
    shuffle,
    splat,
    split,
    unpack,
)
from ..expand.effects import atomic_sum, source_lane, update_float
from ..expand.matrices import fixed_sources
from ..fission.waits import COMBINE, vote_result
from ..profile.reports import report_count
from .accesses import scalarise
from .addresses import address_of
from .arithmetic import rebuild
from .gang import Gang
from .routines import Routines
from .shapes import UNIFORM


def _identity(update: Update, width: int) -> int | None:
    """The operand that changes nothing, if the update is one that can be done in any order."""
    match update:
        case Update.ADD | Update.OR | Update.XOR | Update.UMAX:
            return 0
        case Update.AND | Update.UMIN:
            return -1
        case Update.MIN:
            return (1 << (width - 1)) - 1
        case Update.MAX:
            return 1 << (width - 1)
        case _:
            return None


def _reduce_lanes(update: Update, values: Term, bits: Term) -> Term:
    """The result of an update over the lanes in `bits`."""
    mask = unpack(bits, lanes_of(values.type))
    return reduce(mask.select(values, _identity(update, values.width) or 0), COMBINE[update])


def emit_warp_op(gang: Gang, op: kernel.WarpOp) -> None:
    match op:
        case kernel.ShuffleOp():
            result = _shuffle(gang, op)
        case kernel.VoteOp():
            group = _group(gang, op)
            votes = _splat_like(gang.bits(op.condition), group) & group
            result = vote_result(op.kind.data, votes, group)
        case kernel.MatchOp():
            result = _match(gang, op)
        case kernel.WarpReduceOp():
            result = _warp_reduce(gang, op)
        case kernel.ActiveMaskOp():
            result = gang.active.bits
        case _:  # Lanes in lockstep have nothing to synchronise.
            return
    gang.define(op.results[0], result)


def emit_count(gang: Gang, op: kernel.CountOp) -> None:
    lanes = gang.active.bits
    chosen = lanes if op.condition is None else gang.active_where(op.condition)
    values = None if op.value is None else gang.vector(op.value)
    report_count(op, gang.routines.symbols, lanes, chosen, values)


def _splat_like(scalar: Term, model: Term) -> Term:
    lanes = lanes_of(model.type)
    return splat(scalar, lanes) if lanes else scalar


def _group(gang: Gang, op: kernel.VoteOp | kernel.MatchOp | kernel.WarpReduceOp) -> Term:
    """The lanes that take part: a scalar, or a vector if the lanes name different ones."""
    if op.mask is None:
        return gang.active.bits
    named = gang.scalar_or_vector(op.mask)
    return named & _splat_like(gang.active.bits, named)


def _shuffle(gang: Gang, op: kernel.ShuffleOp) -> Term:
    if gang.shapes[op.value] == UNIFORM:
        return gang.scalar(op.value)
    values, kind, width = gang.vector(op.value), op.kind.data, op.width.value.data
    if gang.shapes[op.result] == UNIFORM:
        return extract(values, gang.scalar(op.lane) & (gang.lanes - 1))
    if sources := fixed_sources(op):
        return shuffle(values, sources)
    if (operand := gang.shapes.constant(op.lane)) is not None:
        operand %= WARP_SIZE
        sources = [_constant_source(kind, lane, operand, width) for lane in range(WARP_SIZE)]
        return shuffle(values, sources)

    name = f"shuffle.{kind}{width}.{op.value.type}"
    build = partial(_shuffle_by_lanes, gang.routines, kind, width)
    arguments = [values, gang.vector(op.lane)]
    (result,) = gang.routines.call(name, arguments, [values.type], build, "shared")
    return result


def _constant_source(kind: Shuffle, lane: int, operand: int, width: int) -> int:
    """What `source_lane` builds, for an operand that is known."""
    first = lane - lane % width
    if kind == Shuffle.INDEX:
        return first + operand % width
    if kind == Shuffle.UP:
        return lane - operand if lane - operand >= first else lane
    source = lane + operand if kind == Shuffle.DOWN else lane ^ operand
    return source if source < first + width else lane


def _shuffle_by_lanes(
    routines: Routines, kind: Shuffle, width: int, values: Term, given: Term
) -> list[Term]:
    b = values.builder
    lanes = series(b.constant(0), 1, WARP_SIZE)
    sources, _ = source_lane(kind, lanes, given, given.like(shuffle_control(kind, width)))
    is_mask = element_of(values.type) == i1
    if is_mask:
        values = values.resize(i32)
    of, group = element_of(values.type), routines.register_bits // 32
    if size_of(of) == 4 and group > 4:
        registers = split(values, group)
        moved = concatenate([routines.pick(registers, each) for each in split(sources, group)])
    else:
        operands = Buffer(values).start, b.bits(1, lanes.eq(0).type), sources
        scale = {"scale": IntegerAttr(size_of(of), i64)}
        moved = b.make(kernel.GatherOp, operands, values.type, scale)
    return [moved.ne(0) if is_mask else moved]


def _match(gang: Gang, op: kernel.MatchOp) -> Term:
    values, group = gang.vector(op.value), _group(gang, op)

    def find_peers(scalars: list[Term]) -> list[Term]:
        own_value, own_group = scalars
        return [pack(values.eq(splat(own_value, gang.lanes))) & own_group]

    of = vector_of(i32, gang.lanes)
    (peers,) = lane_by_lane(gang.active.bits, [values, group], [of], find_peers)
    if op.kind.data == Vote.ANY:
        return peers
    groups = group if lanes_of(group.type) else splat(group, gang.lanes)
    return peers.eq(groups).select(peers, 0)


def _warp_reduce(gang: Gang, op: kernel.WarpReduceOp) -> Term:
    values, group, update = gang.vector(op.value), _group(gang, op), op.update.data
    if not lanes_of(group.type):
        return _reduce_lanes(update, values, group)

    def reduce_own_group(scalars: list[Term]) -> list[Term]:
        return [_reduce_lanes(update, values, scalars[0])]

    (result,) = lane_by_lane(gang.active.bits, [group], [values.type], reduce_own_group)
    return result


def emit_atomic(gang: Gang, op: kernel.AtomicOp) -> None:
    """Integer updates of one place are combined first, and take one atomic for the gang."""
    address, space = address_of(op.base)
    update = op.update.data
    is_combinable = op.old.type in (i32, i64) and _identity(update, 32) is not None
    if gang.shapes[address] != UNIFORM or not is_combinable:
        scalarise(gang, op)
        return
    pointer = gang.scalar(address).to_pointer(space)
    values, bits = gang.vector(op.value), gang.active.bits
    (old,) = rebuild(gang.b, op, [pointer, _reduce_lanes(update, values, bits)])
    if op.old.first_use is not None:
        _scan(gang, op, old, values, COMBINE[update])


def emit_atomic_sum(gang: Gang, op: func.CallOp) -> None:
    """Floats for one place are added in the order of the lanes, within one compare-and-exchange."""
    (address, space), (_, value) = address_of(op.operands[0]), op.operands
    if gang.shapes[address] != UNIFORM or value.type not in (f32, f64):
        scalarise(gang, op)
        return
    pointer, values = gang.scalar(address).to_pointer(space), gang.vector(value)

    def add_all(old: Term) -> Term:
        return _scan(gang, op, old, values, partial(atomic_sum, pointer))

    update_float(pointer, value.type, kernel.Order.RELAXED, add_all)


def _scan(
    gang: Gang, op: Operation, old: Term, values: Term, combine: Callable[[Term, Term], Term]
) -> Term:
    """Gives each lane what it would have read after the lanes before it, and returns the total."""
    running = gang.b.variable(old)

    def step(scalars: list[Term]) -> list[Term]:
        seen = running.get()
        running.set(combine(seen, scalars[0]))
        return [seen]

    gang.define_each(op.results, lane_by_lane(gang.active.bits, [values], [values.type], step))
    return running.get()
