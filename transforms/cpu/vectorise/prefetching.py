"""Which accesses fetch ahead what a later gang will need, and how far ahead."""

from collections.abc import Collection, Sequence

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from ....dialects import kernel
from ....dialects.kernel.layout import size_of
from ....ir.builder import Term
from .addresses import address_of, offset_of
from .nesting import ancestors, condition_of, forward_slice
from .partition import Partition
from .shapes import UNIFORM, Shapes

CACHE_LINE = 64
ROW_DISTANCE = 4096
"""In bytes, for a block of one row."""
_LEAST_DISTANCE = 256


def choose_prefetches(
    ops: Sequence[Operation], partition: Partition, shapes: Shapes, scattered: Collection[SSAValue]
) -> dict[Operation, int]:
    """Hardware does not follow a tile's many rows, nor across a page or a long phase."""
    if partition.block is None:
        return {}
    is_one_row = partition.most * partition.rows == partition.per_row
    by_grid = forward_slice(op.result for op in ops if isinstance(op, kernel.GridDimOp))
    distances: dict[Operation, int] = {}
    lines: set[tuple[SSAValue, int]] = set()
    for op in ops:
        if not isinstance(op, kernel.LoadOp | kernel.StoreOp):
            continue
        address, space = address_of(op.address)
        shape, size = shapes[address], size_of(op.values[0].type) * len(op.values)
        line = address, (offset_of(op) + CACHE_LINE // 2) // CACHE_LINE
        if space not in (kernel.Space.GLOBAL, kernel.Space.GENERIC) or line in lines:
            continue
        lines.add(line)
        is_contiguous = (shape.stride or 0) * (shape.scale or 1) == size
        loop = next((each for each in ancestors(op) if isinstance(each, scf.WhileOp)), None)
        if loop is None:
            if is_contiguous:
                least = ROW_DISTANCE if is_one_row else _LEAST_DISTANCE
                distances[op] = max(partition.row * size, least)
        elif is_one_row and shapes[condition_of(loop)] != UNIFORM:
            # The threads share the trips. If all the grid's do, the next gang comes by first.
            if is_contiguous or (shape.stride is None and address not in scattered):
                distances[op] = partition.lanes * size if address in by_grid else ROW_DISTANCE
    return distances


def prefetch(pointer: Term, size: int, distance: int) -> None:
    for line in range(0, size, CACHE_LINE):
        ahead = pointer.offset(distance + line)
        pointer.builder.insert(kernel.PrefetchOp.create(operands=[ahead.value]))
