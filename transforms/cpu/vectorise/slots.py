"""What each gang keeps in memory from one phase to the next.

A *slot* has an array for each part of a value, with an element for each gang. So a value keeps its
shape: an affine one takes one scalar for a gang, and not a vector.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr, i32, i64
from xdsl.ir import Attribute, Block, SSAValue

from ....dialects import kernel
from ....dialects.kernel.layout import size_of
from ....ir.builder import Builder, Term
from ..fission.state import BumpAllocator
from .gang import Gang, Parts
from .prefetching import CACHE_LINE
from .shapes import Shape, is_poison

_STACK_BYTES = 1 << 15
"""The first slots are on the stack, from where LLVM can move them to registers."""


class _Array(NamedTuple):
    type: Attribute
    memory: SSAValue
    offset: int = 0


_Slot = Sequence[_Array]

Move = tuple[SSAValue, SSAValue]
"""A value, and the result or block argument that it is passed to."""


class Slots:
    """The slots of an entry. Loads and stores are those of the gang that is being built."""

    def __init__(self, gang: Gang, allocator: BumpAllocator):
        self._gang = gang
        self._allocator = allocator
        self._scratch = gang.b.insert(kernel.ScratchOp(0, 0))
        self._stack_left = _STACK_BYTES
        self._slots: dict[SSAValue, _Slot] = {}
        self._loaded_from: dict[SSAValue, _Array] = {}

    def finish(self) -> None:
        """Sets the size of the scratch memory, once all slots are known."""
        self._scratch.fixed = IntegerAttr(self._allocator.size, i64)

    def allocate(self, types: Sequence[Attribute]) -> _Slot:
        return [self._new_array(of) for of in types]

    def _new_array(self, of: Attribute) -> _Array:
        size = size_of(of) * self._gang.partition.most
        if size > self._stack_left:
            return _Array(of, self._scratch.result, self._allocator.allocate(size, CACHE_LINE))
        self._stack_left -= size
        return _Array(of, Builder.after(self._scratch).add(kernel.LocalOp(size, CACHE_LINE)).value)

    def load(self, slot: _Slot) -> Parts:
        parts: list[Term] = []
        for array in slot:
            parts.append(self._element(array).load(array.type, array.offset))
            self._loaded_from[parts[-1].value] = array
        return parts

    def store(self, slot: _Slot, parts: Parts) -> None:
        """A part is not written back to where it was loaded from."""
        for array, part in zip(slot, parts, strict=True):
            if self._loaded_from.get(part.value) != array:
                self._element(array).store(part, array.offset)

    def _element(self, array: _Array) -> Term:
        """The address of the gang's element, less the array's offset."""
        gang = self._gang
        return gang.b[array.memory].offset(gang.number.resize(i64) * size_of(array.type))

    # The slots of values.

    def __contains__(self, value: SSAValue) -> bool:
        return value in self._slots

    def _slot_of(self, value: SSAValue) -> _Slot:
        if value not in self._slots:
            self._slots[value] = self.allocate(self._gang.part_types(value))
        return self._slots[value]

    def spill(self, value: SSAValue) -> None:
        self.store(self._slot_of(value), self._gang.parts_as(value, value))

    def reload(self, value: SSAValue) -> None:
        self._gang.define(value, *self.load(self._slots[value]))

    def needed(self, moves: Sequence[Move]) -> list[Move]:
        """Gives each target a slot, and leaves out the moves that would change nothing in it."""
        return [
            (value, target)
            for value, target in moves
            if self._slot_of(target) is not self._slots.get(value)
            and not (is_poison(value) and self._is_always_defined(self._slots[target]))
        ]

    def _is_always_defined(self, slot: _Slot) -> bool:
        """LLVM knows that a new slot on the stack is undefined, and a test of it would be fatal."""
        return all(array.memory is self._scratch.result for array in slot)

    def parallel_copy(self, moves: Sequence[Move]) -> None:
        """Fills the slots of the targets. All values are read before any slot is written."""
        stores = [
            (self._slots[target], self._gang.parts_as(value, target))
            for value, target in self.needed(moves)
        ]
        for slot, parts in stores:
            self.store(slot, parts)

    def coalesce(self, moves: Sequence[Move]) -> None:
        """Lets an op's result share the slot of a later target of the same value and shape."""
        shared: dict[tuple[SSAValue, Shape], _Slot] = {}
        for value, target in reversed(self.needed(moves)):
            slot = shared.setdefault((value, self._gang.shapes[target]), self._slots[target])
            if not isinstance(target.owner, Block):
                self._slots[target] = slot


class LiveLanes:
    """The lanes of each gang whose threads have not exited. Call `initialise` before all else."""

    def __init__(self, gang: Gang, slots: Slots):
        self._gang = gang
        self._slots = slots

    def initialise(self) -> None:
        b, partition = self._gang.b, self._gang.partition
        self._threads_left = b.variable(partition.thread_count(b))
        self._slot = self._slots.allocate([self._gang.bits_type])
        with b.count(partition.gang_count(b)) as number:
            self._gang.number = number
            self._slots.store(self._slot, [partition.occupied_lanes(number)])

    def get(self) -> Term:
        (bits,) = self._slots.load(self._slot)
        return bits

    def remove(self, bits: Term) -> None:
        self._slots.store(self._slot, [self.get() & ~bits])
        self._threads_left.set(self._threads_left.get() - bits.popcount().resize(i32))

    def is_block_done(self) -> Term:
        return self._threads_left.get().eq(0)
