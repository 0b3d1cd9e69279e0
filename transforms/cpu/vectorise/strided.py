"""The outlined code of loads and stores whose addresses are a constant distance apart."""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import i1, i32, i64

from ....dialects.kernel import Space
from ....ir.builder import Term
from ....ir.vectors import masked_store, series, shuffle, unpack
from .routines import emit_return
from .scattering import ScatteringRoutines, element_address
from .shapes import HUGE_STRIDE
from .spans import load_span, store_span

_WIDEST_GAP = 3
"""So many values between those of two lanes are spanned, and by a load more if that is cheap."""
_WITHIN_MARGIN = 512
"""With strides up to this, no idle lane reads beyond the margin around shared memory."""


class StridedRoutines(ScatteringRoutines):
    """Adds the routines for those, which use whole vectors where the distance is small."""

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
            if step != 1 or not are_masks_free:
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
            if self._space == Space.SHARED and not self._is_store and abs(stride) <= _WITHIN_MARGIN:
                return self._all_lanes(pointer, address_of, values)
            with b.when(bits.eq(self._routines.all_lanes)):
                emit_return(b, self._all_lanes(pointer, address_of, values))
            zero = b.constant(0, i32 if abs(stride) < HUGE_STRIDE else i64)
            return self._each_lane(1, pointer, series(zero, stride, self._lanes), bits, *values)

        if is_span:
            return self._call(f"by{stride}", arguments, as_span)
        if remainder == 0 and 0 < gap <= _WIDEST_GAP and self._routines.register_bits == 512:
            inlining = "shared" if self._routines.is_compact else "inline"
            return self._call(f"by{stride}", arguments, partial(self._masked, step), inlining)
        return self._call(f"by{stride}", arguments, lane_after_lane, "shared")

    def extended(self, scale: int, stride: int, arguments: Sequence[Term]) -> list[Term]:
        """The lanes' indices are `stride` apart, but may wrap around."""

        def build(pointer: Term, first: Term, *rest: Term) -> Sequence[Term]:
            b = pointer.builder
            with b.when(self.never_wraps(first, stride), likely=True):
                start = element_address(pointer, first, scale)
                emit_return(b, self.strided(scale * stride, [start, *rest]))
            name = f"wrapped{scale}.by{stride}"
            return self._call(name, [pointer, first, *rest], wrapped, "cold")

        def wrapped(pointer: Term, first: Term, *rest: Term) -> Sequence[Term]:
            return self._each_lane(scale, pointer, series(first, stride, self._lanes), *rest)

        return self._call(f"extended{scale}.i{arguments[1].width}.by{stride}", arguments, build)

    def never_wraps(self, first: Term, stride: int) -> Term:
        span, half = stride * (self._lanes - 1), 1 << (first.width - 1)
        if abs(span) >= half:
            return first.builder.constant(0, i1)
        return first.sle(half - 1 - span) if span > 0 else first.sge(-half - span)

    # Addresses that lie in one span, `step` values apart.

    def unmasked(self, step: int, pointer: Term, values: Sequence[Term]) -> list[Term]:
        """Vector accesses for all lanes. They are built in place, and not outlined."""
        if not self._is_store:
            return load_span(pointer, step, self._results, self._group)
        store_span(pointer, step, values, self._group)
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
