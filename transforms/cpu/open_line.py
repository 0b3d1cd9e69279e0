"""The record in which vector code keeps the end of a streaming store until the next one begins.

It lies at the start of a worker's scratch memory, and lasts from block to block. For an entry with
the attribute `kernel.open_line`, `run_grid` empties it first, and writes it out at its end.
"""

from xdsl.dialects.builtin import i32, i64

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


def empty(record: Term) -> None:
    END.set(record, 0)
    COUNT.set(record, 0)


def write_out(record: Term) -> None:
    b, count = record.builder, COUNT.get(record)
    with b.when(count.ne(0)):
        start = (END.get(record) - 4 * count.resize(i64)).to_pointer()
        is_kept = series(-count, 1, _WORDS).slt(0)
        masked_store(start, is_kept, record.load(vector_of(i32, _WORDS)))
