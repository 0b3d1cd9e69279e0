"""The outlined code of a gang's loads and stores, with a routine for each pattern of addresses.

Each routine tests at run time for a cheaper pattern, and calls the routine for that:

    varying, extended  ->  strided  ->  one vector access, with or without a mask
                       ->  exchanged  ->  the same, and shuffles
                       ->  near  ->  two vector loads for each register, and a permutation
                       ->  a few runs  ->  the same for each
                       ->  scattered  ->  a gather, or one scalar access for each lane
"""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import i1, i32, i64

from ....dialects import kernel
from ....dialects.kernel import Space
from ....dialects.kernel.layout import element_of, lanes_of, vector_of
from ....ir.builder import Term
from ....ir.vectors import (
    Buffer,
    all_of,
    concatenate,
    extract,
    pack,
    permute,
    series,
    shuffle,
    splat,
    split,
    unpack,
)
from .routines import emit_return
from .scattering import ScatteringRoutines, element_address
from .shapes import HUGE_STRIDE
from .spans import load_span, masked_store, store_span
from .streaming import store_streaming

_WIDEST_GAP = 3
"""So many values between those of two lanes are loaded with them, and more if that is cheap."""
_LANES_FOR_EACH_RUN = 8
"""A masked access for each run of consecutive addresses pays if the runs are about this long."""


class AccessRoutines(ScatteringRoutines):
    """Adds the routines for addresses that have a pattern, or that may turn out to have one."""

    _streams = False

    def stream(self) -> None:
        """Makes the stores that fill a whole vector bypass the caches, in a large launch."""
        self._streams = True
        self._name += ".streaming"

    def strided(self, stride: int, arguments: Sequence[Term]) -> list[Term]:
        """The lanes' addresses are `stride` bytes apart."""
        step, remainder = divmod(stride, self._size)
        gap = abs(step) - self._count
        is_narrow = gap <= max(_WIDEST_GAP, self._count) or abs(stride) <= 2 * self._group
        is_span = remainder == 0 and (gap == 0 or (gap > 0 and is_narrow and not self._is_store))

        def as_span(pointer: Term, bits: Term, *values: Term) -> Sequence[Term]:
            b = pointer.builder
            if self._space == Space.SHARED and not self._is_store:
                return self.unmasked(step, pointer, values)  # It has a margin on either side.
            are_masks_free = self._routines.register_bits == 512 and self._space == Space.GLOBAL
            if step != 1 or self._streams or not are_masks_free:
                with b.when(bits.eq(self._routines.all_lanes)):
                    emit_return(b, self.unmasked(step, pointer, values))
            if self._space == Space.SHARED:
                return self._blended(step, pointer, bits, values)
            is_inlined = step == 1 or (gap == 0 and not self._routines.is_compact)
            name, inlining = f"by{stride}.masked", "inline" if is_inlined else "shared"
            return self._call(name, [pointer, bits, *values], partial(self._masked, step), inlining)

        def lane_after_lane(pointer: Term, bits: Term, *values: Term) -> Sequence[Term]:
            def address_of(first: Term, lane: int) -> Term:
                return pointer.offset(first * stride).offset(lane * stride)

            b = pointer.builder
            if not self._always_gathers:
                with b.when(bits.eq(self._routines.all_lanes)):
                    emit_return(b, self._all_lanes(pointer, address_of, values))
            zero = b.constant(0, i32 if abs(stride) < HUGE_STRIDE else i64)
            return self._some_lanes(1, pointer, series(zero, stride, self._lanes), bits, *values)

        if is_span:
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

        return self._call(f"extended{scale}.i{arguments[1].width}.by{stride}", arguments, build)

    def varying(self, scale: int, arguments: Sequence[Term]) -> list[Term]:
        """Nothing is known about the lanes' indices, but they may well be consecutive."""
        stride = max(self._count * self._size // scale, 1)

        def build(pointer: Term, indices: Term, bits: Term, *values: Term) -> Sequence[Term]:
            b, first = pointer.builder, extract(indices, 0)
            are_consecutive = _holds(indices.eq(series(first, stride, self._lanes)), bits)
            with b.when(are_consecutive & self._never_wraps(first, stride), likely=True):
                start = element_address(pointer, first, scale)
                emit_return(b, self.strided(scale * stride, [start, bits, *values]))
            return self._irregular(scale, stride, [pointer, indices, bits, *values])

        inlining = "shared" if self._routines.is_compact else "inline"
        return self._call(f"varying{scale}.i{arguments[1].width}", arguments, build, inlining)

    def _irregular(self, scale: int, stride: int, arguments: Sequence[Term]) -> list[Term]:
        def build(pointer: Term, indices: Term, bits: Term, *values: Term) -> Sequence[Term]:
            b, first = pointer.builder, extract(indices, 0)
            if not self._is_store:
                with b.when(pack(indices.ne(splat(first, self._lanes))).eq(0)):
                    loaded = self._one_lane(element_address(pointer, first, scale), ())
                    emit_return(b, [splat(value, self._lanes) for value in loaded])
            if scale * stride == self._size and self._count == 1:
                if self._size == 4 and not self._is_store and self._routines.register_bits > 128:
                    self._return_if_near(scale, stride, pointer, indices, bits)
                self._return_if_few_runs(scale, stride, pointer, indices, bits, *values)
                self._return_if_exchanged(scale, stride, pointer, indices, bits, *values)
            return self.scattered(scale, [pointer, indices, bits, *values])

        return self._call(f"irregular{scale}.i{arguments[1].width}", arguments, build, "shared")

    def _return_if_near(
        self, scale: int, stride: int, pointer: Term, indices: Term, bits: Term
    ) -> None:
        """Each register's lanes may rise within two registers of memory, as in a butterfly."""
        b, lanes, group = pointer.builder, range(self._lanes), self._group
        first = shuffle(indices, (lane - lane % group for lane in lanes))
        last = shuffle(indices, (lane | group - 1 for lane in lanes))
        distances = indices - first
        is_near = (distances & ~(stride * (2 * group - 1))).eq(0)
        are_near = all_of(is_near & first.sle(indices) & indices.sle(last))

        def pick(start: Term, places: Term) -> list[Term]:
            of, halves = vector_of(self._of, group), list[Term]()
            for offset in (0, group):
                half = start.offset(offset * self._size)
                if self._space == Space.SHARED:
                    halves.append(half.load(of))
                    continue
                own = series(places.builder.constant(offset), 1, group)
                mask = own.ule(shuffle(places, [group - 1] * group))
                halves.append(half.builder.make(kernel.MaskedLoadOp, [half, mask], of))
            return [places.ult(group).select(*(permute(each, places) for each in halves))]

        with b.when(are_near & bits.eq(self._routines.all_lanes)):
            places = split(distances.resize(i32) >> stride.bit_length() - 1, group)
            starts = (element_address(pointer, extract(indices, n), scale) for n in lanes[::group])
            name, types = f"{self._name}.near", [vector_of(self._of, group)]
            picked = [
                self._routines.call(name, each, types, pick)[0]
                for each in zip(starts, places, strict=True)
            ]
            emit_return(b, [concatenate(picked)])

    def _return_if_few_runs(
        self, scale: int, stride: int, pointer: Term, indices: Term, bits: Term, *values: Term
    ) -> None:
        """Indices break into runs at the edge of an image, or after a loop of unequal trips."""
        b, lanes = pointer.builder, self._lanes
        origins = indices - series(b.constant(0, element_of(indices.type)), stride, lanes)
        breaks = pack(origins.ne(shuffle(origins, [0, *range(lanes - 1)]))) & bits
        with b.when(breaks.popcount().ule(min(lanes // _LANES_FOR_EACH_RUN, 3))):
            stored, rest = Buffer(origins), b.variable(bits)
            results = [b.variable(b.bits(0, of)) for of in self._results]
            with b.loop() as done:
                origin = stored[rest.get().trailing_zeros()]
                run = pack(origins.eq(splat(origin, lanes))) & rest.get()
                loaded = self.extended(scale, stride, [pointer, origin, run, *values])
                for result, vector in zip(results, loaded, strict=True):
                    result.set(unpack(run, lanes).select(vector, result.get()))
                rest.set(rest.get() ^ run)
                b.jump_if(rest.get().eq(0), done)
            emit_return(b, [result.get() for result in results])

    def _return_if_exchanged(
        self, scale: int, stride: int, pointer: Term, indices: Term, bits: Term, *values: Term
    ) -> None:
        """The indices may be those of `t ^ k`, which only exchange the lanes within one span."""
        b, first, lanes = pointer.builder, extract(indices, 0), self._lanes
        expected = splat(first, lanes) ^ series(first.like(0), stride, lanes)
        with b.when(_holds(indices.eq(expected), bits)):
            distance = first.udiv(stride).resize(i32)
            start = element_address(pointer, first & ~(stride * (lanes - 1)), scale)
            given = [
                _exchange_bits(bits, distance, lanes),
                *(_exchange(v, distance) for v in values),
            ]
            loaded = self.strided(self._size, [start, *given])
            emit_return(b, [_exchange(each, distance) for each in loaded])

    def _never_wraps(self, first: Term, stride: int) -> Term:
        span, half = stride * (self._lanes - 1), 1 << (first.width - 1)
        if abs(span) >= half:
            return first.builder.constant(0, i1)
        return first.sle(half - 1 - span) if span > 0 else first.sge(-half - span)

    # Addresses that lie in one span, `step` values apart.

    def unmasked(self, step: int, pointer: Term, values: Sequence[Term]) -> list[Term]:
        """Vector accesses for all lanes. They are built in place, and not outlined."""
        if self._streams and step == 1:
            store_streaming(self._routines, self._space, pointer, *values)
        elif self._is_store:
            store_span(pointer, step, values, self._group)
        else:
            return load_span(pointer, step, self._results, self._group)
        return []

    def _blended(self, step: int, pointer: Term, bits: Term, values: Sequence[Term]) -> list[Term]:
        """No other core writes to shared memory, and a later load would stall on a masked store."""
        old = load_span(pointer, step, [each.type for each in values], self._group)
        mask = unpack(bits, self._lanes)
        store_span(pointer, step, list(map(mask.select, values, old)), self._group)
        return []

    def _masked(self, step: int, pointer: Term, bits: Term, *values: Term) -> list[Term]:
        register_bits = self._routines.register_bits
        lanes_per_register = register_bits // (8 * self._size)
        if not self._is_store:
            return load_span(pointer, step, self._results, self._group, unpack(bits, self._lanes))
        if step == 1 and lanes_per_register < self._lanes and register_bits < 512:
            self._store_by_registers(lanes_per_register, pointer, bits, *values)
        else:
            store_span(pointer, step, values, self._group, unpack(bits, self._lanes))
        return []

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
            masked_store(start, unpack(own_bits.resize(i32), lanes), part)
            b.jump(following)
            b.block = following


def _holds(mask: Term, bits: Term) -> Term:
    """Whether a mask is true in all the lanes in `bits`."""
    return (pack(mask) & bits).eq(bits)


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
