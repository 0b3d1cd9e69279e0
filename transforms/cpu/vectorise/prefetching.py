"""Which accesses fetch ahead what a later block will need, and how far ahead."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ....dialects import kernel
from ....dialects.kernel.layout import size_of
from ....ir.builder import Term
from .addresses import address_of, offset_of
from .nesting import is_in_loop
from .partition import Partition
from .shapes import Shapes

CACHE_LINE = 64
ROW_DISTANCE = 4096
"""In bytes, for a block of one row."""
_LEAST_DISTANCE = 256


def choose_prefetches(
    ops: Sequence[Operation], partition: Partition, shapes: Shapes
) -> dict[Operation, int]:
    """Hardware does not follow a tile's many rows, nor across a page or a long phase."""
    if partition.block is None:
        return {}
    is_one_row = partition.most * partition.rows == partition.per_row
    distances: dict[Operation, int] = {}
    lines: set[tuple[SSAValue, int]] = set()
    for op in ops:
        if not isinstance(op, kernel.LoadOp | kernel.StoreOp) or is_in_loop(op):
            continue
        address, space = address_of(op.address)
        if space not in (kernel.Space.GLOBAL, kernel.Space.GENERIC):
            continue
        shape, size = shapes[address], size_of(op.values[0].type) * len(op.values)
        is_contiguous = (shape.stride or 0) * (shape.scale or 1) == size
        line = address, (offset_of(op) + CACHE_LINE // 2) // CACHE_LINE
        if is_contiguous and line not in lines:
            lines.add(line)
            least = ROW_DISTANCE if is_one_row else _LEAST_DISTANCE
            distances[op] = max(partition.row * size, least)
    return distances


def prefetch(pointer: Term, size: int, distance: int) -> None:
    for line in range(0, size, CACHE_LINE):
        ahead = pointer.offset(distance + line)
        pointer.builder.insert(kernel.PrefetchOp.create(operands=[ahead.value]))
