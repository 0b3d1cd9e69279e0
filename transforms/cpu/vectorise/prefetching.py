"""Which accesses fetch ahead what a later gang will need, and how far ahead."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ....dialects import kernel
from ....dialects.kernel.layout import size_of
from ....ir.builder import Term
from .addresses import address_of, bytes_of, offset_of
from .nesting import condition_of, forward_slice, loop_around
from .partition import Partition
from .shapes import UNIFORM, Shapes

CACHE_LINE = 64
ROW_DISTANCE = 4096
"""In bytes, for a block of one row."""
_LEAST_DISTANCE = 256
FAR_SPACES = (kernel.Space.GLOBAL, kernel.Space.GENERIC)
_PAGE, _PAGES = 4096, 4
_MOST_INTERLEAVED = 3
"""The lines of more accesses would crowd each other out of the nearest cache."""
_DISTANCE_AMONG_MANY = 1024


class Prefetch(NamedTuple):
    """How many bytes ahead an access fetches, unless it can interleave the pages ahead."""

    distance: int
    may_interleave: bool = False


def choose_prefetches(
    ops: Sequence[Operation], partition: Partition, shapes: Shapes, scattered: Collection[SSAValue]
) -> dict[kernel.LoadOp | kernel.StoreOp, Prefetch]:
    """Hardware does not follow a tile's many rows, nor across a page or a long phase."""
    if partition.block is None:
        return {}
    is_one_row = partition.is_one_row
    by_grid = forward_slice(op.result for op in ops if isinstance(op, kernel.GridDimOp))
    chosen: dict[kernel.LoadOp | kernel.StoreOp, Prefetch] = {}
    loads = (op for op in ops if isinstance(op, kernel.LoadOp))
    gathering = {loop_around(op) for op in loads if address_of(op.address)[0] in scattered}
    lines: set[tuple[SSAValue, int]] = set()
    for op in ops:
        if not isinstance(op, kernel.LoadOp | kernel.StoreOp):
            continue
        address, space = address_of(op.address)
        shape, size = shapes[address], bytes_of(op)
        line = address, (offset_of(op) + CACHE_LINE // 2) // CACHE_LINE
        if space not in FAR_SPACES or line in lines:
            continue
        lines.add(line)
        is_contiguous, loop = is_consecutive(op, shapes), loop_around(op)
        if loop is None:
            if is_contiguous:
                least = ROW_DISTANCE if is_one_row else _LEAST_DISTANCE
                chosen[op] = Prefetch(max(partition.row * size, least), is_one_row)
            elif is_one_row and _step_of(op, shapes) == -size:
                chosen[op] = Prefetch(-ROW_DISTANCE)
        elif is_one_row and shapes[condition_of(loop)] != UNIFORM:
            # The threads share the trips. If all the grid's do, the next gang comes by first.
            if is_contiguous or (shape.stride is None and address not in scattered):
                in_order = Prefetch(ROW_DISTANCE, may_interleave=True)
                chosen[op] = Prefetch(partition.lanes * size) if address in by_grid else in_order
        elif is_contiguous and loop in gathering:
            # A gather fills the core's window, so it does not run ahead to the next trip's loads.
            chosen[op] = Prefetch(2 * partition.lanes * size)
    if sum(each.may_interleave for each in chosen.values()) > _MOST_INTERLEAVED:
        return {op: _among_many(op, each, partition) for op, each in chosen.items()}
    return chosen


def _among_many(
    op: kernel.LoadOp | kernel.StoreOp, alone: Prefetch, partition: Partition
) -> Prefetch:
    if not alone.may_interleave or loop_around(op) is not None:
        return Prefetch(alone.distance)
    return Prefetch(max(partition.row * bytes_of(op), _DISTANCE_AMONG_MANY))


def choose_lane_prefetches(
    ops: Sequence[Operation], shapes: Shapes, scattered: Collection[SSAValue]
) -> dict[Operation, int]:
    """A lane that has loaded its address needs that line. Any other goes on along a row."""
    stores = {
        op: address
        for op in ops
        if isinstance(op, kernel.StoreOp)
        for address, space in [address_of(op.address)]
        if space in FAR_SPACES and address in scattered
    }
    if not stores:
        return {}
    loads = (op for op in ops if isinstance(op, kernel.LoadOp | kernel.AtomicOp))
    results = (value for op in loads for value in op.results)
    loaded = forward_slice(value for value in results if shapes[value].stride is None)
    return {
        op: 0 if address in loaded else CACHE_LINE - size_of(op.values[0].type)
        for op, address in stores.items()
    }


def is_consecutive(op: kernel.LoadOp | kernel.StoreOp, shapes: Shapes) -> bool:
    """Whether the lanes of a row access one unbroken span of global memory."""
    size = bytes_of(op)
    return address_of(op.address)[1] in FAR_SPACES and _step_of(op, shapes) == size


def _step_of(op: kernel.LoadOp | kernel.StoreOp, shapes: Shapes) -> int:
    """The bytes from one lane's address to the next one's, or 0 if that is not constant."""
    shape = shapes[address_of(op.address)[0]]
    return (shape.stride or 0) * (shape.scale or 1)


def prefetch(pointer: Term, size: int, ahead: Prefetch) -> None:
    """Fetches as many bytes as an access has."""
    if ahead.may_interleave and size % (_PAGES * CACHE_LINE) == 0:
        _prefetch_interleaved(pointer, size // _PAGES)
        return
    for line in range(0, size, CACHE_LINE):
        prefetch_line(pointer.offset(ahead.distance + line))


def _prefetch_interleaved(pointer: Term, size: int) -> None:
    """While a page is accessed in order, a quarter of each of the next four is fetched.

    The processor follows each page with a prefetcher of its own, so more lines are on their way.
    That is slow to start, so the pages take turns: the farthest gets its first quarter, and the
    nearest its last.
    """
    address = pointer.to_integer()
    page, within = address & -_PAGE, (address & _PAGE - 1).udiv(_PAGES)
    start = (page + within).to_pointer()
    for part in range(_PAGES):
        for line in range(0, size, CACHE_LINE):
            prefetch_line(start.offset((_PAGES - part) * _PAGE + part * _PAGE // _PAGES + line))


def prefetch_line(pointer: Term) -> None:
    pointer.builder.insert(kernel.PrefetchOp.create(operands=[pointer.value]))
