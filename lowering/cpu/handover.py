"""Builds the native code with which a launch hands work to the workers, and waits for them.

A worker waits in this code and not in Python, so it starts without taking the interpreter's lock.
Each has a `Seat` with two of Python's plain locks, which serve as semaphores:

    the caller                        a worker
    offer:    release OFFERED   -->   serve:  take OFFERED
                                              FUNCTION(CONTEXT)
    collect:  take DONE         <--           release DONE

A caller withdraws work that has not begun by taking `OFFERED` itself. See `abi` for the arguments.
"""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import UNKNOWN_LOC, ModuleOp, i32, i64

from ...dialects import kernel
from ...ir.builder import Builder, Term
from ...ir.symbols import Symbols
from ..llvm.text import print_llvm
from ..to_llvm import conversions_to_llvm
from . import host
from .abi import ACQUIRE, COLLECT, OFFER, RELEASE, SERVE, Seat
from .checker.routines import Record

_TAKE = "take"
_POLLS = 100
"""A thread looks so often before it sleeps. That takes about as long as waking it would."""
_POLLS_AT_THE_END = 3000
"""A caller that has run blocks waits for one claim at most. Asleep, it might lose its core,
and on a busy machine a yield would cost it a whole time slice."""


def compile_handover() -> tuple[bytes, tuple[str, ...]]:
    """Its object file, and the symbols that the runtime calls."""
    symbols = Symbols(ModuleOp([]))
    symbols.declare(ACQUIRE, [i64, i64, i32], [i32], UNKNOWN_LOC)
    symbols.declare(RELEASE, [i64], [], UNKNOWN_LOC)
    symbols.declare(host.YIELD_IF, [i64], [], UNKNOWN_LOC)
    symbols.declare(host.CORE, [], [i32], UNKNOWN_LOC)
    for name, count, build in (
        (_TAKE, 4, _take),
        (SERVE, 1, _serve),
        (OFFER, 4, _offer),
        (COLLECT, 4, _collect),
    ):
        b = symbols.define(name, [i64] * count, [i64], UNKNOWN_LOC)
        del symbols[name].properties["sym_visibility"]
        build(b, *b.terms(b.block.args))
    for conversion in conversions_to_llvm("cpu"):
        conversion.apply(Context(), symbols.module)
    return host.compile_object(print_llvm(symbols.module), quickly=True), (SERVE, OFFER, COLLECT)


def _return(b: Builder, number: int) -> None:
    b.insert(func.ReturnOp(b.constant(number, i64).value))


def _core(b: Builder) -> Term:
    return b.call(host.CORE, [], i32)[0].resize(i64, signed=True)


def _acquire(b: Builder, lock: Term, microseconds: Term | int) -> Term:
    """Whether the lock was free in that time. A signal ends the wait."""
    return b.call(ACQUIRE, [lock, lock.like(microseconds), b.constant(1)], i32)[0].eq(1)


def _take(b: Builder, lock: Term, polls: Term, yields: Term, microseconds: Term) -> None:
    with b.when(polls.ne(0)), b.count(polls):
        with b.when(_acquire(b, lock, 0)):
            _return(b, 1)
        b.call(host.YIELD_IF, [yields])
    b.insert(func.ReturnOp(_acquire(b, lock, microseconds).resize(i64).value))


def _serve(b: Builder, address: Term) -> None:
    seat = Record(address)
    with b.loop() as done:
        seat[Seat.CORE] = _core(b)
        for_ever = [seat[Seat.OFFERED], seat[Seat.POLLS], address.like(1), address.like(-1)]
        with b.when(b.call(_TAKE, for_ever, i64)[0].ne(0)):
            b.jump_if(seat[Seat.FUNCTION].eq(0), done)
            function, context = seat[Seat.FUNCTION].to_pointer(), seat[Seat.CONTEXT]
            b.insert(kernel.CallIndirectOp(function.value, [context.value], [i32]))
            b.call(RELEASE, [seat[Seat.DONE]])
    _return(b, 0)


@contextmanager
def _each_seat(b: Builder, first: Term, count: Term) -> Generator[tuple[Term, Record]]:
    following = b.variable(first)
    with b.when(count.ne(0)), b.count(count) as index:
        seat = Record(following.get())
        following.set(seat[Seat.NEXT])
        yield index, seat


def _offer(b: Builder, first: Term, count: Term, function: Term, most_sharers: Term) -> None:
    """A worker on the caller's core may take that core at once, so it is woken last.

    Nor does it poll afterwards, since the system would then move it to another worker's core.
    """
    core, sharers = _core(b), b.variable(first.like(0))

    def wake(seat: Record, polls: int) -> None:
        seat[Seat.FUNCTION], seat[Seat.IS_OWED], seat[Seat.POLLS] = function, 1, polls
        b.call(RELEASE, [seat[Seat.OFFERED]])

    with _each_seat(b, first, count) as (_, seat), b.when(seat[Seat.IS_OWED].eq(0)):
        is_sharer = seat[Seat.CORE].eq(core) & core.sge(0)
        sharers.set(sharers.get() + is_sharer.resize(i64))
        with b.when(~is_sharer):
            wake(seat, _POLLS)
    with b.when(sharers.get().ugt(most_sharers)):
        b.insert(func.ReturnOp(core.value))
    with _each_seat(b, first, count) as (_, seat), b.when(seat[Seat.IS_OWED].eq(0)):
        wake(seat, 0)
    _return(b, -1)


def _collect(b: Builder, first: Term, count: Term, needed: Term, microseconds: Term) -> None:
    polls = needed.eq(0).select(_POLLS_AT_THE_END, 0, i64)
    with _each_seat(b, first, count) as (index, seat), b.when(seat[Seat.IS_OWED].ne(0)):
        ended = b.new_block()
        with b.when(index.uge(needed)):
            b.jump_if(_acquire(b, seat[Seat.OFFERED], 0), ended)
        without_yielding = [seat[Seat.DONE], polls, polls.like(0), microseconds]
        b.jump_if(b.call(_TAKE, without_yielding, i64)[0].ne(0), ended)
        _return(b, 0)
        b.block = ended
        seat[Seat.IS_OWED] = 0
    _return(b, 1)
