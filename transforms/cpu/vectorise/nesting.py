"""Questions about `scf.if` and `scf.while`, and about the values that pass through them."""

from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, Region, SSAValue

from ....analysis.graphs import reachable
from ....dialects import kernel
from ....dialects.traits import has
from ....ir.branches import terminator
from ....ir.rewriting import defined_by, walk

STRUCTURE = scf.IfOp | scf.WhileOp | scf.ConditionOp | scf.YieldOp
_KEEPS_CONSECUTIVE = arith.AddiOp | arith.ExtSIOp | arith.ExtUIOp | arith.IndexCastOp


class WhileLoop:
    """The parts of an `scf.while`, by name.

    scf.while (before.args = ...) {
      scf.condition(condition) forwarded
    } do {
    ^bb0(after.args):
      scf.yield carried
    }
    """

    def __init__(self, op: scf.WhileOp):
        self.before = op.before_region.block
        self.after = op.after_region.block
        self.condition, *self.forwarded = terminator(self.before).operands
        self.carried = terminator(self.after).operands

    def forwarding(self) -> dict[SSAValue, SSAValue]:
        """For each argument of the `after` block, the value that it receives."""
        return dict(zip(self.after.args, self.forwarded, strict=True))


def body_of(region: Region) -> list[Operation]:
    """The ops of a region but for its terminator."""
    return list(region.block.ops)[:-1] if region.first_block else []


def yielded_by(arm: Region) -> Sequence[SSAValue]:
    return terminator(arm.block).operands if arm.first_block else ()


def results_with_sources(op: scf.IfOp) -> Iterator[tuple[SSAValue, SSAValue, SSAValue]]:
    """Each result, and the values that the two arms give it."""
    return zip(op.results, yielded_by(op.true_region), yielded_by(op.false_region), strict=True)


def condition_of(op: scf.IfOp | scf.WhileOp) -> SSAValue:
    return op.cond if isinstance(op, scf.IfOp) else WhileLoop(op).condition


def ancestors(op: Operation) -> Iterator[scf.IfOp | scf.WhileOp]:
    """The branches and loops around `op`, from the innermost outwards."""
    around = op.parent_op()
    while isinstance(around, scf.IfOp | scf.WhileOp):
        yield around
        around = around.parent_op()


def with_nested(ops: Iterable[Operation]) -> list[Operation]:
    return [inner for op in ops for inner in (op, *walk(op))]


def captured_by(ops: Sequence[Operation]) -> list[SSAValue]:
    """The values that these ops use and that none of them defines, in the order of first use."""
    defined = {value for op in ops for value in defined_by(op)}
    used = dict.fromkeys(value for op in ops for value in op.operands)
    return [value for value in used if value not in defined]


def is_in_loop(op: Operation) -> bool:
    return loop_around(op) is not None


def is_innermost(loop: scf.WhileOp) -> bool:
    return not any(isinstance(op, scf.WhileOp) for op in walk(loop))


def loop_around(op: Operation) -> scf.WhileOp | None:
    return next((each for each in ancestors(op) if isinstance(each, scf.WhileOp)), None)


def all_ancestors(ops: Iterable[Operation]) -> dict[Operation, None]:
    """The branches and loops around any of these ops, as an ordered set."""
    return {around: None for op in ops for around in ancestors(op)}


def around_barriers(root: Operation | Block) -> dict[Operation, None]:
    """The branches and loops that hold a barrier, and so are the same for the whole block."""
    return all_ancestors(op for op in walk(root) if isinstance(op, kernel.BarrierOp))


def forward_slice(values: Iterable[SSAValue]) -> dict[SSAValue, None]:
    """These values and all that are computed from them. Control dependence does not count."""
    return reachable(values, _computed_from)


def varying_values(ops: Iterable[Operation]) -> dict[SSAValue, None]:
    """Those that are computed from a thread's position. It is only a guess at their shapes."""
    return forward_slice(value for op in ops if has(op, kernel.Varying) for value in op.results)


def consecutive_values(ops: Iterable[Operation]) -> set[SSAValue]:
    """Those that are likely to rise by one from each thread to the next."""
    found: set[SSAValue] = set()
    for op in ops:
        is_x = isinstance(op, kernel.ThreadIdOp) and op.axis.data == kernel.Axis.X
        count = sum(each in found for each in op.operands)
        if is_x or (count == 1 and isinstance(op, _KEEPS_CONSECUTIVE)):
            found.update(op.results)
        elif isinstance(op, scf.WhileOp):
            pairs = zip(op.before_region.block.args, op.arguments, strict=True)
            found.update(argument for argument, start in pairs if start in found)
        elif isinstance(op, scf.ConditionOp) and (loop := loop_around(op)) is not None:
            pairs = zip(loop.after_region.block.args, op.args, strict=True)
            found.update(argument for argument, value in pairs if value in found)
    return found


def _computed_from(value: SSAValue) -> Iterator[SSAValue]:
    for use in value.uses:
        user, parent = use.operation, use.operation.parent_op()
        if isinstance(user, scf.WhileOp):
            yield user.before_region.block.args[use.index]
        elif isinstance(user, scf.ConditionOp) and isinstance(parent, scf.WhileOp):
            if use.index > 0:  # The first operand is the condition.
                yield parent.results[use.index - 1]
                yield parent.after_region.block.args[use.index - 1]
        elif isinstance(user, scf.YieldOp) and isinstance(parent, scf.WhileOp):
            yield parent.before_region.block.args[use.index]
        elif isinstance(user, scf.YieldOp) and parent is not None:
            yield parent.results[use.index]
        elif not user.regions:
            yield from user.results
