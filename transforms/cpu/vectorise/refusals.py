"""Decides whether vectorising an entry is legal, and affordable.

Lanes run in lockstep and gangs one after another, so no thread can make progress while another
waits for it, except at a barrier that the whole block reaches. Each check raises `Unsuitable`, or
names the ops that need a general part, and errs towards doing so.
"""

from collections.abc import Sequence

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, IntegerType, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, traits_def

from ....analysis import CallGraph, Uniformity
from ....analysis.graphs import reachable
from ....dialects import kernel, ptx
from ....dialects.constants import defining_op
from ....dialects.kernel.layout import bit_width, is_float
from ....dialects.traits import SideEffect, is_pure
from ....ir.branches import terminator
from ....ir.builder import Builder, predicate
from ....ir.location import position_of
from ....ir.rewriting import defined_by, walk
from ....support.errors import CompileError
from ..expand.asynchronous import ARRIVALS
from ..expand.matrices import PRODUCTS
from ..fission.state import Wait
from ..fission.waits import NAMING_LANES, wait_of
from .nesting import WhileLoop, all_ancestors, ancestors, around_barriers, condition_of
from .shapes import UNIFORM, Shapes

MOST_OPS = 50_000
"""The most that inlining, or the copying of tails, may add to an entry."""
MOST_DIVERGENT_BRANCHES = 256
"""Each costs several times as long to compile under masks as it does on the general path."""

_DIALECTS = frozenset(("arith", "cf", "kernel", "math", "scf", "ub", "vectorise"))
"""The dialects all of whose ops can run for a gang, if only lane by lane."""

_Incoming = dict[SSAValue, SSAValue]
"""For each block argument of a loop, the value that it receives from within the loop."""


class Unsuitable(CompileError):
    """Says why an entry cannot be vectorised.

    Attributes:
        reason: The position and the cause, in one line.
    """

    def __init__(self, op: Operation, reason: str):
        position = position_of(op)
        super().__init__(f"the kernel cannot be vectorised: {reason}", position)
        self.reason = f"{position}: {reason}" if position else reason


@irdl_op_definition
class IndependentOp(IRDLOperation):
    """What follows needs independent threads. It exists only while the pass runs."""

    name = "vectorise.independent"
    reason = prop_def(StringAttr)
    traits = traits_def(SideEffect())


def _mark(op: Operation, cause: Operation, reason: str) -> None:
    mark = Builder.before(op).insert(
        IndependentOp.create(properties={"reason": StringAttr(reason)})
    )
    mark.location = cause.location


def mark_mbarriers(entry: kernel.FuncOp) -> None:
    """An arrival takes two steps, between which no other thread may arrive."""
    for op in walk(entry):
        if op.name in ARRIVALS:
            _mark(op, op, "threads arrive at an mbarrier one after another")


def check_calls(entry: kernel.FuncOp, graph: CallGraph) -> None:
    """All calls must be inlined."""
    reached = reachable([entry.sym_name.data], graph.callees.__getitem__)
    added: dict[str, int] = {}
    for name in (name for group in graph.bottom_up for name in group if name in reached):
        if name in graph.recursive:
            raise Unsuitable(graph.symbols[name], f"'{name}' is recursive")
        callees = (target for call in graph.calls[name] for target in graph.targets(call))
        own = 0 if graph.symbols[name] is entry else sum(1 for _ in walk(graph.symbols[name]))
        added[name] = own + sum(added[callee] for callee in callees)
    if added[entry.sym_name.data] > MOST_OPS:
        raise Unsuitable(entry, f"inlining its calls would add more than {MOST_OPS} ops")


def check_ops(entry: kernel.FuncOp) -> None:
    for op in walk(entry):
        if isinstance(op, kernel.BarrierOp) and not op.is_block_wide:
            raise Unsuitable(op, "a barrier is named or counted")
        if not _has_vector_form(op):
            raise Unsuitable(op, f"{op.name} has no vector form")
        for value in defined_by(op):
            if not _fits_a_lane(value.type):
                raise Unsuitable(op, f"a lane cannot hold a value of type {value.type}")


def _has_vector_form(op: Operation) -> bool:
    if isinstance(op, ptx.InstructionOp):
        return is_pure(op) or op.name in PRODUCTS
    if isinstance(op, kernel.PrefetchOp):  # Only those that this pass adds have one.
        return False
    return isinstance(op, func.CallOp) or op.dialect_name() in _DIALECTS


def _fits_a_lane(of: Attribute) -> bool:
    if type(of) is IntegerType:
        return bit_width(of) in (1, 8, 16, 32, 64, 128)
    return is_float(of) or isinstance(of, IndexType | kernel.PointerType)


def check_size(entry: kernel.FuncOp) -> None:
    branches = [op for op in walk(entry) if isinstance(op, scf.IfOp)]
    if len(branches) <= MOST_DIVERGENT_BRANCHES:
        return
    uniformity = Uniformity(entry, never_spins=True)
    if sum(map(uniformity.is_divergent, branches)) > MOST_DIVERGENT_BRANCHES:
        raise Unsuitable(entry, f"it has more than {MOST_DIVERGENT_BRANCHES} divergent branches")


def check_barriers(entry: kernel.FuncOp) -> None:
    """All threads that have not exited must reach each barrier together."""
    barriers = [op for op in walk(entry) if isinstance(op, kernel.BarrierOp)]
    around = all_ancestors(barriers)
    if not around:
        return
    uniformity = Uniformity(entry, never_spins=True)
    divergent = {op for op in around if uniformity.is_divergent(_deciding_op(op))}
    for barrier in barriers:
        if not divergent.isdisjoint(ancestors(barrier)):
            raise Unsuitable(barrier, "threads may not all reach this barrier together")


def _deciding_op(op: Operation) -> Operation:
    """The op that holds the condition of a branch or a loop."""
    return terminator(op.before_region.block) if isinstance(op, scf.WhileOp) else op


def needing_independence(entry: kernel.FuncOp, shapes: Shapes) -> dict[Operation, Unsuitable]:
    """The marks, and the warp operations that may name a lane that is neither active nor gone."""
    ops = list(walk(entry))
    uniform = around_barriers(entry)
    reasons: dict[Operation, str] = {}
    for op in ops:
        if isinstance(op, IndependentOp):
            reasons[op] = op.reason.data
        elif _may_name_idle_lanes(op):
            branches = (around for around in ancestors(op) if around not in uniform)
            if any(shapes[condition_of(each)] != UNIFORM for each in branches):
                reasons[op] = f"the lanes of a warp may not all reach this {op.name} together"
    return {op: Unsuitable(op, reason) for op, reason in reasons.items()}


def may_need_independence(op: Operation) -> bool:
    """What can be told of that without the shapes."""
    return isinstance(op, IndependentOp) or (_may_name_idle_lanes(op) and any(ancestors(op)))


def _may_name_idle_lanes(op: Operation) -> bool:
    """PTX demands that the lanes reach a matrix instruction together, so that is taken on trust."""
    if not isinstance(op, NAMING_LANES):
        return False
    source = None if op.mask is None else defining_op(op.mask)
    return not (isinstance(source, kernel.ActiveMaskOp) and source.parent is op.parent)


def mark_waiting_loops(entry: kernel.FuncOp) -> None:
    """In lockstep, a thread that another of its block waits for could not run meanwhile."""
    pauses = [op for op in walk(entry) if wait_of(op) == Wait.PAUSED]
    polls = [op for op in pauses if not isinstance(op, kernel.StoreOp)]
    for loop in all_ancestors(polls):
        if isinstance(loop, scf.WhileOp) and _may_spin(loop):
            poll = next(op for op in polls if loop.is_ancestor(op))
            _mark(loop, poll, f"a loop around this {poll.name} may wait for another thread")


def _may_spin(op: scf.WhileOp) -> bool:
    loop = WhileLoop(op)
    if any(isinstance(inner, kernel.BarrierOp) for inner in (*loop.before.ops, *loop.after.ops)):
        return False  # The other gangs run in each iteration.
    if any(isinstance(inner, kernel.ExitOp) for inner in walk(op)):
        return True
    incoming = loop.forwarding()
    incoming.update(zip(loop.before.args, loop.carried, strict=True))
    if _is_counted(op, loop.condition, incoming):
        return False
    return not _retries_exchange(loop.condition, incoming)


def _is_counted(loop: scf.WhileOp, condition: SSAValue, incoming: _Incoming) -> bool:
    """Whether only pure ops within a loop lead to its condition."""

    def sources(value: SSAValue) -> Sequence[SSAValue]:
        if value in incoming:
            return [incoming[value]]
        op = defining_op(value)
        return op.operands if op is not None and loop.is_ancestor(op) else ()

    for value in reachable([condition], sources):
        if value not in incoming and loop.is_ancestor(value.owner):
            op = defining_op(value)
            if op is None or not is_pure(op):
                return False
    return True


def _retries_exchange(condition: SSAValue, incoming: _Incoming) -> bool:
    """Whether a loop repeats only if a compare-and-exchange failed, and then expects what it saw.

    Such a loop is lock-free: it repeats only because another thread has got on.
    """
    test = defining_op(condition)
    if not isinstance(test, arith.CmpiOp) or predicate(test) != "ne":
        return False
    for seen, expected in (test.operands, test.operands[::-1]):
        exchange = defining_op(seen)
        if isinstance(exchange, kernel.CompareExchangeOp) and exchange.expected is expected:
            following = incoming.get(expected)
            return following is not None and incoming.get(following) is seen
    return False
