"""The outlined code of a gang's loads and stores, with a routine for each pattern of addresses.

Each routine tests at run time for a cheaper pattern, and calls the routine for that:

    varying, extended  ->  strided  ->  one vector access, with or without a mask
                       ->  near  ->  two vector loads for each register, and a permutation
                       ->  a few runs  ->  one vector access for each
                       ->  exchanged  ->  one vector access, and shuffles
                       ->  scattered  ->  one scalar access for each lane
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import i32

from ....dialects import kernel
from ....dialects.kernel import Space
from ....dialects.kernel.layout import element_of, vector_of
from ....ir.builder import Term
from ....ir.vectors import (
    Buffer,
    all_of,
    concatenate,
    extract,
    pack,
    series,
    shuffle,
    splat,
    split,
    unpack,
)
from .exchanges import exchange, exchange_bits
from .routines import emit_return
from .scattering import element_address
from .strided import StridedRoutines

_LANES_FOR_EACH_RUN = 8
"""A masked access for each run of consecutive addresses pays if the runs are about this long."""


class AccessRoutines(StridedRoutines):
    """Adds the routines for addresses that may turn out to have a pattern."""

    def varying(self, scale: int, arguments: Sequence[Term]) -> list[Term]:
        """Nothing is known about the lanes' indices, but they may well be consecutive."""
        stride = max(self._count * self._size // scale, 1)

        def build(pointer: Term, indices: Term, bits: Term, *values: Term) -> Sequence[Term]:
            b, first = pointer.builder, extract(indices, 0)
            are_consecutive = _holds(indices.eq(series(first, stride, self._lanes)), bits)
            with b.when(are_consecutive & self.never_wraps(first, stride), likely=True):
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
            is_single = scale * stride == self._size and self._count == 1
            can_permute = self._size == 4 and self._routines.register_bits > 128
            if is_single and can_permute and not self._is_store:
                self._return_if_near(scale, stride, pointer, indices, bits)
            if scale * stride == self._size * self._count:
                self._return_if_few_runs(scale, stride, pointer, indices, bits, *values)
            if is_single:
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
            return [self._routines.pick(halves, places)]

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
                exchange_bits(bits, distance, lanes),
                *(exchange(v, distance) for v in values),
            ]
            loaded = self.strided(self._size, [start, *given])
            emit_return(b, [exchange(each, distance) for each in loaded])


def _holds(mask: Term, bits: Term) -> Term:
    """Whether a mask is true in all the lanes in `bits`."""
    return (pack(mask) & bits).eq(bits)
