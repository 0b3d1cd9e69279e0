"""Loads and stores of values that lie a few apart, as whole vectors and shuffles.

Each lane has one or more consecutive values, and the next lane's start `step` values further on.
The lanes go in groups that fill a register, since LLVM is slow to split a wider shuffle. With a
`mask`, only the values of its lanes are touched.
"""

from collections.abc import Iterator, Sequence

from xdsl.ir import Attribute

from ....dialects import kernel
from ....dialects.kernel.layout import element_of, lanes_of, size_of, vector_of
from ....ir.builder import Term
from ....ir.vectors import concatenate, masked_store, shuffle


def load_span(
    pointer: Term, step: int, types: Sequence[Attribute], group: int, mask: Term | None = None
) -> list[Term]:
    """It also reads what lies between the lanes' values, but nothing before or after them all."""
    lanes, of, distance = lanes_of(types[0]), element_of(types[0]), abs(step)
    gap = distance - len(types)
    group = lanes if distance == 1 else min(group, lanes // 2) if gap else group
    parts: list[list[Term]] = []
    for first in range(0, lanes, group):
        back = gap if first + group == lanes else 0
        start = pointer.offset((_lowest(step, lanes) + first * distance - back) * size_of(of))
        whole_type = vector_of(of, group * distance)
        if mask is None:
            whole = start.load(whole_type)
        else:
            places = (divmod(place - back, distance) for place in range(group * distance))
            owners = [first + lane if index < len(types) else lanes for lane, index in places]
            wanted = _mask_of_span(mask, step, owners)
            whole = pointer.builder.make(kernel.MaskedLoadOp, [start, wanted], whole_type)
        ends = range(back, back + len(types))
        parts.append([_picked(whole, range(end, end + group * distance, distance)) for end in ends])
    return [_in_order(concatenate(each), step) for each in zip(*parts, strict=True)]


def store_span(
    pointer: Term, step: int, values: Sequence[Term], group: int, mask: Term | None = None
) -> None:
    """If anything lies between the lanes' values, it needs a mask, and leaves that untouched."""
    count, lanes, size = len(values), lanes_of(values[0].type), size_of(element_of(values[0].type))
    distance = abs(step)
    group = lanes if distance == 1 else group
    places = [divmod(place, distance) for place in range(group * distance)]
    for first, whole in zip(range(0, lanes, group), interleaved(step, values, group), strict=True):
        start = pointer.offset((_lowest(step, lanes) + first * distance) * size)
        if mask is None:
            start.store(whole)
        else:
            owners = [first + lane if index < count else lanes for lane, index in places]
            masked_store(start, _mask_of_span(mask, step, owners), whole)


def interleaved(step: int, values: Sequence[Term], group: int) -> Iterator[Term]:
    """For each group of lanes, their values in the order of memory."""
    count, distance = len(values), abs(step)
    places = (divmod(place, distance) for place in range(group * distance))
    order = [min(index, count - 1) * group + lane for lane, index in places]
    values = [_in_order(each, step) for each in values]
    for first in range(0, lanes_of(values[0].type), group):
        parts = [_picked(each, range(first, first + group)) for each in values]
        yield _picked(concatenate((parts * 2)[: 1 << (count - 1).bit_length()]), order)


def _mask_of_span(mask: Term, step: int, owners: Sequence[int]) -> Term:
    """`owners` has the lane of each place, or the number of lanes for a place in a gap."""
    wanted = _in_order(mask, step)
    has_gaps = lanes_of(mask.type) in owners
    return shuffle(wanted, owners, mask.like(0)) if has_gaps else _picked(wanted, owners)


def _picked(vector: Term, lanes: Sequence[int]) -> Term:
    return vector if list(lanes) == list(range(lanes_of(vector.type))) else shuffle(vector, lanes)


def _lowest(step: int, lanes: int) -> int:
    return min(step, 0) * (lanes - 1)


def _in_order(vector: Term, step: int) -> Term:
    """Between the order of the lanes and that of memory."""
    return vector if step > 0 else shuffle(vector, reversed(range(lanes_of(vector.type))))
