"""The outlined code of loads and stores whose addresses may lie anywhere.

A lane's consecutive values move as one short vector, and a few such vectors are transposed at once:

    lane 0: a0 b0                  a0 a1
    lane 1: a1 b1       <=>        b0 b1
"""

from collections.abc import Callable, Sequence

from xdsl.dialects import ub
from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute

from ....dialects.kernel import Space
from ....dialects.kernel.layout import lanes_of, size_of, vector_of
from ....ir.builder import Term
from ....ir.vectors import Buffer, assemble, concatenate, lane_by_lane, shuffle, splat, unpack
from .prefetching import prefetch_line
from .routines import Inlining, Routines, emit_return

_SHORT_VECTOR_BYTES = 16
"""Processors shuffle fastest within this many bytes."""
_MOST_TRANSPOSED = 4
_LANES_FOR_EACH_ACTIVE = 4
"""Where a gang has as few active lanes as that, a loop over those is faster."""

_AddressOfLane = Callable[[Term, int], Term]
"""It takes the number of a group's first lane, and a position in that group."""


class ScatteringRoutines:
    """The routines that move `count` consecutive values of one type for each lane.

    Their `arguments` are a pointer, any indices, the bits of the active lanes, and the vectors to
    store. They give the vectors that were loaded.
    """

    def __init__(self, routines: Routines, space: Space, of: Attribute, count: int, is_store: bool):
        self._routines = routines
        self._lanes = routines.lanes
        self._group = min(routines.lanes, routines.register_bits // 32)
        self._space = space
        self._of = of
        self._size = size_of(of)
        self._count = count
        self._is_store = is_store
        self._name: str = f"{'store' if is_store else 'load'}.{space}.{count}x{of}"
        self._results = [] if is_store else [vector_of(of, self._lanes)] * count
        self._lane_distance: int | None = None

    def prefetch_each_lane(self, distance: int) -> None:
        """Stores wait for their cache lines in order, but prefetches do so side by side."""
        self._lane_distance = distance
        self._name += f".ahead{distance}"

    def _prefetch(self, pointer: Term) -> None:
        if self._lane_distance is not None:
            prefetch_line(pointer.offset(self._lane_distance))

    def _call(
        self,
        pattern: str,
        arguments: Sequence[Term],
        build: Callable[..., Sequence[Term]],
        inlining: Inlining = "inline",
    ) -> list[Term]:
        name = f"{self._name}.{pattern}"
        return self._routines.call(name, arguments, self._results, build, inlining)

    def scattered(self, scale: int, arguments: Sequence[Term]) -> list[Term]:
        """Most processors' gather instructions are slower than a scalar load for each lane."""

        def build(pointer: Term, indices: Term, bits: Term, *values: Term) -> Sequence[Term]:
            b, filled = pointer.builder, pointer.builder.variable(indices)
            with b.when(bits.ne(self._routines.all_lanes), likely=False):
                most = self._lanes if self._is_store else self._lanes // _LANES_FOR_EACH_ACTIVE
                with b.when(bits.popcount().ule(most)):
                    emit_return(b, self._each_lane(scale, pointer, indices, bits, *values))
                if not self._is_store:  # An idle lane loads what an active one does.
                    active = splat(Buffer(indices)[bits.trailing_zeros()], self._lanes)
                    filled.set(unpack(bits, self._lanes).select(indices, active))
            stored = Buffer(filled.get())

            def address_of(first: Term, lane: int) -> Term:
                return element_address(pointer, stored[first + lane], scale)

            return self._all_lanes(pointer, address_of, values)

        return self._call(f"scattered{scale}.i{arguments[1].width}", arguments, build, "shared")

    def _one_lane(self, pointer: Term, values: Sequence[Term]) -> list[Term]:
        self._prefetch(pointer)
        for index, value in enumerate(values):
            pointer.store(value, index * self._size)
        return [pointer.load(self._of, index * self._size) for index in range(len(self._results))]

    def _each_lane(
        self, scale: int, pointer: Term, indices: Term, bits: Term, *values: Term
    ) -> list[Term]:
        """A scalar access in a loop over the lanes in `bits`."""

        def run_lane(scalars: list[Term]) -> list[Term]:
            index, *stored = scalars
            return self._one_lane(element_address(pointer, index, scale), stored)

        return lane_by_lane(bits, [indices, *values], self._results, run_lane)

    def _all_lanes(
        self, pointer: Term, address_of: _AddressOfLane, values: Sequence[Term]
    ) -> list[Term]:
        """A loop over groups of lanes that fill one register, with straight code for each."""
        b, group = pointer.builder, self._group
        unset = (b.add(ub.PoisonOp(of)) for of in self._results)
        buffers = [
            Buffer(each, by_lanes=self._is_store and self._count == 1) for each in (*values, *unset)
        ]
        together = min(_SHORT_VECTOR_BYTES // self._size, _MOST_TRANSPOSED)
        with b.count(b.constant(self._lanes // group, i64)) as number:
            first = number * group
            pointers = [address_of(first, lane) for lane in range(group)]
            for start in range(0, self._count, together):
                own = buffers[start : start + together]
                places = [each.offset(start * self._size) for each in pointers]
                (self._store_group if self._is_store else self._load_group)(places, own, first)
        return [] if self._is_store else [each.whole() for each in buffers]

    def _load_group(self, pointers: Sequence[Term], buffers: Sequence[Buffer], first: Term) -> None:
        count, slot = len(buffers), _power_of_two(len(buffers))
        if count == 1:
            vectors = [assemble([each.load(self._of) for each in pointers])]
        else:
            padding = [min(index, count - 1) for index in range(slot)]
            rows = [shuffle(each.load(vector_of(self._of, count)), padding) for each in pointers]
            vectors = _transposed([concatenate(rows[lane::slot]) for lane in range(slot)])
        for buffer, vector in zip(buffers, vectors, strict=False):
            buffer[first] = vector

    def _store_group(
        self, pointers: Sequence[Term], buffers: Sequence[Buffer], first: Term
    ) -> None:
        count, slot = len(buffers), _power_of_two(len(buffers))
        if count == 1:
            for lane, pointer in enumerate(pointers):
                self._prefetch(pointer)
                pointer.store(buffers[0][first + lane])
            return
        vectors = [each.lanes_from(first, self._group) for each in buffers]
        rows = _transposed(vectors + vectors[: slot - count])
        for lane, pointer in enumerate(pointers):
            start = lane - lane % slot
            self._prefetch(pointer)
            pointer.store(shuffle(rows[lane % slot], range(start, start + count)))


def _power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _transposed(vectors: Sequence[Term]) -> list[Term]:
    """Takes `n` vectors as square matrices of `n` by `n`, side by side, and transposes each."""
    count, lanes = len(vectors), lanes_of(vectors[0].type)
    half, result = count // 2, list(vectors)
    low = [
        start + lane // 2 + lane % 2 * lanes
        for start in range(0, lanes, count)
        for lane in range(count)
    ]
    for _ in range(count.bit_length() - 1):
        result = [
            shuffle(result[index], [lane + step for lane in low], result[index + half])
            for index in range(half)
            for step in (0, half)
        ]
    return result


def element_address(pointer: Term, index: Term, scale: int) -> Term:
    return pointer.offset(index if scale == 1 else index.resize(i64, signed=True) * scale)
