"""Streaming stores, which write whole cache lines to memory without reading them first.

They save a third or more of the traffic of a simple kernel, but leave nothing in the caches. So a
store only streams if the kernel never reads its array, and the launch writes more than would stay.
"""

from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from ....analysis.pointers.objects import MemoryObject, Objects
from ....dialects import kernel, markers
from ....dialects.effects import accesses_of
from ....dialects.kernel.functions import launch_bound
from ....dialects.kernel.layout import element_of, size_of
from ....dialects.traits import has
from ....ir.builder import Term
from ....ir.rewriting import walk
from ....ir.thread_ids import block_sizes, thread_count
from .nesting import forward_slice, is_in_loop
from .prefetching import ROW_DISTANCE, Prefetch, prefetch
from .routines import Routines

_LEAST_BYTES = 64 << 20
_LEAST_THREADS_IN_A_ROW = 128
_ALIGNMENT = 16
"""The narrowest vectors that stream need this, and NumPy's arrays have it."""


def find_streams(entry: kernel.FuncOp) -> set[Operation]:
    """The stores that may stream, if their addresses turn out to be consecutive.

    Streaming stores are weakly ordered, so a kernel whose blocks synchronise has none. Nor has one
    with barriers, since its accesses to shared memory would wait behind them.
    """
    block, ops = launch_bound(entry, "block"), list(walk(entry))
    if block is None or block[0] < _LEAST_THREADS_IN_A_ROW:
        return set()
    addresses: list[SSAValue | None] = []
    for op in ops:
        if op.regions or has(op, IsTerminator) or isinstance(op, kernel.WarpOp):
            continue
        if (accesses := accesses_of(op)) is None or accesses.is_ordered or has(op, kernel.Barrier):
            return set()
        addresses += accesses.reads
    objects, read = Objects(entry), set[MemoryObject]()
    for address in addresses:
        found = None if address is None else objects.objects_of(address)
        if found is None:
            return set()
        read.update(found)
    by_block = forward_slice(op.result for op in ops if isinstance(op, kernel.BlockIdOp))
    stores = (op for op in ops if isinstance(op, kernel.StoreOp) and not is_in_loop(op))
    return {
        op
        for op in stores
        if op.address in by_block
        and (written := objects.object_of(op.address)) is not None
        and written.space == kernel.Space.GLOBAL
        and written not in read
    }


def store_streaming(routines: Routines, space: kernel.Space, pointer: Term, values: Term) -> None:
    def build(pointer: Term, values: Term) -> list[Term]:
        b = pointer.builder
        blocks = thread_count([b.add(kernel.GridDimOp(axis, i64)) for axis in "xyz"])
        written = blocks * thread_count(block_sizes(b, i64)) * size_of(element_of(values.type))
        is_aligned = (pointer.to_integer() & _ALIGNMENT - 1).eq(0)
        done = b.new_block()
        with b.when(written.uge(_LEAST_BYTES) & is_aligned):
            store = b.insert(kernel.StoreOp(pointer.value, values.value))
            store.attributes[markers.STREAMING] = UnitAttr()
            b.jump(done)
        prefetch(pointer, size_of(values.type), Prefetch(ROW_DISTANCE))
        pointer.store(values)
        b.jump(done)
        b.block = done
        return []

    routines.call(f"stream.{space}.{element_of(values.type)}", [pointer, values], [], build)
