"""`cp.async` and `mbarrier`. A copy may end at any time before its wait, so it ends at once."""

from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import i8, i32, i64

from ....dialects import kernel, ptx
from ....dialects.constants import defining_op, literal
from ....dialects.kernel import Order, Scope, Space, Update
from ....ir.builder import Builder, Term
from ....ir.location import error_at
from ....ir.rewriting import Replacement, Rules, rewrites
from ..check.events import emit_event
from .outlining import OutliningRules

# An mbarrier's word has the expected count, the pending count, and the parity of the phase.
_PENDING, _PHASE, _COUNT_BITS = 32, 63, 20

ARRIVALS = ("ptx.mbarrier.arrive", "ptx.mbarrier.arrive_drop", "ptx.cp.async.mbarrier.arrive")


def _copy(size: int, target: Term, source: Term | None) -> None:
    """Without a source, it writes zeros."""
    b, count = target.builder, size // 4
    if source is None:
        words = [b.constant(0).value] * count
    else:
        words = b.insert(kernel.LoadOp(source.value, *[i32] * count)).results
    b.insert(kernel.StoreOp(target.value, *words))


def _copy_some(
    size: int, is_all_or_none: bool, target: Term, source: Term, length: Term
) -> list[Term]:
    b = target.builder
    done = b.new_block()
    with b.when(length.uge(size)):
        _copy(size, target, source)
        b.jump(done)
    _copy(size, target, None)
    if not is_all_or_none:
        b.jump_if(length.eq(0), done)
        with b.count(length) as index:
            target.offset(index).store(source.offset(index).load(i8))
    b.jump(done)
    b.block = done
    return []


def _is_all_or_none(length: Term, size: int) -> bool:
    choice = defining_op(length.value)
    if not isinstance(choice, arith.SelectOp):
        return False
    return {literal(choice.lhs), literal(choice.rhs)} == {0, size}


class _CheckedRules(Rules):
    is_checked = False

    def tell_checker(self, b: Builder, event: str, *arguments: Term | int) -> None:
        if self.is_checked:
            emit_event(b, event, *arguments)


class CopyRules(OutliningRules, _CheckedRules):
    @rewrites("ptx.cp.async")
    def _copy(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        target, source, size = b[op.target], b[op.source], literal(op.size)
        if size not in (4, 8, 16):
            raise error_at(op, "cp.async copies a constant 4, 8 or 16 bytes")
        if op.source_size is None or literal(op.source_size) == size:
            _copy(size, target, source)
        else:
            length = b[op.source_size]
            is_all_or_none = _is_all_or_none(length, size)
            name = f"ptx.cp.async.{size}.or_none" if is_all_or_none else f"ptx.cp.async.{size}"
            build = partial(_copy_some, size, is_all_or_none)
            self.called(b, op, name, [target, source, length], build)
        self.tell_checker(b, "copy_starts", target, size)
        return ()

    @rewrites("ptx.cp.async.commit_group", "ptx.cp.async.wait_group", "ptx.cp.async.wait_all")
    def _wait(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        if not op.operands:
            self.tell_checker(b, "copies_committed")
        if op.MNEMONIC != "cp.async.commit_group":
            self.tell_checker(b, "copies_awaited", *b.terms(op.operands) or [0])
        return ()


def _add(barrier: Term, amount: Term) -> Term:
    update = kernel.AtomicOp(
        Update.ADD, barrier.value, amount.value, order=Order.ACQ_REL, scope=Scope.BLOCK
    )
    return barrier.builder.add(update)


def _arrive(barrier: Term, count: Term, drops: bool) -> Term:
    """No other thread runs between the two updates, since the second's result is not used."""
    count = count.resize(i64)
    dropped = count if drops else count.like(0)
    old = _add(barrier, -(count << _PENDING) - dropped)
    renewal = ((old.field(0, _COUNT_BITS) - dropped) << _PENDING) | (1 << _PHASE)
    _add(barrier, old.field(_PENDING, _COUNT_BITS).eq(count).select(renewal, 0))
    return old


def _barrier(b: Builder, op: ptx.InstructionOp) -> Term:
    return b[op.address].cast(Space.SHARED)


class MbarrierRules(_CheckedRules):
    """`ARRIVALS` count on the general path, where a thread is only interrupted at a yield."""

    @rewrites("ptx.mbarrier.init")
    def _initialise(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        _barrier(b, op).store(b[op.count].resize(i64) * ((1 << _PENDING) + 1))
        return ()

    @rewrites("ptx.mbarrier.inval")
    def _invalidate(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        return ()

    @rewrites("ptx.mbarrier.arrive", "ptx.mbarrier.arrive_drop")
    def _arrival(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        barrier = _barrier(b, op)
        count = b.constant(1) if op.count is None else b[op.count]
        return _arrive(barrier, count, drops=op.MNEMONIC == "mbarrier.arrive_drop")

    @rewrites("ptx.cp.async.mbarrier.arrive")
    def _arrival_of_copies(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        barrier = _barrier(b, op)
        self.tell_checker(b, "copies_arrive", barrier)
        if op.noinc:
            _arrive(barrier, b.constant(1), drops=False)
        else:  # It raises the count and arrives, which only leaves an order.
            _add(barrier, b.constant(0, i64))
        return ()

    @rewrites("ptx.mbarrier.test_wait")
    def _test(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        barrier = _barrier(b, op)
        word = b.add(kernel.LoadOp(barrier.value, i64, order=Order.ACQUIRE, scope=Scope.BLOCK))
        phase = b[op.phase].resize(i64) & 1 if op.parity else b[op.state] >> _PHASE
        is_over = (word >> _PHASE).ne(phase)
        self.tell_checker(b, "phase_tested", barrier, is_over)
        return is_over

    @rewrites("ptx.mbarrier.pending_count")
    def _pending(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        return b[op.state].field(_PENDING, _COUNT_BITS).resize(i32)
