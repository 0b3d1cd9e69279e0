"""How a block's threads are divided into *gangs*, each of which runs as the lanes of one vector.

Each row of the block starts a new gang where that is possible, so that `y` and `z` are uniform and
`x` is affine. For a block of 6 by 2 threads and gangs of 4 lanes:

    y = 0:  [0 1 2 3] [4 5 . .]
    y = 1:  [0 1 2 3] [4 5 . .]

A gang may also take several short rows whole. What is uniform or affine then is so within each.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, gcd, prod

from xdsl.dialects.builtin import i32
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.traits import Pure

from ....dialects import kernel
from ....dialects.constants import defining_op
from ....dialects.kernel.functions import MAX_THREADS
from ....dialects.kernel.ids import WARP_SIZE
from ....dialects.traits import SideEffect
from ....ir.builder import Builder, Term
from ....ir.rewriting import replace, walk
from ....ir.thread_ids import block_sizes, split_linear_id, thread_count
from ....ir.vectors import bits_for

WIDTHS = (4, 8, 16, WARP_SIZE, 2 * WARP_SIZE)
_MOST_ROWS = 4


@irdl_op_definition
class GangOp(IRDLOperation):
    """The number of the thread's gang. Like `LaneOp`, it exists only while the pass runs."""

    name = "vectorise.gang"
    result = result_def(i32)
    traits = traits_def(Pure(), kernel.Varying())


@irdl_op_definition
class RowOp(IRDLOperation):
    """Which of its gang's rows the thread is in."""

    name = "vectorise.row"
    result = result_def(i32)
    traits = traits_def(Pure(), kernel.Varying())


@irdl_op_definition
class LaneOp(IRDLOperation):
    """The thread's position in its gang's part of the row."""

    name = "vectorise.lane"
    result = result_def(i32)
    traits = traits_def(Pure(), kernel.Varying())


@irdl_op_definition
class FirstLaneOp(IRDLOperation):
    """What a value is in the gang's first active lane."""

    name = "vectorise.first_lane"
    value = operand_def(i32)
    result = result_def(i32)
    traits = traits_def(SideEffect())


@dataclass(frozen=True)
class Partition:
    """The gangs of a block.

    Attributes:
        block: The block's sizes, if they are known.
        row: Each run of this many threads starts a new gang. It is the length of the block's
            rows, or else the size of the whole block.
        rows: How many of those a gang holds. If there are several, each is whole.
    """

    lanes: int
    block: Sequence[int] | None
    row: int
    rows: int = 1

    @staticmethod
    def into_warps(block: Sequence[int] | None) -> Partition:
        if block is None:
            return Partition(WARP_SIZE, None, MAX_THREADS)
        row = _row_of(block)
        if row % WARP_SIZE == 0:
            return Partition(WARP_SIZE, block, row)
        if row in WIDTHS and (rows := Partition(row, block, row).widened(WARP_SIZE)).is_warp:
            return rows
        return Partition(WARP_SIZE, block, prod(block))

    @staticmethod
    def cheapest(
        block: Sequence[int] | None, lanes_per_register: int, most_lanes: int
    ) -> Partition:
        if block is None:
            return Partition(most_lanes, None, MAX_THREADS)
        row = _row_of(block) if _row_of(block) >= WIDTHS[0] else prod(block)

        def cost(lanes: int) -> int:
            """A gang pays for its registers, for its scalar work, and for a mask if it has one."""
            registers = max(lanes // lanes_per_register, 1)
            needs_mask = row > lanes and row % lanes != 0
            return ceil(row / lanes) * (registers + 1 + int(needs_mask))

        return Partition(min((n for n in WIDTHS if n <= most_lanes), key=cost), block, row)

    def widened(self, most_lanes: int) -> Partition:
        """With as many rows in each gang as fit."""
        if self.block is None or self.row != self.lanes:
            return self
        rows = gcd(self.row_count, most_lanes // self.lanes, _MOST_ROWS)
        return Partition(rows * self.lanes, self.block, self.row, rows)

    @property
    def is_warp(self) -> bool:
        return self.lanes == WARP_SIZE

    @property
    def width(self) -> int:
        """The lanes of a gang that lie in one row."""
        return self.lanes // self.rows

    @property
    def per_row(self) -> int:
        return ceil(self.row / self.lanes)

    @property
    def row_count(self) -> int:
        return prod(self.block) // self.row if self.block else 1

    @property
    def most(self) -> int:
        """The number of gangs, or a limit to it if the block is not known."""
        return self.row_count // self.rows * self.per_row

    @property
    def is_one_row(self) -> bool:
        return self.block is not None and self.row == prod(self.block)

    @property
    def are_full(self) -> bool:
        """Whether every lane of every gang is known to hold a thread."""
        return self.block is not None and self.row % self.width == 0

    def thread_count(self, b: Builder) -> Term:
        if self.block is not None:
            return b.constant(prod(self.block))
        return thread_count(block_sizes(b))

    def gang_count(self, b: Builder) -> Term:
        if self.block is not None:
            return b.constant(self.most)
        return (self.thread_count(b) + (self.lanes - 1)).udiv(self.lanes)

    def first_thread(self, gang: Term) -> Term:
        """The linear id of a gang's first lane."""
        if self.are_full:
            return gang * self.lanes
        row, start = self._position(gang)
        return row * self.row + start

    def occupied_lanes(self, gang: Term) -> Term:
        """The bits of the lanes that hold a thread."""
        b = gang.builder
        ones = b.constant(-1, bits_for(self.lanes))
        if self.are_full:
            return ones.like((1 << self.lanes) - 1)
        row_length = self.thread_count(b) if self.block is None else b.constant(self.row)
        _, start = self._position(gang)
        threads = (row_length - start).umin(self.lanes)
        return ones >> (ones.width - threads).resize(ones.type)

    def _position(self, gang: Term) -> tuple[Term, Term]:
        """The number of a gang's row, and where in that row it starts."""
        row, within = _divide(gang, self.per_row, self.most)
        return row, within * self.lanes

    def place_threads(self, entry: kernel.FuncOp) -> tuple[Term, Term]:
        """Computes thread and lane ids from the gang and the lane, and gives those two."""
        b = Builder.at_start(entry.body.block, entry.location)
        b.anchor = defining_op(b.constant(0).value)  # It stays, and the entry's first op may not.
        gang, lane = b.make(GangOp, (), i32), b.make(LaneOp, (), i32)
        id_ops = [op for op in walk(entry) if isinstance(op, kernel.ThreadIdOp | kernel.LaneIdOp)]
        if self.rows == 1:
            ids = self._thread_ids(gang, lane)
        else:
            row = b.make(RowOp, (), i32)
            ids = Partition(self.row, self.block, self.row)._thread_ids(
                gang * self.rows + row, lane
            )
            lane += row * self.row
        for op in id_ops:
            if isinstance(op, kernel.ThreadIdOp):
                number = ids[op.axis.data.position]
            else:
                number = (self.first_thread(gang) + lane) & (WARP_SIZE - 1)
            replace(op, [number.resize(op.result.type).value])
        return gang, lane

    def _thread_ids(self, gang: Term, lane: Term) -> Sequence[Term]:
        if self.block is None:
            linear = gang * self.lanes + lane
            width, height, _ = block_sizes(gang.builder)
            return split_linear_id(linear, width, height)
        # The first axes come from the position in the row, and the others from the row's number.
        row, start = self._position(gang)
        rest, limit = start + lane, self.row
        ids: list[Term] = []
        for size in self.block:
            if limit == 1:
                rest, limit = row, self.row_count
            rest, number = _divide(rest, size, limit)
            limit //= size
            ids.append(number)
        return ids


def _row_of(block: Sequence[int]) -> int:
    return next((size for size in block if size > 1), 1)


def _divide(number: Term, by: int, limit: int) -> tuple[Term, Term]:
    """The quotient and the remainder of a number below `limit`."""
    if by == 1:
        return number, number.like(0)
    if limit <= by:
        return number.like(0), number
    if by.bit_count() == 1:
        return number >> (by.bit_length() - 1), number & (by - 1)
    return number.udiv(by), number.urem(by)
