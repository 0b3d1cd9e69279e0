"""Streaming stores, which write whole cache lines to memory without reading them first.

They save a third or more of the traffic of a simple kernel, but leave nothing in the caches. So a
store only streams if the kernel never reads its array, and the launch moves more than would stay.

They are fast only if each line is written at once, and the host's arrays seldom start at a line.
So a store that is not aligned keeps its last few words in an *open line*, of which each row of the
block has one. The next gang or block writes them:

    gang 0:  . . a a|a a a a|a a            the two lines before the open one are written
    gang 1:                 |    b b|b b b b|b b
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr, i32, i64
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from ....analysis import Id, Integers
from ....analysis.pointers.objects import MemoryObject, Objects
from ....dialects import kernel, markers
from ....dialects.effects import accesses_of
from ....dialects.kernel.functions import launch_bound
from ....dialects.kernel.layout import element_of, size_of
from ....dialects.traits import has
from ....ir.builder import Builder, Term
from ....ir.rewriting import walk
from ....ir.vectors import reinterpret, series, split
from .. import open_line
from .addresses import bytes_of
from .nesting import ancestors, is_in_loop, with_nested
from .partition import Partition
from .prefetching import CACHE_LINE, is_consecutive
from .routines import Routines
from .shapes import Shapes
from .spans import interleaved

_LEAST_BYTES = 32 << 20
"""A launch that moves so much would fill the last cache of most processors."""
_LEAST_BYTES_IN_A_ROW = 4096
_MOST_STREAMS = 24
_MOST_OPEN_LINES = 32
_OWN_SPACES = (kernel.Space.SHARED, kernel.Space.LOCAL)
_THREAD_IDS = (Id.THREAD_X, Id.THREAD_Y, Id.THREAD_Z)
_BLOCK_IDS = {"x": Id.BLOCK_X, "y": Id.BLOCK_Y, "z": Id.BLOCK_Z}


class Stream(NamedTuple):
    """A store that may stream.

    Attributes:
        block_bytes: About what a block moves that runs it.
        axes: Those of the grid along which the blocks write to different places.
        has_open_line: Whether it also streams where it is not aligned.
    """

    block_bytes: int
    axes: str
    has_open_line: bool


class _Tile(NamedTuple):
    """What a block touches with an access of consecutive values, and where the next one's is."""

    size: int
    axes: str
    goes_on_along_x: bool


def find_streams(entry: kernel.FuncOp) -> dict[Operation, Stream]:
    """Streaming stores are weakly ordered, so a kernel whose blocks synchronise has none."""
    if (block := launch_bound(entry, "block")) is None:
        return {}
    ops, objects = list(walk(entry)), Objects(entry)
    if not 0 < len(stores := _stores_never_read(ops, objects)) <= _MOST_STREAMS:
        return {}
    integers = Integers(entry)
    written = {op: tile for op in stores if (tile := _tile_of(op, integers, block))}
    if not written:
        return {}
    # The loads of one array may overlap, so only one of them counts.
    loads = {
        array: op
        for op in reversed(ops)
        if isinstance(op, kernel.LoadOp) and (array := objects.object_of(op.address)) is not None
        if array.space == kernel.Space.GLOBAL
    }
    read = [tile for op in loads.values() if (tile := _tile_of(op, integers, block))]
    streams: dict[Operation, Stream] = {}
    for op, (_, axes, goes_on) in written.items():
        beside = [tile for other, tile in written.items() if other.parent is op.parent]
        moved = sum(tile.size for tile in (*read, *beside) if set(axes) <= set(tile.axes))
        has_open_line = (
            goes_on and prod(block[1:]) <= _MOST_OPEN_LINES and _may_be_late(op, objects)
        )
        streams[op] = Stream(moved, axes, has_open_line)
    return streams


def _tile_of(
    op: kernel.LoadOp | kernel.StoreOp, integers: Integers, block: Sequence[int]
) -> _Tile | None:
    if (address := integers.address(op)) is None:
        return None
    address = address.truncated(32)
    steps: dict[Id, int | None] = {}
    for position in (*_THREAD_IDS, *_BLOCK_IDS.values()):
        step = address.coefficient(position)
        steps[position] = None if step is None else step.as_constant
    if steps[Id.THREAD_X] != (size := bytes_of(op)):
        return None
    threads = prod(n for n, each in zip(block, _THREAD_IDS, strict=False) if steps[each] != 0)
    axes = "".join(axis for axis, each in _BLOCK_IDS.items() if steps[each] != 0)
    return _Tile(size * threads, axes, steps[Id.BLOCK_X] == size * block[0])


def _stores_never_read(ops: Sequence[Operation], objects: Objects) -> list[kernel.StoreOp]:
    """Those outside loops, to global memory. There are none if any access is ordered."""
    read: set[MemoryObject] = set()
    for op in filter(_may_access, ops):
        if (accesses := accesses_of(op)) is None or accesses.is_ordered:
            return []
        for address in accesses.reads:
            if address is None or (found := objects.objects_of(address)) is None:
                return []
            read.update(found)
    return [
        op
        for op in ops
        if isinstance(op, kernel.StoreOp) and not is_in_loop(op)
        if (written := objects.object_of(op.address)) is not None
        if written.space == kernel.Space.GLOBAL and written not in read
    ]


def _may_access(op: Operation) -> bool:
    is_structure = bool(op.regions) or has(op, IsTerminator)
    return not is_structure and not isinstance(op, kernel.WarpOp | kernel.BarrierOp)


def _may_be_late(store: Operation, objects: Objects) -> bool:
    """Whether its thread accesses no global memory after it, and so cannot see an open line."""
    return all(objects.space_of(each) in _OWN_SPACES for each in _accessed_after(store))


def _accessed_after(store: Operation) -> Iterator[SSAValue]:
    for op in (store, *ancestors(store)):
        while (op := op.next_op) is not None:
            for accesses in filter(None, map(accesses_of, filter(_may_access, with_nested([op])))):
                yield from filter(None, (*accesses.reads, *accesses.writes))


def confirm_streams(
    streams: Mapping[Operation, Stream],
    ops: Sequence[Operation],
    partition: Partition,
    shapes: Shapes,
) -> dict[Operation, Stream]:
    """Those whose gangs write whole lines."""
    return {
        op: streams[op]
        for op in ops
        if isinstance(op, kernel.StoreOp) and op in streams
        if partition.are_full and is_consecutive(op, shapes)
        if partition.width * bytes_of(op) % CACHE_LINE == 0
    }


def is_large(b: Builder, stream: Stream) -> Term:
    """Whether a launch moves more than the caches would keep."""
    size = b.constant(stream.block_bytes, i64)
    for axis in stream.axes:
        size *= b.add(kernel.GridDimOp(axis, i64))
    return size.uge(_LEAST_BYTES)


def has_long_rows(b: Builder, op: kernel.StoreOp, partition: Partition) -> Term:
    """Whether the grid is wide enough for an open line, which is slow to begin."""
    blocks = b.add(kernel.GridDimOp("x", i64))
    return (blocks * (partition.row * bytes_of(op))).uge(_LEAST_BYTES_IN_A_ROW)


def stream_aligned(routines: Routines, pointer: Term, values: Sequence[Term]) -> None:
    """Stores each lane's values one after another, from the start of a line."""

    def build(pointer: Term, *values: Term) -> list[Term]:
        _store_registers(pointer, _registers(routines, values))
        return []

    name = f"stream.aligned.{len(values)}x{element_of(values[0].type)}"
    routines.call(name, [pointer, *values], [], build)


def stream_unaligned(
    routines: Routines, record: Term, pointer: Term, values: Sequence[Term]
) -> None:
    """The same from an address that is a multiple of four. `record` is that of an open line."""
    lanes = routines.register_bits // 32

    def build(record: Term, pointer: Term, *values: Term) -> list[Term]:
        b, address, words = pointer.builder, pointer.to_integer(), _registers(routines, values)
        behind = address & (4 * lanes - 1)
        places = series(-(behind >> 2).resize(i32), 1, lanes)
        rotated = [routines.permute(each, places) for each in words]
        done = b.new_block()
        with b.when(open_line.END.get(record).ne(address), likely=False):
            routines.call("open_line", [record, behind], [], _begin_line, "cold")
            for index, each in enumerate(words):
                pointer.store(each, 4 * lanes * index)
            b.jump(done)
        pairs = pairwise([record.load(words[0].type), *rotated])
        _store_registers(pointer.offset(-behind), [places.slt(0).select(*each) for each in pairs])
        b.jump(done)
        b.block = done
        record.store(rotated[-1])
        open_line.END.set(record, address + 4 * lanes * len(words))
        return []

    name = f"stream.{len(values)}x{element_of(values[0].type)}"
    routines.call(name, [record, pointer, *values], [], build, "shared")


def _registers(routines: Routines, values: Sequence[Term]) -> list[Term]:
    """The lanes' values in the order of memory, as words."""
    lanes = routines.register_bits // 32
    group = min(routines.lanes, 4 * lanes // min(size_of(element_of(values[0].type)), 4))
    parts = interleaved(len(values), values, group)
    return [each for part in parts for each in split(reinterpret(part, i32), lanes)]


def _store_registers(start: Term, registers: Sequence[Term]) -> None:
    for index, each in enumerate(registers):
        size = size_of(each.type)
        store = start.builder.insert(kernel.StoreOp(start.value, each.value, offset=size * index))
        store.attributes[markers.STREAMING] = IntegerAttr(size, i32)


def _begin_line(record: Term, behind: Term) -> list[Term]:
    open_line.write_out(record)
    open_line.COUNT.set(record, (behind >> 2).resize(i32))
    return []
