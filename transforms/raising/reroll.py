"""`kernel-raise{reroll}`: rolls up what a compiler has unrolled.

    scf.for %t = 0 to %n >> 2 { A(4 * %t); ...; A(4 * %t + 3) }
    scf.for %u = 0 to %n & 3 { A(4 * (%n >> 2) + %u) }          =>    scf.for %i = 0 to %n { A(%i) }

The remainder may also come first, or be peeled into a nest of `scf.if`. Copies outside a loop
become one too. Each step is taken only if the code before and after has the same trace, so every
thread has the same effects in the same order.
"""

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from ...analysis import Affine
from ...analysis.symbolic.traces import Trace
from ...analysis.symbolic.values import Symbolic, can_speculate, form_width
from ...dialects import kernel
from ...dialects.constants import literal
from ...dialects.traits import LoopHint, has
from ...ir.branches import terminator
from ...ir.builder import Builder
from ...ir.rewriting import erase, replace, walk
from ..simplify import simplify
from ..structure.counted import must_end
from .loops import raise_loops
from .reroll_remainders import join_remainders
from .reroll_runs import as_copies, roll, roll_runs
from .reroll_template import anchors_of, likeness
from .reroll_trips import agree, any_trip, positions_of, set_trips, trips_of

_MOST_ROUNDS = 4
"""Each level of nested unrolling takes one."""
_MOST_COPIES = 64


def reroll_loops(function: kernel.Function, makes_loops: bool = True) -> bool:
    """Takes a function whose loops are raised, and leaves it simplified.

    Unless it `makes_loops`, copies outside any loop stay as they are.
    """
    steps = (_roll_bodies, join_remainders, *([_roll_blocks] if makes_loops else []))
    changed = False
    for _ in range(_MOST_ROUNDS):
        progress = False
        for step in steps:
            if step(function):
                simplify(function)
                progress = True
        if not progress:
            break
        raise_loops(function)
        changed = True
    if changed and sum(map(_start_at_zero, _loops(function))):
        simplify(function)
        raise_loops(function)
    return changed


def _start_at_zero(loop: scf.ForOp) -> bool:
    """Until now, a counter of 64 bits had its sign bit flipped, so that its trips stay exact."""
    if literal(loop.lb) != 1 << 63 or literal(loop.step) != 1 or not must_end(loop):
        return False
    if (trips := trips_of(loop, Symbolic(loop))) is None:
        return False
    set_trips(loop, trips.total, trips.symbolic, may_cap=True)
    return True


def _loops(function: kernel.Function) -> list[scf.ForOp]:
    return [op for op in walk(function) if isinstance(op, scf.ForOp)]


def _roll_blocks(function: kernel.Function) -> bool:
    holders = [function, *(op for op in walk(function) if op.regions)]
    blocks = [block for op in reversed(holders) for region in op.regions for block in region.blocks]
    return sum(map(roll_runs, blocks)) > 0


def _roll_bodies(function: kernel.Function) -> bool:
    return sum(map(_roll_body, reversed(_loops(function)))) > 0


def _body_anchors(loop: scf.ForOp) -> list[Operation]:
    """A body without effects is anchored by the ops that work on what it carries."""
    body = loop.body.block
    if anchors := anchors_of(body):
        return anchors
    reached: set[SSAValue] = set(body.args[1:])
    for op in list(body.ops)[:-1]:
        if any(value in reached for value in op.operands):
            reached.update(op.results)
            anchors.append(op)
    return anchors


def _roll_body(loop: scf.ForOp) -> bool:
    """Makes a loop whose body is several copies into one with that many times the trips."""
    kinds = [likeness(op) for op in _body_anchors(loop)]
    for count in range(min(len(kinds), _MOST_COPIES), 1, -1):
        if len(kinds) % count or kinds != kinds[: len(kinds) // count] * count:
            continue
        draft = Builder.before(loop).clone(loop)
        inner = roll(as_copies(_body_anchors(draft), count), draft.lb.type)
        if inner is not None and (results := _collapse(draft, inner, count)) is not None:
            replace(loop, results)
            erase(draft)
            return True
        erase(draft)
    return False


def _collapse(outer: scf.ForOp, inner: scf.ForOp, count: int) -> list[SSAValue] | None:
    """Builds one loop for a nest whose inner loop has `count` trips. Gives the outer's results."""
    body, symbolic = outer.body.block, Symbolic(outer)
    order = positions_of(inner.iter_args, body.args[1:])
    if order is None or positions_of(inner.results, terminator(body).operands) != order:
        return None
    if (trips := trips_of(outer, symbolic)) is None:
        return None
    width = trips.total.width
    if symbolic.unsigned(trips.total)[1] * count >> width:
        return None
    setup = list(body.ops)
    setup = [op for op in setup[: setup.index(inner)] if can_speculate(op)]
    trial = Symbolic(outer)
    tried = trips_of(outer, trial)
    assert tried is not None
    trip, copy = any_trip(outer, tried), trial.atom("copy", (), width, bounds=(0, count - 1))
    state = [trial.unknown(value) for value in inner.body.block.args[1:]]

    def run(counter: Affine, number: Affine) -> tuple[Trace, list[Affine]]:
        trace = Trace(trial)
        # The outer loop's carried values differ between the two, so they must not be used.
        trace.forms = {
            value: trial.atom(object(), (), form_width(value.type)) for value in body.args
        }
        trace.forms[body.args[0]] = counter
        trace.run(setup)
        return trace, trace.run_block(inner.body.block, [number, *state])

    (nested, results), (flat, others) = (
        run(tried.counter(trip), copy),
        run(tried.start, trip * count + copy),
    )
    if not agree(nested, flat, results, others):
        return None
    b = Builder.before(outer)
    mapping: dict[SSAValue, SSAValue] = dict(
        zip(body.args, (outer.lb, *outer.iter_args), strict=True)
    )
    for op in setup:
        b.clone(op, mapping)
    new = b.clone(inner, mapping)
    for hint in (op for op in body.ops if has(op, LoopHint)):
        Builder.at_start(new.body.block, hint.location).clone(hint)
    set_trips(new, trips.total * count, symbolic)
    return [new.results[order.index(position)] for position in range(len(order))]
