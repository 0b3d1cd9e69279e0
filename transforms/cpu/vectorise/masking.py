"""Runs structured code without barriers for one gang.

A uniform branch stays a branch. A divergent one runs each arm for the lanes that take it, if any
do, and blends the results. A divergent loop runs until its last lane has left.

    %r = scf.if %c {              taken = active & c
      A; scf.yield %x             if taken != 0: A, for the lanes in taken
    } else {              =>      others = active ^ taken
      B; scf.yield %y             if others != 0: B, for the lanes in others
    }                             r = select(c, x, y)

Code is never entered with no active lane, so a uniform load or division in it needs no mask.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager

from xdsl.dialects import func, math, scf, ub
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Block, Operation, Region, SSAValue

from ....dialects import kernel, markers
from ....dialects.kernel.layout import lanes_of
from ....ir.builder import Term
from ....ir.rewriting import walk
from ....ir.vectors import unpack
from ..faults import details_of, fault_of, is_failed_assert
from ..slow_ops import DIVISIONS
from .accesses import emit_prefetch, scalarise
from .addresses import address_of
from .arithmetic import emit_pure_op, rebuild, widen
from .collectives import emit_atomic, emit_atomic_sum, emit_count, emit_warp_op
from .costs import is_short
from .gang import Active, Gang, Join, Parts
from .nesting import (
    WhileLoop,
    all_ancestors,
    body_of,
    condition_of,
    results_with_sources,
    yielded_by,
)
from .partition import FirstLaneOp, GangOp, LaneOp, RowOp
from .rows import emit_access_by_rows, emit_pure_op_by_rows
from .serial import emit_serial, finish_serially, most_serial_lanes
from .shapes import UNIFORM, is_poison
from .slots import LiveLanes
from .tiles import TileOp, emit_tile

_MOST_SPECULATED_OPS = 8
"""Arms this small, of plain arithmetic, run without a test."""
_MOST_COPIED_OPS = 150
"""An arm up to this size gets a second copy, without masks, for when all lanes take it."""


class Masking:
    """Builds the vector code for ops of `body`, at the gang's builder.

    Attributes:
        may_exit: The branches and loops within which a thread may exit.
    """

    def __init__(self, gang: Gang, body: Block, live_lanes: LiveLanes):
        self._gang = gang
        self._b = gang.b
        self._live_lanes = live_lanes
        self.may_exit = all_ancestors(op for op in walk(body) if isinstance(op, kernel.ExitOp))
        self._skip_rest: Callable[[], None] = lambda: None

    @contextmanager
    def for_lanes(
        self, active: Active, skip_rest: Callable[[], None] | None = None
    ) -> Generator[None]:
        """Builds code for these lanes. `skip_rest` builds the jump for when all have exited."""
        gang = self._gang
        saved = gang.active, self._skip_rest
        gang.active, self._skip_rest = active, skip_rest or self._skip_rest
        with gang.scope():
            yield
        gang.active, self._skip_rest = saved

    def _emit_all(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            self.emit(op)

    def emit(self, op: Operation) -> None:
        gang, b = self._gang, self._b
        b.location = op.location
        match op:
            case scf.IfOp() | scf.WhileOp():
                self._control_flow(op)
            case kernel.ToPointerOp() | kernel.ToIntegerOp() | kernel.CastOp() | kernel.InSpaceOp():
                self._pointer_op(op)
            case GangOp():
                gang.define(op.result, gang.number)
            case FirstLaneOp():
                lane = gang.active.bits.trailing_zeros().resize(i32)
                gang.define(op.result, gang.of_lane(op.value, lane))
            case RowOp():
                gang.define(op.result, *map(b.constant, range(len(gang.rows))))
            case LaneOp() | ub.PoisonOp():
                gang.define(op.result, b.bits(0, op.result.type))
            case _ if gang.shapes.is_pure(op):
                emit_pure_op_by_rows(gang, op)
            case kernel.LoadOp() | kernel.StoreOp():
                emit_access_by_rows(gang, op)
            case kernel.PrefetchOp():
                emit_prefetch(gang, op)
            case TileOp():
                emit_tile(gang, op)
            case kernel.CountOp():
                emit_count(gang, op)
            case kernel.WarpOp():
                emit_warp_op(gang, op)
            case func.CallOp() if markers.COLLECTIVE in op.attributes:
                vectors = [gang.vector(value) for value in op.operands]
                gang.define_each(op.results, widen(gang.routines, op, vectors, gang.active.bits))
            case func.CallOp() if markers.ATOMIC_SUM in op.attributes:
                emit_atomic_sum(gang, op)
            case kernel.AtomicOp():
                emit_atomic(gang, op)
            case kernel.FenceOp():
                rebuild(b, op, [])
            case kernel.ExitOp():
                self._live_lanes.remove(gang.active.bits)
                self._skip_rest()
                b.block = b.new_block()
            case kernel.TrapOp() | kernel.AssertOp():
                self._fault(op)
            case func.CallOp() if is_failed_assert(op):
                self._fault(op)
            case _:
                scalarise(gang, op)

    def _pointer_op(self, op: Operation) -> None:
        """A varying pointer is left to its user, which makes it from its address."""
        gang = self._gang
        if gang.shapes[op.results[0]] == UNIFORM:
            emit_pure_op(gang, op)
        elif not isinstance(op, kernel.ToPointerOp):
            scalarise(gang, op)

    def poll_for_stop(self) -> None:
        b = self._b
        with b.when(b.add(kernel.StopRequestedOp()), likely=False):
            b.insert(kernel.ReturnOp())

    def _fault(self, op: kernel.TrapOp | kernel.AssertOp | func.CallOp) -> None:
        """The first lane that fails is the one reported."""
        gang, b = self._gang, self._b
        fault, failing = fault_of(op), gang.active.bits
        if isinstance(op, kernel.AssertOp):
            failing &= ~gang.bits(op.condition)
        with b.when(failing.ne(0), likely=False), gang.scope():
            lane = failing.trailing_zeros().resize(i32)
            own = (gang.of_lane(value, lane) for value in details_of(op))
            details = [each.resize(i64, signed=True).value for each in own]
            thread = gang.partition.first_thread(gang.number) + lane
            b.insert(kernel.FaultOp(fault.kind, fault.message, thread.value, details))
            b.insert(kernel.ReturnOp())
        for result in op.results:
            gang.define(result, *gang.zeros(result))

    def _control_flow(self, op: scf.IfOp | scf.WhileOp) -> None:
        gang = self._gang
        is_uniform = gang.shapes[condition_of(op)] == UNIFORM
        match op:
            case _ if op in gang.plan.serial:
                emit_serial(gang, op)
            case scf.WhileOp() if is_uniform:
                self._uniform_loop(op)
            case scf.WhileOp():
                self._divergent_loop(op)
            case scf.IfOp() if is_uniform:
                self._uniform_branch(op)
            case scf.IfOp() if _is_worth_speculating(op):
                self._speculate(op)
            case scf.IfOp():
                self._divergent_branch(op)
        if op in self.may_exit:
            self._drop_exited_lanes()
            with self._b.when(gang.active.bits.eq(0)):
                self._skip_rest()

    def _drop_exited_lanes(self) -> None:
        self._gang.active = Active(self._gang.active.bits & self._live_lanes.get())

    # Branches.

    def _whole_arm(self, region: Region, join: Join) -> None:
        """An arm that all active lanes take."""
        with self.for_lanes(self._gang.active):
            self._emit_all(body_of(region))
            join.jump(yielded_by(region))

    def _uniform_branch(self, op: scf.IfOp) -> None:
        join = Join(self._gang, op.results)
        with self._b.when(self._gang.scalar(op.cond)):
            self._whole_arm(op.true_region, join)
        self._whole_arm(op.false_region, join)
        join.enter_and_define()

    def _speculate(self, op: scf.IfOp) -> None:
        gang = self._gang
        for region in op.regions:
            self._emit_all(body_of(region))
        for result, first, second in results_with_sources(op):
            first_parts = gang.parts_as(first, result)
            gang.define(result, *self._blend(op.cond, result, first, second, first_parts))

    def _blend(
        self,
        condition: SSAValue,
        result: SSAValue,
        first: SSAValue,
        second: SSAValue,
        first_parts: Parts,
    ) -> Parts:
        """The parts of a branch's result, at the end of its second arm."""
        gang = self._gang
        if is_poison(second):
            return first_parts
        second_parts = gang.parts_as(second, result)
        if is_poison(first) or first is second:
            return second_parts
        if lanes_of(second_parts[0].type):
            return [gang.vector(condition).select(first_parts[0], second_parts[0])]
        return [_blend_bits(gang.bits(condition), first_parts[0], second_parts[0])]

    def _deserves_unmasked_copy(self, region: Region) -> bool:
        ops = list(walk(region.block)) if region.first_block else []
        accesses = (op for op in ops if isinstance(op, kernel.LoadOp | kernel.StoreOp))
        shapes = (self._gang.shapes[address_of(op.address)[0]] for op in accesses)
        is_small = len(ops) <= _MOST_COPIED_OPS and not self._gang.plan.is_compact
        return is_small and any(shape != UNIFORM for shape in shapes)

    def _divergent_branch(self, op: scf.IfOp) -> None:
        gang, b = self._gang, self._b
        taken = gang.active_where(op.cond)
        others = gang.active.bits ^ taken
        join = Join(gang, op.results)
        second_arm = Join(gang, op.results)
        after_first = Join(gang, op.results)
        for region, absent in ((op.true_region, others), (op.false_region, taken)):
            if gang.active.is_full and self._deserves_unmasked_copy(region):
                with b.when(absent.eq(0)):
                    self._whole_arm(region, join)

        b.jump_if(taken.eq(0), second_arm.block, *second_arm.zeros())
        with self.for_lanes(Active(taken), lambda: b.jump(after_first.block, *after_first.zeros())):
            self._emit_all(body_of(op.true_region))
            after_first.jump(yielded_by(op.true_region))
        from_first = after_first.enter()
        b.jump_if(others.eq(0), join.block, *from_first)
        b.jump(second_arm.block, *from_first)

        from_first = second_arm.enter()
        with self.for_lanes(Active(others), lambda: b.jump(join.block, *from_first)):
            self._emit_all(body_of(op.false_region))
            blended: list[Term] = []
            pairs = zip(results_with_sources(op), second_arm.split(from_first), strict=True)
            for (result, first, second), first_parts in pairs:
                blended += self._blend(op.cond, result, first, second, first_parts)
            b.jump(join.block, *blended)
        join.enter_and_define()

    # Loops.

    def _uniform_loop(self, op: scf.WhileOp) -> None:
        gang, loop = self._gang, WhileLoop(op)
        done = Join(gang, op.results)
        header = Join(gang, loop.before.args)
        header.jump(op.arguments)
        with self.for_lanes(gang.active):
            header.enter_and_define()
            if op in self.may_exit:
                self._drop_exited_lanes()
            self._emit_all(body_of(op.before_region))
            with self._b.when(~gang.scalar(loop.condition)), gang.scope():
                done.jump(loop.forwarded)
            self._after_region(op)
            header.jump(loop.carried)
        done.enter_and_define()

    def _divergent_loop(self, op: scf.WhileOp) -> None:
        """The header carries the lanes that still run, and the results of those that have left."""
        gang, b, loop = self._gang, self._b, WhileLoop(op)
        used = [result for result in op.results if result.first_use is not None]
        done = Join(gang, used)
        goes_on = Join(gang, used)
        header = Join(gang, loop.before.args, extra=[gang.bits_type, *done.block.arg_types])
        header.jump(op.arguments, extra=[gang.active.bits, *done.zeros()])
        with gang.scope():
            running, *earlier = header.enter_and_define()
            with self.for_lanes(Active(running), lambda: b.jump(done.block, *earlier)):
                self._emit_all(body_of(op.before_region))
                running, staying = gang.active.bits, gang.active_where(loop.condition)
                b.jump_if(staying.eq(running), goes_on.block, *earlier, likely=True)

                # Only an iteration after which some lanes leave touches the results.
                with gang.scope():
                    latest = done.arguments([loop.forwarded[result.index] for result in used])
                    pairs = zip(latest, earlier, strict=True)
                    blended = [_blend_lanes(running, new, old) for new, old in pairs]
                b.jump_if(staying.eq(0), done.block, *blended)
                b.jump(goes_on.block, *blended)

                results = goes_on.enter()
                with self.for_lanes(Active(staying), lambda: b.jump(done.block, *results)):
                    self._after_region(op)
                    self._finish_if_few(op, used, done, results)
                    header.jump(loop.carried, extra=[gang.active.bits, *results])
        done.enter_and_define()

    def _finish_if_few(
        self, op: scf.WhileOp, used: Sequence[SSAValue], done: Join, earlier: Parts
    ) -> None:
        """`earlier` are the `used` results of the lanes that have left."""
        gang, b, bits = self._gang, self._b, self._gang.active.bits
        if most := most_serial_lanes(gang, op):
            with b.when(bits.popcount().ule(most), likely=False), gang.scope():
                gang.define_each(op.results, finish_serially(gang, op))
                pairs = zip(done.arguments(used), earlier, strict=True)
                b.jump(done.block, *(_blend_lanes(bits, new, old) for new, old in pairs))

    def _after_region(self, op: scf.WhileOp) -> None:
        for argument, value in WhileLoop(op).forwarding().items():
            self._gang.define(argument, *self._gang.parts(value))
        self._emit_all(body_of(op.after_region))
        if not is_short(op):
            self.poll_for_stop()


def _is_worth_speculating(op: scf.IfOp) -> bool:
    ops = [*body_of(op.true_region), *body_of(op.false_region)]
    return len(ops) <= _MOST_SPECULATED_OPS and all(map(_is_cheap, ops))


def _is_cheap(op: Operation) -> bool:
    is_arithmetic = op.dialect_name() == "arith" or isinstance(op, math.FmaOp)
    return is_arithmetic and not isinstance(op, DIVISIONS)


def _blend_bits(bits: Term, where_set: Term, elsewhere: Term) -> Term:
    return (where_set & bits) | (elsewhere & ~bits)


def _blend_lanes(bits: Term, where_set: Term, elsewhere: Term) -> Term:
    if lanes := lanes_of(where_set.type):
        return unpack(bits, lanes).select(where_set, elsewhere)
    return _blend_bits(bits, where_set, elsewhere)
