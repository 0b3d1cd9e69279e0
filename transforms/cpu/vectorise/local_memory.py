"""Gives the local memory of each thread a place in the block's scratch memory.

If no pointer to it escapes, the lanes' words are interleaved, as on a GPU. Then the access of one
variable by all lanes is that of one vector. For two lanes and the words `a` and `b`:

    interleaved:  a0 a1 b0 b1           otherwise:  a0 b0 a1 b1
"""

from xdsl.ir import SSAValue

from ....dialects import kernel
from ....dialects.kernel import Space
from ....dialects.kernel.layout import align_up, size_of
from ....ir.builder import Builder, Term
from ....ir.rewriting import erase, replace, walk
from ..fission.state import LOCAL, BumpAllocator
from .addresses import Locals, new_pointer, offset_of
from .partition import Partition

_WIDEST_WORD = 16


def place_locals(
    entry: kernel.FuncOp,
    buffers: Locals,
    partition: Partition,
    gang: Term,
    lane: Term,
    has_barriers: bool,
    scratch: BumpAllocator,
) -> None:
    """Without barriers each gang ends before the next starts, so all use the same memory."""
    frame = BumpAllocator()
    alignment = max([_WIDEST_WORD, *(op.alignment.value.data for op in buffers.ops)])
    offsets = [frame.allocate(op.size.value.data, alignment) for op in buffers.ops]
    thread_bytes = align_up(frame.size, alignment)
    gang_bytes = thread_bytes * partition.lanes
    first = scratch.allocate(gang_bytes * (partition.most if has_barriers else 1), alignment)
    gang_start = gang * (gang_bytes if has_barriers else 0) + first
    # Interleaving starts from the addresses within one thread's frame.
    start = gang_start + lane * thread_bytes if buffers.escape else lane.like(0)
    for op, offset in zip(buffers.ops, offsets, strict=True):
        for use in list(op.result.uses):
            replace(use.operation, [(Builder.before(op)[start.value] + offset).value])
        erase(op)
    if not buffers.escape:
        _interleave(entry, partition.lanes, gang_start, lane)


def _interleave(entry: kernel.FuncOp, lanes: int, gang_start: Term, lane: Term) -> None:
    """Rewrites each local access as one for each of its values. A word is the widest of those."""
    accesses = [
        op
        for op in walk(entry)
        if isinstance(op, kernel.LoadOp | kernel.StoreOp) and op.address.type == LOCAL
    ]
    word = max((size_of(op.values[0].type) for op in accesses), default=1)
    first_word = gang_start + lane * word
    for op in accesses:
        b, old_pointer = Builder.before(op), op.address.owner
        assert isinstance(old_pointer, kernel.ToPointerOp)
        loaded: list[SSAValue] = []
        for index, value in enumerate(op.values):
            size = size_of(value.type)
            address = b[old_pointer.input] + (offset_of(op) + index * size)
            if size < word:
                address = (address & -word) * lanes + (address & (word - 1))
            else:
                address *= lanes
            pointer = new_pointer(address + b[first_word.value], Space.LOCAL)
            if isinstance(op, kernel.LoadOp):
                loaded.append(pointer.load(value.type).value)
            else:
                pointer.store(b[value])
        replace(op, loaded)
        erase(old_pointer)
