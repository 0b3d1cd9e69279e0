"""The conversion of the `vector` ops that move lanes, for both targets."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.dialects import llvm
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects import llvm as more
from ...dialects.kernel.layout import lanes_of
from ...ir.builder import Builder, Term
from ...ir.rewriting import Replacement, rewrites
from .building import shuffled
from .rules import ToLlvm

if TYPE_CHECKING:  # It is slow to load, and few kernels for a GPU have its ops.
    from xdsl.dialects import vector


def _lane(b: Builder, op: vector.ExtractOp | vector.InsertOp, part: SSAValue) -> Term:
    """The lane that an op names. `part` is what it takes out of the vector, or puts in."""
    position = op.get_mixed_position()
    if len(position) != 1 or lanes_of(part.type):
        raise VerifyException("only one lane of a vector with one dimension can be named")
    return b.constant(position[0]) if isinstance(position[0], int) else b[position[0]]


class VectorToLlvm(ToLlvm):
    @rewrites("vector.broadcast")
    def _broadcast(self, b: Builder, op: vector.BroadcastOp) -> Replacement:
        if lanes_of(op.source.type):
            return None
        empty = b.make(more.PoisonOp, (), to := self.result_type(op))
        first = b.make(llvm.InsertElementOp, [empty, b[op.source], b.constant(0)])
        return shuffled(first, empty, [0] * lanes_of(to))

    @rewrites("vector.shuffle")
    def _shuffle(self, b: Builder, op: vector.ShuffleOp) -> Replacement:
        if lanes_of(op.v1.type) != lanes_of(op.v2.type):
            raise VerifyException("its two vectors must have one type")
        return shuffled(b[op.v1], b[op.v2], op.mask.get_values())

    @rewrites("vector.extract")
    def _extract(self, b: Builder, op: vector.ExtractOp) -> Replacement:
        operands = [b[op.vector], _lane(b, op, op.result)]
        return b.make(more.ExtractElementOp, operands, self.result_type(op))

    @rewrites("vector.insert")
    def _insert(self, b: Builder, op: vector.InsertOp) -> Replacement:
        operands = [b[op.dest], b[op.source], _lane(b, op, op.source)]
        return b.make(llvm.InsertElementOp, operands, self.result_type(op))
