"""Loads and stores of values that lie a few apart, as whole vectors and shuffles.

Each lane has one or more consecutive values, and the next lane's start `step` values further on.
The lanes go in groups that fill a register, since LLVM is slow to split a wider shuffle.
"""

from collections.abc import Sequence

from xdsl.ir import Attribute

from ....dialects.kernel.layout import element_of, lanes_of, size_of, vector_of
from ....ir.builder import Term
from ....ir.vectors import concatenate, shuffle, split


def load_span(pointer: Term, step: int, types: Sequence[Attribute], group: int) -> list[Term]:
    """It also reads what lies between the lanes' values, but nothing before or after them all."""
    lanes, of, distance = lanes_of(types[0]), element_of(types[0]), abs(step)
    if step == 1:
        return [pointer.load(types[0])]
    gap = distance - len(types)
    group = min(group, lanes // 2) if gap else group
    parts: list[list[Term]] = []
    for first in range(0, lanes, group):
        back = gap if first + group == lanes else 0
        start = _lowest(step, lanes) + first * distance - back
        whole = pointer.load(vector_of(of, group * distance), start * size_of(of))
        ends = range(back, back + len(types))
        parts.append([shuffle(whole, range(end, end + group * distance, distance)) for end in ends])
    return [_in_order(concatenate(each), step) for each in zip(*parts, strict=True)]


def store_span(pointer: Term, step: int, values: Sequence[Term], group: int) -> None:
    """Nothing may lie between the lanes' values."""
    count, lanes = len(values), lanes_of(values[0].type)
    if step == 1:
        pointer.store(values[0])
        return
    order = [index * group + lane for lane in range(group) for index in range(count)]
    groups = zip(*(split(_in_order(each, step), group) for each in values), strict=True)
    for number, parts in enumerate(groups):
        padded = (parts * 2)[: 1 << (count - 1).bit_length()]
        start = _lowest(step, lanes) + number * group * count
        pointer.store(
            shuffle(concatenate(padded), order), start * size_of(element_of(parts[0].type))
        )


def _lowest(step: int, lanes: int) -> int:
    return min(step, 0) * (lanes - 1)


def _in_order(vector: Term, step: int) -> Term:
    """Between the order of the lanes and that of memory."""
    return vector if step > 0 else shuffle(vector, reversed(range(lanes_of(vector.type))))
