"""The record in which vector code keeps the end of a streaming store until the next one begins.

A worker's scratch memory starts with one for each row of the block, and they last from block to
block. `run_grid` empties them first, and writes them out at its end.
"""

from collections.abc import Callable
from typing import cast

from xdsl.dialects.builtin import I32, IntegerAttr, i32, i64

from ...dialects import kernel, markers
from ...dialects.kernel.layout import vector_of
from ...ir.builder import Term
from ...ir.vectors import masked_store, series
from .fission.state import Field

RECORD_BYTES = 128
_WORDS = 16
END = Field(64, i64)
"""The address after the last store, or 0. The record starts with the words that precede it."""
COUNT = Field(72)
"""How many words are kept."""


def record(scratch: Term, row: Term) -> Term:
    return scratch.offset(row.resize(i64) * RECORD_BYTES)


def for_each_record(entry: kernel.FuncOp, scratch: Term, build: Callable[[Term], None]) -> None:
    if (mark := entry.attributes.get(markers.OPEN_LINE)) is not None:
        count = cast(IntegerAttr[I32], mark).value.data if isinstance(mark, IntegerAttr) else 1
        with scratch.builder.count(scratch.builder.constant(count)) as row:
            build(record(scratch, row))


def empty(record: Term) -> None:
    END.set(record, 0)
    COUNT.set(record, 0)


def write_out(record: Term) -> None:
    b, count = record.builder, COUNT.get(record)
    with b.when(count.ne(0)):
        start = (END.get(record) - 4 * count.resize(i64)).to_pointer()
        is_kept = series(-count, 1, _WORDS).slt(0)
        masked_store(start, is_kept, record.load(vector_of(i32, _WORDS)))
