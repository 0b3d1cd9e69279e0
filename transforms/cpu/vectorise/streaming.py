"""Streaming stores, which write whole cache lines to memory without reading them first.

They save a third or more of the traffic of a simple kernel, but leave nothing in the caches. So a
store only streams if the kernel never reads its array, and the launch writes more than would stay.

They are fast only if each line is written at once, and the host's arrays seldom start at a line.
So a store keeps its last few words in an *open line*, and the next gang or block writes them:

    gang 0:  . . a a|a a a a|a a            the two lines before the open one are written
    gang 1:                 |    b b|b b b b|b b
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from math import prod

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
from ....ir.thread_ids import thread_count
from ....ir.vectors import reinterpret, series, split
from .. import open_line
from .addresses import address_of, bytes_of
from .nesting import ancestors, is_in_loop, with_nested
from .partition import Partition
from .prefetching import CACHE_LINE, is_consecutive
from .routines import Routines
from .shapes import Shapes
from .spans import interleaved

_LEAST_BYTES = 16 << 20
"""With what the launch reads, this would fill the last cache of most processors."""
_LEAST_BYTES_IN_A_ROW = 4096
_OWN_SPACES = (kernel.Space.SHARED, kernel.Space.LOCAL)


def find_streams(entry: kernel.FuncOp) -> list[kernel.StoreOp]:
    """The stores that may stream. Each block along x goes on where the one before it has stopped.

    Streaming stores are weakly ordered, so a kernel whose blocks synchronise has none. Some of
    their words are written late, so no thread may access global memory after one. Blocks of
    several rows gain nothing.
    """
    block, ops = launch_bound(entry, "block"), list(walk(entry))
    if block is None or block[0] != prod(block):
        return []
    addresses: list[SSAValue | None] = []
    for op in filter(_may_access, ops):
        if (accesses := accesses_of(op)) is None or accesses.is_ordered:
            return []
        addresses += accesses.reads
    objects, read = Objects(entry), set[MemoryObject]()
    for address in addresses:
        found = None if address is None else objects.objects_of(address)
        if found is None:
            return []
        read.update(found)
    stores = [
        op
        for op in ops
        if isinstance(op, kernel.StoreOp) and not is_in_loop(op)
        if (written := objects.object_of(op.address)) is not None
        if written.space == kernel.Space.GLOBAL and written not in read
        if all(objects.space_of(each) in _OWN_SPACES for each in _accessed_after(op))
    ]
    integers = Integers(entry)
    return [op for op in stores if _fills_rows(op, integers, block[0])]


def _may_access(op: Operation) -> bool:
    is_structure = bool(op.regions) or has(op, IsTerminator)
    return not is_structure and not isinstance(op, kernel.WarpOp | kernel.BarrierOp)


def _accessed_after(store: Operation) -> Iterator[SSAValue]:
    for op in (store, *ancestors(store)):
        while (op := op.next_op) is not None:
            for accesses in filter(None, map(accesses_of, filter(_may_access, with_nested([op])))):
                yield from filter(None, (*accesses.reads, *accesses.writes))


def _fills_rows(op: kernel.StoreOp, integers: Integers, width: int) -> bool:
    if (address := integers.address(op)) is None:
        return False
    steps = (address.truncated(32).coefficient(each) for each in (Id.THREAD_X, Id.BLOCK_X))
    return [each and each.as_constant for each in steps] == [bytes_of(op), bytes_of(op) * width]


def confirm_streams(
    stores: Collection[Operation], ops: Sequence[Operation], partition: Partition, shapes: Shapes
) -> set[Operation]:
    """Those whose gangs write whole lines. A gather would wait until they have reached memory."""
    accesses = [op for op in ops if isinstance(op, kernel.LoadOp | kernel.StoreOp)]
    if not partition.are_full or any(
        shapes[address_of(op.address)[0]].stride is None for op in accesses
    ):
        return set()
    return {
        op
        for op in accesses
        if op in stores and is_consecutive(op, shapes)
        if partition.lanes * bytes_of(op) % CACHE_LINE == 0
    }


def is_large(b: Builder, op: kernel.StoreOp, partition: Partition) -> Term:
    """Whether a launch writes enough with a store, and in long enough rows."""
    grid = [b.add(kernel.GridDimOp(axis, i64)) for axis in "xyz"]
    size = partition.row * bytes_of(op)
    return (grid[0] * size).uge(_LEAST_BYTES_IN_A_ROW) & (thread_count(grid) * size).uge(
        _LEAST_BYTES
    )


def stream(routines: Routines, record: Term, pointer: Term, values: Sequence[Term]) -> None:
    """Stores each lane's values one after another, from an address that is a multiple of four."""
    lanes = routines.register_bits // 32

    def build(record: Term, pointer: Term, *values: Term) -> list[Term]:
        b, address = pointer.builder, pointer.to_integer()
        group = min(routines.lanes, 4 * lanes // min(size_of(element_of(values[0].type)), 4))
        parts = interleaved(len(values), values, group)
        words = [each for part in parts for each in split(reinterpret(part, i32), lanes)]
        behind = address & (4 * lanes - 1)
        places = series(-(behind >> 2).resize(i32), 1, lanes)
        rotated = [routines.permute(each, places) for each in words]
        done = b.new_block()
        with b.when(open_line.END.get(record).ne(address), likely=False):
            routines.call("open_line", [record, behind], [], _begin_line, "cold")
            for index, each in enumerate(words):
                pointer.store(each, 4 * lanes * index)
            b.jump(done)
        start, earlier = pointer.offset(-behind), [record.load(words[0].type), *rotated]
        for index, (old, new) in enumerate(pairwise(earlier)):
            whole = places.slt(0).select(old, new)
            store = b.insert(kernel.StoreOp(start.value, whole.value, offset=4 * lanes * index))
            store.attributes[markers.STREAMING] = IntegerAttr(4 * lanes, i32)
        b.jump(done)
        b.block = done
        record.store(rotated[-1])
        open_line.END.set(record, address + 4 * lanes * len(words))
        return []

    name = f"stream.{len(values)}x{element_of(values[0].type)}"
    routines.call(name, [record, pointer, *values], [], build, "shared")


def _begin_line(record: Term, behind: Term) -> list[Term]:
    open_line.write_out(record)
    open_line.COUNT.set(record, (behind >> 2).resize(i32))
    return []
