"""Branches and loops that gain nothing from vectors, and run as a scalar copy for each lane.

These are a branch that at most one lane of a row takes, such as `if (threadIdx.x == 0)`, and a
divergent loop that does little but gather. A loop that divides ends so once few lanes are left.
"""

from collections.abc import Mapping, Sequence

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from ....analysis import LoopInfo
from ....dialects import kernel
from ....dialects.kernel.layout import vector_of
from ....dialects.traits import has
from ....ir.branches import terminator
from ....ir.builder import Builder, Term
from ....ir.rewriting import walk
from ....ir.vectors import lane_by_lane
from .gang import Gang
from .integers import INTEGER_DIVISIONS
from .nesting import STRUCTURE, WhileLoop, body_of, captured_by, is_innermost, with_nested
from .other_trips import pointers_in_first_trip
from .prefetching import prefetch_line
from .shapes import VARYING

_MOST_TRIPS_WITHOUT_POLLING = 1 << 12
_DISTANCE = 1024
"""The next lanes' rows tend to follow this one's, so each lane prefetches so many bytes ahead."""
_MOST_PREFETCHED = 4
_MOST_OPS_FOR_EACH_ROW = 40
_LANES_FOR_EACH_DIVIDING = 8
"""A scalar division takes about as long as that of so many lanes."""
_STRICT_TESTS = ("ne", "slt", "sgt", "ult", "ugt")

_Mapping = Mapping[SSAValue, SSAValue]


def emit_serial(gang: Gang, op: scf.IfOp | scf.WhileOp) -> None:
    """The copy is flattened later."""
    b, captured = gang.b, captured_by(with_nested([op]))

    def run_lane(scalars: list[Term]) -> list[Term]:
        mapping = {old: new.value for old, new in zip(captured, scalars, strict=True)}
        if isinstance(op, scf.WhileOp):
            return _loop(b, op, mapping)
        return _polling_copy(b, op, mapping)

    if isinstance(op, scf.WhileOp):
        operands = [gang.scalar_or_vector(value) for value in captured]
        types = [vector_of(of, gang.lanes) for of in op.result_types]
        gang.define_each(op.results, lane_by_lane(gang.active.bits, operands, types, run_lane))
        return

    takes_first = bool(body_of(op.true_region))
    lanes = gang.active_where(op.cond) ^ (0 if takes_first else gang.active.bits)
    known = {op.cond: b.constant(takes_first, op.cond.type)}
    parts: list[tuple[Gang, Term]] = [(gang, lanes)]
    # A row has scalars for most values, where a gang of several rows would have to build vectors.
    if gang.rows and len(with_nested([op])) <= _MOST_OPS_FOR_EACH_ROW and not gang.plan.is_compact:
        parts = [(row, row.own_bits(lanes)) for row in gang.rows]
    for part, bits in parts:
        with b.each_bit(bits) as lane, gang.scope():
            lane = lane.resize(i32)
            run_lane([known[v] if v in known else part.of_lane(v, lane) for v in captured])


def most_serial_lanes(gang: Gang, loop: scf.WhileOp) -> int:
    """Up to so many lanes of a divergent loop are faster one by one, if it only computes."""
    shapes, ops = gang.shapes, [op for op in walk(loop) if not isinstance(op, STRUCTURE)]
    if not is_innermost(loop) or not all(map(shapes.is_pure, ops)):
        return 0
    calls = [op for op in ops if isinstance(op, func.CallOp) and shapes[op.results[0]] == VARYING]
    bodies = [
        op for call in calls for op in walk(gang.routines.symbols[call.callee.root_reference.data])
    ]
    if any(has(op, kernel.Varying) or has(op, kernel.Convergent) for op in (*ops, *bodies)):
        return 0
    divides = any(isinstance(op, INTEGER_DIVISIONS) for op in bodies)
    return gang.lanes // _LANES_FOR_EACH_DIVIDING if divides else 0


def finish_serially(gang: Gang, op: scf.WhileOp) -> list[Term]:
    """Runs the remaining trips for each active lane, after one on vectors. Gives the results."""
    b, carried = gang.b, WhileLoop(op).carried
    used = {value for inner in walk(op) for value in inner.operands}
    captured = [value for value in captured_by(with_nested([op])) if value in used]

    def run_lane(scalars: list[Term]) -> list[Term]:
        mapping = {old: new.value for old, new in zip(captured, scalars, strict=False)}
        return _polling_copy(b, op, mapping, [each.value for each in scalars[len(captured) :]])

    operands = [gang.scalar_or_vector(value) for value in (*captured, *carried)]
    types = [vector_of(of, gang.lanes) for of in op.result_types]
    return lane_by_lane(gang.active.bits, operands, types, run_lane)


def _polling_copy(
    b: Builder, op: Operation, mapping: _Mapping, starts: Sequence[SSAValue] = ()
) -> list[Term]:
    copy = b.insert(op.clone(dict(mapping)))
    if starts:
        copy.operands = starts
    for loop in [each for each in with_nested([copy]) if isinstance(each, scf.WhileOp)]:
        _poll(Builder.before(terminator(loop.after_region.block)))
    return b.terms(copy.results)


def _poll(b: Builder) -> None:
    b.insert(scf.IfOp(b.add(kernel.StopRequestedOp()).value, [], [kernel.ExitOp(), scf.YieldOp()]))


def _loop(b: Builder, op: scf.WhileOp, mapping: _Mapping) -> list[Term]:
    """A poll is a good part of such a loop's work, so one that has few trips goes without."""
    if not is_innermost(op):
        return _polling_copy(b, op, mapping)
    done = b.new_block(*op.result_types)
    if (trips := _most_trips(b, op, mapping)) is not None:
        with b.when(trips.ult(_MOST_TRIPS_WITHOUT_POLLING), likely=True):
            copy = b.insert(op.clone(dict(mapping)))
            _prefetch_rows(copy)
            b.jump(done, *b.terms(copy.results))
    b.jump(done, *_polling_copy(b, op, mapping))
    b.block = done
    return b.terms(done.args)


def _most_trips(b: Builder, op: scf.WhileOp, mapping: _Mapping) -> Term | None:
    """If a counter goes by one, it meets the bound on its way, and then the loop ends."""
    loop = LoopInfo(op)
    if (test := loop.test) is None or test.offset.terms or test.predicate not in _STRICT_TESTS:
        return None
    step, start, bound = test.induction.constant_step, test.induction.start, test.bound
    if step not in (1, -1) or bound not in mapping:
        return None
    if start.type != bound.type or start.type not in (i32, i64):
        return None
    return (b[mapping[bound]] - b[mapping[start]] - test.offset.constant) * step


def _prefetch_rows(loop: scf.WhileOp) -> None:
    loads = [op for op in walk(loop) if isinstance(op, kernel.LoadOp)]
    pointers = pointers_in_first_trip(loop, loads)
    for pointer in pointers if len(pointers) <= _MOST_PREFETCHED else ():
        prefetch_line(pointer.offset(_DISTANCE))
