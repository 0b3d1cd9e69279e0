"""Cuts structured code at its barriers into *phases*, and runs each for one gang after another.

    scf.while {                       while:
      A                                 for each gang: A
      kernel.barrier          =>        for each gang: B
      B
    }

Control flow that holds a barrier is the same for the whole block, so it runs once, around the
loops over the gangs. A value that one phase defines and another uses is

- computed once for the block if it is *block-uniform*, which here means that it depends on nothing
  but parameters, constants, the block's position and the votes at barriers;
- else *rematerialised*, if a few scalar ops give it from the gang's number;
- else *spilled* to a slot.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import UnitAttr, i1, i32
from xdsl.ir import Block, Operation, Region, SSAValue

from ....dialects import kernel, markers
from ....dialects.constants import defining_op
from ....ir.branches import terminator
from ....ir.builder import Term
from ....ir.rewriting import walk
from ..fission.state import BumpAllocator
from ..fission.waits import vote_result
from .costs import is_short
from .gang import Active, Gang, Join
from .masking import Masking
from .nesting import WhileLoop, around_barriers, results_with_sources, with_nested, yielded_by
from .outlining import GeneralPartOp
from .partition import GangOp
from .range_tests import is_range_test
from .shapes import UNIFORM
from .slots import LiveLanes, Move, Slots

_MOST_REMATERIALISED_OPS = 12
_MOST_UNROLLED_OPS = 160
"""The loop over the gangs is unrolled fully if that gives no more ops than this."""
_MOST_HOISTED = 32
"""If a phase loads more values, those that LLVM moved out of that loop would only be spilled."""


class Phases:
    """Builds the new body of an entry from the old one, `body`."""

    def __init__(self, gang: Gang, body: Block, scratch: BumpAllocator):
        self._gang = gang
        self._b = b = gang.b
        self._body = body
        gang.restore = self._restore
        gang.active = Active(gang.routines.bits(b, gang.all_lanes), is_full=True)
        gang.define_each(body.args, b.terms(b.block.args))
        self._slots = Slots(gang, scratch)
        self._live_lanes = LiveLanes(gang, self._slots)
        self._masking = Masking(gang, body, self._live_lanes)
        self._around_barriers = around_barriers(body)
        self._block_uniform = self._find_block_uniform()
        self._rematerialised: dict[SSAValue, int] = {}
        """For each such value, how many ops it takes."""
        self._some_may_have_exited = False

    def build(self) -> None:
        if any(isinstance(op, kernel.ExitOp) for op in walk(self._body)):
            self._live_lanes.initialise()
        self._phase(self._all_but_last_phase(self._body))
        self._b.insert(kernel.ReturnOp())
        self._slots.finish()

    # Values.

    def _outer_ops(self, block: Block) -> Iterator[Operation]:
        """The ops of a block, and of the branches and loops in it that hold a barrier."""
        for op in block.ops:
            yield op
            if op in self._around_barriers:
                for region in op.regions:
                    if region.first_block is not None:
                        yield from self._outer_ops(region.block)

    def _find_block_uniform(self) -> set[SSAValue]:
        """Starts from all that may be, and strikes off what depends on anything else."""
        shapes = self._gang.shapes
        sources: dict[SSAValue, Sequence[SSAValue]] = dict.fromkeys(self._body.args, ())
        for op in self._outer_ops(self._body):
            if isinstance(op, scf.IfOp) and op in self._around_barriers:
                for result, first, second in results_with_sources(op):
                    sources[result] = (first, second)
            elif isinstance(op, scf.WhileOp) and op in self._around_barriers:
                loop = WhileLoop(op)
                for argument in loop.before.args:
                    sources[argument] = (op.arguments[argument.index], loop.carried[argument.index])
                for index, value in enumerate(loop.forwarded):
                    sources[loop.after.args[index]] = sources[op.results[index]] = (value,)
            elif isinstance(op, kernel.BarrierOp):
                sources.update(dict.fromkeys(op.results, ()))
            elif shapes.is_pure(op) and not isinstance(op, GangOp):
                sources.update(dict.fromkeys(op.results, op.operands))
        uniform = {value for value in sources if shapes[value] == UNIFORM}
        changed = True
        while changed:
            changed = False
            for value, given in sources.items():
                if value in uniform and not uniform.issuperset(given):
                    uniform.remove(value)
                    changed = True
        return uniform

    def _rematerialisation_cost(self, op: Operation) -> int | None:
        """None if the op's result has to be spilled."""
        gang = self._gang
        if len(op.results) != 1 or not gang.shapes.is_pure(op) or isinstance(op, func.CallOp):
            return None
        is_scalar = gang.shapes[op.results[0]].stride is not None or is_range_test(gang, op)
        if not is_scalar and not isinstance(op, kernel.ToPointerOp):
            return None
        cost = 1
        for operand in op.operands:
            if operand in self._rematerialised:
                cost += self._rematerialised[operand]
            elif operand not in self._block_uniform:
                return None
        return cost if cost <= _MOST_REMATERIALISED_OPS else None

    def _restore(self, value: SSAValue) -> None:
        if value in self._slots:
            self._slots.reload(value)
            return
        op, location = defining_op(value), self._b.location
        assert op is not None and value in self._rematerialised
        self._masking.emit(op)
        self._b.location = location

    def _moves(self, values: Sequence[SSAValue], targets: Sequence[SSAValue]) -> list[Move]:
        """The pairs whose targets are passed in slots."""
        return [
            (value, target)
            for value, target in zip(values, targets, strict=True)
            if target not in self._block_uniform and target.first_use is not None
        ]

    def _uniforms(self, values: Sequence[SSAValue], targets: Sequence[SSAValue]) -> list[SSAValue]:
        """The values whose targets are passed as block arguments."""
        pairs = zip(values, targets, strict=True)
        return [value for value, target in pairs if target in self._block_uniform]

    # Phases.

    def _all_but_last_phase(self, block: Block) -> list[Operation]:
        """Builds a block's phases. Gives the ops of the last, which its terminator adds to."""
        phase: list[Operation] = []
        # The pure ops after a barrier suit either side of it, so they start no phase by themselves.
        undecided: list[Operation] = []
        is_after_barrier = False
        for op in list(block.ops)[:-1]:
            if isinstance(op, kernel.BarrierOp) and op.reduce is None:
                phase += undecided
                undecided, is_after_barrier = [], True
            elif isinstance(op, kernel.BarrierOp | GeneralPartOp) or op in self._around_barriers:
                self._block_level_op(op, phase + undecided)
                phase, undecided, is_after_barrier = [], [], False
            elif not is_after_barrier:
                phase.append(op)
            elif self._gang.shapes.is_pure(op):
                undecided.append(op)
            else:
                self._phase(phase)
                phase, undecided, is_after_barrier = [*undecided, op], [], False
        return phase + undecided

    def _phase(
        self,
        ops: Sequence[Operation],
        last: Operation | None = None,
        endings: Sequence[Callable[[], None]] = (),
    ) -> None:
        """Runs the ops for each gang, and then the endings, which use the operands of `last`."""
        b, gang, partition = self._b, self._gang, self._gang.partition
        per_gang = self._hoist(ops)
        if not per_gang and not endings:
            return
        within = {last, *with_nested(per_gang)}
        with b.count(partition.gang_count(b)) as number:
            gang.number = number
            latch = b.new_block()
            with self._masking.for_lanes(self._starting_lanes(latch), partial(b.jump, latch)):
                for op in per_gang:
                    self._masking.emit(op)
                    for result in op.results:
                        if any(use.operation not in within for use in result.uses):
                            self._slots.spill(result)
                for ending in endings:
                    ending()
                b.jump(latch)
            b.block = latch
        size = len(within) * partition.most * partition.rows
        is_small = size <= _MOST_UNROLLED_OPS and not gang.plan.is_compact
        if partition.block and is_small and not any(isinstance(op, scf.WhileOp) for op in within):
            terminator(latch).attributes[markers.UNROLL_FULLY] = UnitAttr()
        elif sum(len(op.results) for op in within if isinstance(op, kernel.LoadOp)) > _MOST_HOISTED:
            terminator(latch).attributes[markers.NO_HOISTING] = UnitAttr()
        if any(isinstance(op, kernel.ExitOp) for op in within):
            self._some_may_have_exited = True
            with b.when(self._live_lanes.is_block_done()):
                b.insert(kernel.ReturnOp())

    def _hoist(self, ops: Sequence[Operation]) -> list[Operation]:
        """Builds the block-uniform ops, defers the rematerialised ones, and gives the rest."""
        rest: list[Operation] = []
        for op in ops:
            if op.results and op.results[0] in self._block_uniform:
                self._masking.emit(op)
            elif (cost := self._rematerialisation_cost(op)) is not None:
                self._rematerialised[op.results[0]] = cost
            else:
                rest.append(op)
        return rest

    def _starting_lanes(self, latch: Block) -> Active:
        """The lanes that start a phase. A gang that has none goes straight to `latch`."""
        gang = self._gang
        if self._some_may_have_exited:
            bits = self._live_lanes.get()
            self._b.jump_if(bits.eq(0), latch)
            return Active(bits)
        if gang.partition.are_full:
            return gang.active
        return Active(gang.partition.occupied_lanes(gang.number))

    def _copying(self, moves: Sequence[Move]) -> list[Callable[[], None]]:
        """The ending that makes these moves, if any is needed."""
        return [partial(self._slots.parallel_copy, moves)] if self._slots.needed(moves) else []

    def _phase_with_test(
        self, ops: Sequence[Operation], last: Operation, condition: SSAValue, moves: Sequence[Move]
    ) -> Term:
        """Runs a phase, and gives a condition on which all threads of the block agree."""
        gang = self._gang
        if condition in self._block_uniform:
            self._phase(ops, last, self._copying(moves))
            return gang.scalar(condition)
        answer = self._b.variable(self._b.constant(0, i1))

        def record_answer() -> None:
            answer.set(gang.active_where(condition).ne(0))

        self._phase(ops, last, [record_answer, *self._copying(moves)])
        return answer.get()

    def _region(self, region: Region, targets: Sequence[SSAValue]) -> None:
        """Builds all phases of a region, and moves what it yields to the targets."""
        ops = self._all_but_last_phase(region.block)
        end = terminator(region.block)
        self._phase(ops, end, self._copying(self._moves(end.operands, targets)))

    # What runs once for the block. Each also builds the phase before it.

    def _block_level_op(self, op: Operation, phase: list[Operation]) -> None:
        if isinstance(op, kernel.BarrierOp):
            self._vote(op, phase)
        elif isinstance(op, GeneralPartOp):
            self._phase(phase)
            self._b.call(op.callee.root_reference.data, [])
            self._masking.poll_for_stop()
        elif isinstance(op, scf.IfOp):
            self._branch(op, phase)
        else:
            assert isinstance(op, scf.WhileOp)
            self._loop(op, phase)

    def _vote(self, op: kernel.BarrierOp, phase: list[Operation]) -> None:
        b, gang, condition = self._b, self._gang, op.condition
        assert op.reduce is not None and condition is not None
        votes, voters = b.variable(b.constant(0)), b.variable(b.constant(0))

        def count() -> None:
            votes.set(votes.get() + gang.active_where(condition).popcount().resize(i32))
            voters.set(voters.get() + gang.active.bits.popcount().resize(i32))

        self._phase(phase, op, [count])
        gang.define(op.results[0], vote_result(op.reduce.data, votes.get(), voters.get()))

    def _branch(self, op: scf.IfOp, phase: list[Operation]) -> None:
        gang = self._gang
        condition = self._phase_with_test(phase, op, op.cond, moves=())
        join = Join(gang, self._uniforms(op.results, op.results))

        def build_arm(region: Region) -> None:
            with gang.scope():
                if region.first_block is not None:
                    self._region(region, op.results)
                join.jump(self._uniforms(yielded_by(region), op.results))

        with self._b.when(condition):
            build_arm(op.true_region)
        build_arm(op.false_region)
        join.enter_and_define()

    def _loop(self, op: scf.WhileOp, phase: list[Operation]) -> None:
        b, gang, loop = self._b, self._gang, WhileLoop(op)
        before, after = loop.before, loop.after
        self._phase(phase, op, self._copying(self._moves(op.arguments, before.args)))
        if op in self._masking.may_exit:
            self._some_may_have_exited = True
        done = b.new_block()
        # LLVM needs a plain counter to unroll a loop. It drops one that decides nothing.
        trips = gang.plan.unrolled.get(op)
        header = Join(gang, self._uniforms(before.args, before.args), extra=[i32])
        header.jump(self._uniforms(op.arguments, before.args), extra=[b.constant(1)])
        (trip,) = header.enter_and_define()

        # Where the second region only hands values back, they go straight to the first one's slots.
        only_hands_back = after.first_op is after.last_op
        moves = self._moves(loop.forwarded, op.results)
        if only_hands_back:
            forwarding = loop.forwarding()
            moves += self._moves([forwarding.get(each, each) for each in loop.carried], before.args)
        else:
            moves += self._moves(loop.forwarded, after.args)
        self._slots.coalesce(moves)
        ops = self._all_but_last_phase(before)
        goes_on = self._phase_with_test(ops, terminator(before), loop.condition, moves)
        b.jump_if(~goes_on if trips is None else trip.eq(trips), done)

        for argument, result, value in zip(after.args, op.results, loop.forwarded, strict=True):
            if value in self._block_uniform:
                gang.define(argument, gang.scalar(value))
                gang.define(result, gang.scalar(value))
        with gang.scope():
            if not only_hands_back:
                self._region(op.after_region, before.args)
            if not is_short(op):
                self._masking.poll_for_stop()
            header.jump(self._uniforms(loop.carried, before.args), extra=[trip + 1])
            if trips is not None:
                terminator(b.block).attributes[markers.UNROLL_FULLY] = UnitAttr()
        b.block = done
