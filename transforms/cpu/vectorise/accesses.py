"""Loads and stores for a gang, in the cheapest form that the shape of the address allows.

    uniform     one scalar access
    affine      one vector access, perhaps masked or shuffled, or else a scalar one for each lane
    extended    the same, after a test that the index does not wrap within the gang
    exchanged   the same, with the lanes shuffled
    varying     the same if a test finds the addresses consecutive, or else a gather or a scatter

An idle lane changes no memory, and reads only shared memory.
"""

from typing import NamedTuple

from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Operation, SSAValue

from ....dialects import kernel
from ....dialects.kernel import Space
from ....dialects.kernel.layout import size_of, vector_of
from ....ir.builder import Term
from ....ir.vectors import extract, lane_by_lane
from .. import open_line
from .access_routines import AccessRoutines
from .addresses import address_of, bytes_of, offset_of
from .arithmetic import rebuild
from .exchanges import Exchange, exchange, exchange_bits
from .gang import Gang
from .prefetching import CACHE_LINE, prefetch, prefetch_line
from .scattering import element_address
from .shapes import HUGE_STRIDE, UNIFORM, VARYING, Shape
from .streaming import Stream, has_long_rows, is_large, stream_aligned, stream_unaligned
from .unrolling import load_realigned

_SIGN_BIT = 1 << 31


def scalarise(gang: Gang, op: Operation) -> None:
    """Runs any op once for each active lane. A pointer is made from its address in each."""
    operands: list[Term] = []
    spaces: list[Space | None] = []
    for value in op.operands:
        space = None
        if isinstance(value.type, kernel.PointerType):
            value, space = address_of(value)
        operands.append(gang.scalar_or_vector(value))
        spaces.append(space)

    def run_lane(scalars: list[Term]) -> list[Term]:
        pairs = zip(scalars, spaces, strict=True)
        own = [scalar if space is None else scalar.to_pointer(space) for scalar, space in pairs]
        return rebuild(gang.b, op, own)

    types = [vector_of(of, gang.lanes) for of in op.result_types]
    gang.define_each(op.results, lane_by_lane(gang.active.bits, operands, types, run_lane))


def emit_access(gang: Gang, op: kernel.LoadOp | kernel.StoreOp) -> None:
    address, space = address_of(op.address)
    of = op.values[0].type
    is_seen_by_other_blocks = op.order is not None and space not in (Space.SHARED, Space.LOCAL)
    if gang.shapes[address] == UNIFORM:
        pointer = gang.scalar(address).to_pointer(space)
        values = [_last_lane(gang, value) for value in _stored_by(op)]
        gang.define_each(op.results, rebuild(gang.b, op, [pointer, *values]))
    elif of == i1 or size_of(of) > 8 or is_seen_by_other_blocks:
        scalarise(gang, op)
    elif op in gang.plan.realigned:
        first = gang.scalar(address) + offset_of(op)
        gang.define(op.values[0], load_realigned(gang.routines, first, vector_of(of, gang.lanes)))
    elif op in gang.plan.exchanges:
        gang.define_each(op.results, _exchanged_access(gang, op, gang.plan.exchanges[op]))
    elif isinstance(op, kernel.StoreOp) and op in gang.plan.streams:
        _streaming_store(gang, op, gang.plan.streams[op])
    else:
        gang.define_each(op.results, _vector_access(gang, op))


def emit_prefetch(gang: Gang, op: kernel.PrefetchOp) -> None:
    """Its lanes' addresses are consecutive, and need not start at a cache line."""
    address, space = address_of(op.address)
    gang.parts(address)
    for row in gang.rows or [gang]:
        shape, first = row.shapes[address], row.scalar(address).to_pointer(space)
        size = row.lanes * (shape.stride or 0) * (shape.scale or 1)
        for offset in (*range(0, size, CACHE_LINE), size - 1):
            prefetch_line(first.offset(offset))


def _stored_by(op: kernel.LoadOp | kernel.StoreOp) -> list[SSAValue]:
    return list(op.values) if isinstance(op, kernel.StoreOp) else []


def _last_lane(gang: Gang, value: SSAValue) -> Term:
    """Of the lanes that store to one place, the last wins."""
    if gang.shapes[value] == UNIFORM:
        return gang.scalar(value)
    bits = gang.active.bits
    return extract(gang.vector(value), bits.width - 1 - bits.leading_zeros())


def _routines_for(gang: Gang, op: kernel.LoadOp | kernel.StoreOp) -> AccessRoutines:
    (_, space), is_store = address_of(op.address), isinstance(op, kernel.StoreOp)
    return AccessRoutines(gang.routines, space, op.values[0].type, len(op.values), is_store)


def _exchanged_access(gang: Gang, op: kernel.LoadOp | kernel.StoreOp, how: Exchange) -> list[Term]:
    pointer = how.lowest(gang.scalar).to_pointer(address_of(op.address)[1]).offset(offset_of(op))
    bits = exchange_bits(gang.active.bits, how.distance, gang.lanes)
    stored = [exchange(gang.vector(value), how.distance) for value in _stored_by(op)]
    loaded = _routines_for(gang, op).strided(how.stride, [pointer, bits, *stored])
    return [exchange(each, how.distance) for each in loaded]


class _Addresses(NamedTuple):
    """Each lane's is `pointer + scale * index` with a signed index, if there is an index."""

    shape: Shape
    pointer: Term
    scale: int
    indices: Term | None

    def of_first_lane(self) -> Term:
        if self.indices is None:
            return self.pointer
        own = self.indices if self.shape.stride is not None else extract(self.indices, 0)
        return element_address(self.pointer, own, self.scale)


def _addresses(gang: Gang, op: kernel.LoadOp | kernel.StoreOp) -> _Addresses:
    address, space = address_of(op.address)
    shape, parts, offset = gang.shapes[address], gang.parts(address), offset_of(op)
    base, index = parts[0], parts[1] if shape.is_extended else None
    may_wrap = address.type == i32 and abs(shape.stride or 0) >= HUGE_STRIDE
    if shape == VARYING or may_wrap:
        shape, base, index = VARYING, gang.b.constant(0, address.type), gang.vector(address)
    elif index is not None and not shape.signed:
        index ^= _SIGN_BIT
        offset += shape.scale * _SIGN_BIT
    return _Addresses(shape, base.to_pointer(space).offset(offset), shape.scale or 1, index)


def _streaming_store(gang: Gang, op: kernel.StoreOp, stream: Stream) -> None:
    """It is an ordinary store in a small launch, and where a lane is idle."""
    b, stored = gang.b, [gang.vector(value) for value in op.values]
    addresses, done = _addresses(gang, op), b.new_block()
    first = addresses.of_first_lane()
    streams = is_large(b, stream) & gang.active.bits.eq(gang.all_lanes)
    if addresses.indices is not None:
        streams &= _routines_for(gang, op).never_wraps(
            addresses.indices, addresses.shape.stride or 0
        )
    with b.when(streams):
        with b.when((first.to_integer() & CACHE_LINE - 1).eq(0)):
            stream_aligned(gang.routines, first, stored)
            b.jump(done)
        if stream.has_open_line:
            with b.when(has_long_rows(b, op, gang.partition) & (first.to_integer() & 3).eq(0)):
                record = open_line.record(b.add(kernel.ScratchOp(0, 0)), gang.row_number())
                stream_unaligned(gang.routines, record, first, stored)
                b.jump(done)
    _vector_access(gang, op)
    b.jump(done)
    b.block = done


def _vector_access(gang: Gang, op: kernel.LoadOp | kernel.StoreOp) -> list[Term]:
    address, of, count = address_of(op.address)[0], op.values[0].type, len(op.values)
    bits, stored = gang.active.bits, [gang.vector(value) for value in _stored_by(op)]
    shape, pointer, scale, index = addresses = _addresses(gang, op)
    routines = _routines_for(gang, op)
    if (ahead := gang.plan.prefetches.get(op)) is not None:
        prefetch(addresses.of_first_lane(), gang.lanes * bytes_of(op), ahead)
    if (distance := gang.plan.lane_prefetches.get(op)) is not None:
        routines.prefetch_each_lane(distance)
    if index is None:
        assert shape.stride is not None
        if gang.active.is_full and shape.stride == size_of(of) and count == 1:
            return routines.unmasked(1, pointer, stored)
        return routines.strided(shape.stride, [pointer, bits, *stored])
    arguments = [pointer, index, bits, *stored]
    if shape.stride is not None:
        return routines.extended(scale, shape.stride, arguments)
    if address in gang.plan.scattered:
        return routines.scattered(scale, arguments)
    return routines.varying(scale, arguments)
