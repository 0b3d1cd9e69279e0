"""Branches and loops that gain nothing from vectors, and run as a scalar copy for each lane.

These are a branch that at most one lane of a row takes, such as `if (threadIdx.x == 0)`, and a
divergent loop that does little but gather.
"""

from xdsl.dialects import scf
from xdsl.dialects.builtin import i32

from ....dialects import kernel
from ....dialects.kernel.layout import vector_of
from ....ir.branches import terminator
from ....ir.builder import Builder, Term
from ....ir.vectors import lane_by_lane
from .gang import Gang
from .nesting import body_of, captured_by, with_nested


def emit_serial(gang: Gang, op: scf.IfOp | scf.WhileOp) -> None:
    """The copy is flattened later."""
    b, captured = gang.b, captured_by(with_nested([op]))

    def run_lane(scalars: list[Term]) -> list[Term]:
        mapping = {old: new.value for old, new in zip(captured, scalars, strict=True)}
        copy = b.insert(op.clone(mapping))
        for loop in [each for each in with_nested([copy]) if isinstance(each, scf.WhileOp)]:
            latch = Builder.before(terminator(loop.after_region.block))
            must_stop = latch.add(kernel.StopRequestedOp())
            latch.insert(scf.IfOp(must_stop.value, [], [kernel.ExitOp(), scf.YieldOp()]))
        return b.terms(copy.results)

    if isinstance(op, scf.WhileOp):
        operands = [gang.scalar_or_vector(value) for value in captured]
        types = [vector_of(of, gang.lanes) for of in op.result_types]
        gang.define_each(op.results, lane_by_lane(gang.active.bits, operands, types, run_lane))
        return

    takes_first = bool(body_of(op.true_region))
    lanes = gang.active_where(op.cond) ^ (0 if takes_first else gang.active.bits)
    with b.each_bit(lanes) as lane, gang.scope():
        known = {op.cond: b.constant(takes_first, op.cond.type)}
        run_lane([known[v] if v in known else gang.of_lane(v, lane.resize(i32)) for v in captured])
