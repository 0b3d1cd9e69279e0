"""Questions about the `scf` ops around an op."""

from collections.abc import Iterable, Iterator

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from .shapes import loop_parts


def ancestors(op: Operation) -> Iterator[scf.IfOp | scf.WhileOp]:
    """From the innermost outwards."""
    while isinstance(around := op.parent_op(), scf.IfOp | scf.WhileOp):
        yield (op := around)


def holders_of(ops: Iterable[Operation]) -> dict[Operation, None]:
    """The ops that hold any of these."""
    return {around: None for op in ops for around in ancestors(op)}


def condition_of(op: scf.IfOp | scf.WhileOp) -> SSAValue:
    return op.cond if isinstance(op, scf.IfOp) else loop_parts(op)[2]
