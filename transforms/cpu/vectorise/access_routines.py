"""The outlined code of a gang's loads and stores, with a routine for each pattern of addresses.

Each routine tests at run time for a cheaper pattern, and calls the routine for that:

    varying, extended  ->  strided  ->  one vector access, with or without a mask
                       ->  exchanged  ->  the same, and shuffles
                       ->  scattered  ->  a gather, or one scalar access for each lane
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr, i1, i32, i64
from xdsl.ir import Attribute

from ....dialects import kernel
from ....dialects.kernel import Space
from ....dialects.kernel.layout import lanes_of, size_of, vector_of
from ....ir.builder import Term
from ....ir.vectors import (
    all_of,
    assemble,
    concatenate,
    extract,
    lane_by_lane,
    series,
    shuffle,
    splat,
    unpack,
)
from .routines import Inlining, Routines, emit_return
from .shapes import HUGE_STRIDE

_WIDEST_GAP = 4
"""Values that lie up to this many apart are loaded together with what is between them."""


class _Span(NamedTuple):
    """Consecutive values in memory that hold all that a gang accesses.

    Attributes:
        positions: For each of the access's vectors, where in the span each lane's value lies.
    """

    start: Term
    length: int
    positions: list[list[int]]

    def deinterleave(self, loaded: Term) -> list[Term]:
        return [_permuted(loaded, each) for each in self.positions]

    def interleave(self, vectors: Sequence[Term]) -> Term:
        """For a span without gaps."""
        targets = [position for each in self.positions for position in each]
        sources = sorted(range(len(targets)), key=targets.__getitem__)
        return _permuted(concatenate(vectors), sources)


class AccessRoutines:
    """The routines that move `count` consecutive values of one type for each lane.

    Their `arguments` are a pointer, any indices, the bits of the active lanes, and the vectors to
    store. They give the vectors that were loaded.
    """

    def __init__(self, routines: Routines, space: Space, of: Attribute, count: int, is_store: bool):
        self._routines = routines
        self._lanes = routines.lanes
        self._of = of
        self._size = size_of(of)
        self._count = count
        self._is_store = is_store
        self._name = f"{'store' if is_store else 'load'}.{space}.{count}x{of}"
        self._results = [] if is_store else [vector_of(of, self._lanes)] * count

    def _call(
        self,
        pattern: str,
        arguments: Sequence[Term],
        build: Callable[..., Sequence[Term]],
        inlining: Inlining = "inline",
    ) -> list[Term]:
        name = f"{self._name}.{pattern}"
        return self._routines.call(name, arguments, self._results, build, inlining)

    def strided(self, stride: int, arguments: Sequence[Term]) -> list[Term]:
        """The lanes' addresses are `stride` bytes apart."""
        step, remainder = divmod(stride, self._size)
        is_dense = abs(step) == self._count
        has_small_gaps = not self._is_store and self._count < abs(step) <= _WIDEST_GAP

        def as_span(pointer: Term, bits: Term, *values: Term) -> Sequence[Term]:
            b = pointer.builder
            with b.when(bits.eq(self._routines.all_lanes)):
                emit_return(b, self.unmasked(step, pointer, values))
            return self._masked(step, pointer, bits, values)

        def lane_after_lane(pointer: Term, bits: Term, *values: Term) -> Sequence[Term]:
            b = pointer.builder
            with b.when(bits.eq(self._routines.all_lanes)):
                pointers = [pointer.offset(stride * lane) for lane in range(self._lanes)]
                emit_return(b, self._unrolled(pointers, values))
            zero = b.constant(0, i32 if abs(stride) < HUGE_STRIDE else i64)
            return self.scattered(1, [pointer, series(zero, stride, self._lanes), bits, *values])

        if remainder == 0 and (is_dense or has_small_gaps):
            return self._call(f"by{stride}", arguments, as_span)
        return self._call(f"by{stride}", arguments, lane_after_lane, "shared")

    def extended(self, scale: int, stride: int, arguments: Sequence[Term]) -> list[Term]:
        """The lanes' indices are `stride` apart, but may wrap around."""

        def build(pointer: Term, first: Term, *rest: Term) -> Sequence[Term]:
            b = pointer.builder
            with b.when(self._never_wraps(first, stride), likely=True):
                start = element_address(pointer, first, scale)
                emit_return(b, self.strided(scale * stride, [start, *rest]))
            name = f"wrapped{scale}.by{stride}"
            return self._call(name, [pointer, first, *rest], wrapped, "cold")

        def wrapped(pointer: Term, first: Term, *rest: Term) -> Sequence[Term]:
            return self._each_lane(scale, pointer, series(first, stride, self._lanes), *rest)

        return self._call(f"extended{scale}.by{stride}", arguments, build)

    def varying(self, scale: int, arguments: Sequence[Term]) -> list[Term]:
        """Nothing is known about the lanes' indices, but they may well be consecutive or equal."""
        stride = max(self._count * self._size // scale, 1)

        def build(pointer: Term, indices: Term, *rest: Term) -> Sequence[Term]:
            b, first = pointer.builder, extract(indices, 0)
            start = element_address(pointer, first, scale)
            are_consecutive = all_of(indices.eq(series(first, stride, self._lanes)))
            with b.when(are_consecutive & self._never_wraps(first, stride)):
                emit_return(b, self.strided(scale * stride, [start, *rest]))
            if not self._is_store:
                with b.when(all_of(indices.eq(splat(first, self._lanes)))):
                    loaded = self._one_lane(start, ())
                    emit_return(b, [splat(value, self._lanes) for value in loaded])
            is_dense = scale * stride == self._size and self._count == 1
            return (self._exchanged if is_dense else self.scattered)(
                scale, [pointer, indices, *rest]
            )

        inlining = "shared" if self._routines.is_compact else "inline"
        return self._call(f"varying{scale}.i{arguments[1].width}", arguments, build, inlining)

    def _exchanged(self, scale: int, arguments: Sequence[Term]) -> list[Term]:
        """The indices may be those of `t ^ k`, which only exchange the lanes within one span."""
        stride, lanes = self._size // scale, self._lanes

        def build(pointer: Term, indices: Term, bits: Term, *values: Term) -> Sequence[Term]:
            b, first = pointer.builder, extract(indices, 0)
            with b.when(
                all_of(indices.eq(splat(first, lanes) ^ series(first.like(0), stride, lanes)))
            ):
                distance = first.udiv(stride).resize(i32)
                start = element_address(pointer, first & ~(stride * (lanes - 1)), scale)
                given = [
                    _exchange_bits(bits, distance, lanes),
                    *(_exchange(v, distance) for v in values),
                ]
                loaded = self.strided(self._size, [start, *given])
                emit_return(b, [_exchange(each, distance) for each in loaded])
            return self.scattered(scale, [pointer, indices, bits, *values])

        return self._call(f"exchanged{scale}.i{arguments[1].width}", arguments, build, "shared")

    def _never_wraps(self, first: Term, stride: int) -> Term:
        span, half = stride * (self._lanes - 1), 1 << (first.width - 1)
        if abs(span) >= half:
            return first.builder.constant(0, i1)
        return first.sle(half - 1 - span) if span > 0 else first.sge(-half - span)

    # Addresses that lie in one span, `step` values apart.

    def _span(self, step: int, pointer: Term) -> _Span:
        lowest = min(step, 0) * (self._lanes - 1)
        positions = [
            [lane * step + index - lowest for lane in range(self._lanes)]
            for index in range(self._count)
        ]
        return _Span(pointer.offset(lowest * self._size), max(positions[-1]) + 1, positions)

    def unmasked(self, step: int, pointer: Term, values: Sequence[Term]) -> list[Term]:
        """One vector access for all lanes. It is built in place, and not outlined."""
        span = self._span(step, pointer)
        if self._is_store:
            span.start.store(span.interleave(values))
            return []
        return span.deinterleave(span.start.load(vector_of(self._of, span.length)))

    def _masked(self, step: int, pointer: Term, bits: Term, values: Sequence[Term]) -> list[Term]:
        span = self._span(step, pointer)
        lanes_per_register = self._routines.register_bits // (8 * self._size)
        if self._is_store and step == 1 and lanes_per_register < self._lanes:
            self._store_by_registers(lanes_per_register, pointer, bits, *values)
            return []
        mask = unpack(bits, self._lanes)
        if step != 1:
            owners = {place: lane for each in span.positions for lane, place in enumerate(each)}
            in_gap = self._lanes  # The first lane of the second operand, which is false.
            sources = [owners.get(place, in_gap) for place in range(span.length)]
            mask = shuffle(mask, sources, mask.like(0))
        if self._is_store:
            _masked_store(span.start, mask, span.interleave(values))
            return []
        of = vector_of(self._of, span.length)
        return span.deinterleave(pointer.builder.make(kernel.MaskedLoadOp, [span.start, mask], of))

    def _store_by_registers(self, lanes: int, pointer: Term, bits: Term, values: Term) -> None:
        """A masked store is slow on many CPUs, so only a register that needs one gets it."""
        b = pointer.builder
        for first in range(0, self._lanes, lanes):
            own_bits, start = bits.field(first, lanes), pointer.offset(first * self._size)
            part = shuffle(values, range(first, first + lanes))
            following = b.new_block()
            b.jump_if(own_bits.eq(0), following)
            with b.when(own_bits.eq((1 << lanes) - 1)):
                start.store(part)
                b.jump(following)
            _masked_store(start, unpack(own_bits.resize(i32), lanes), part)
            b.jump(following)
            b.block = following

    # Addresses that lie anywhere.

    def scattered(self, scale: int, arguments: Sequence[Term]) -> list[Term]:
        def build(pointer: Term, indices: Term, bits: Term, *values: Term) -> Sequence[Term]:
            b = pointer.builder
            with b.when(bits.eq(self._routines.all_lanes)):
                pointers = [
                    element_address(pointer, extract(indices, lane), scale)
                    for lane in range(self._lanes)
                ]
                emit_return(b, self._unrolled(pointers, values))
            if self._is_store:
                return self._each_lane(scale, pointer, indices, bits, *values)
            mask = unpack(bits, self._lanes)
            return [
                gather(pointer.offset(index * self._size), indices, scale, mask, self._of)
                for index in range(self._count)
            ]

        return self._call(f"scattered{scale}.i{arguments[1].width}", arguments, build, "shared")

    def _one_lane(self, pointer: Term, values: Sequence[Term]) -> list[Term]:
        b = pointer.builder
        if self._is_store:
            b.insert(kernel.StoreOp(pointer.value, *(value.value for value in values)))
            return []
        types = [self._of] * self._count
        return b.terms(b.insert(kernel.LoadOp(pointer.value, *types)).results)

    def _unrolled(self, pointers: Sequence[Term], values: Sequence[Term]) -> list[Term]:
        """A scalar access for every lane, in straight code."""
        loaded = [
            self._one_lane(pointer, [extract(value, lane) for value in values])
            for lane, pointer in enumerate(pointers)
        ]
        return [assemble(lanes) for lanes in zip(*loaded, strict=True)]

    def _each_lane(
        self, scale: int, pointer: Term, indices: Term, bits: Term, *values: Term
    ) -> list[Term]:
        """A scalar access in a loop over the lanes in `bits`."""

        def run_lane(scalars: list[Term]) -> list[Term]:
            index, *stored = scalars
            return self._one_lane(element_address(pointer, index, scale), stored)

        return lane_by_lane(bits, [indices, *values], self._results, run_lane)


def gather(pointer: Term, indices: Term, scale: int, mask: Term, of: Attribute) -> Term:
    result, properties = vector_of(of, lanes_of(mask.type)), {"scale": IntegerAttr(scale, i64)}
    return pointer.builder.make(kernel.GatherOp, [pointer, mask, indices], result, properties)


def element_address(pointer: Term, index: Term, scale: int) -> Term:
    return pointer.offset(index if scale == 1 else index.resize(i64, signed=True) * scale)


def _masked_store(pointer: Term, mask: Term, values: Term) -> None:
    operands = (pointer.value, mask.value, values.value)
    pointer.builder.insert(kernel.MaskedStoreOp.create(operands=operands))


def _exchange(vector: Term, distance: Term) -> Term:
    """Lane `n` gets lane `n ^ distance`, of which only the bits of a lane's number count."""
    lanes = lanes_of(vector.type)
    for step in (1 << bit for bit in range(lanes.bit_length() - 1)):
        exchanged = shuffle(vector, (lane ^ step for lane in range(lanes)))
        vector = (distance & step).ne(0).select(exchanged, vector)
    return vector


def _exchange_bits(bits: Term, distance: Term, lanes: int) -> Term:
    for step in (1 << bit for bit in range(lanes.bit_length() - 1)):
        low = sum(1 << lane for lane in range(lanes) if not lane & step)
        bits = (distance & step).ne(0).select((bits & low) << step | bits >> step & low, bits)
    return bits


def _permuted(vector: Term, lanes: list[int]) -> Term:
    is_identity = lanes == list(range(lanes_of(vector.type)))
    return vector if is_identity else shuffle(vector, lanes)
