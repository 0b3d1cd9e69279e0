"""Turns long unrolled code back into a loop, since every op costs time to compile.

    %s1 = add %s0, (load %p offset(0))
    %s2 = add %s1, (load %p offset(4))      =>      for n in 0..99:
    ...                                               %s = add %s, (load %p + 4 * n)

The ops of a block are taken in order, with all that is nested in them. A *repetition* is a stretch
in which each op is like the one a *period* earlier. Each operand must then be the same value
throughout, or the counterpart of the earlier op's, or a constant that steps evenly.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerType, i32, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ....dialects import kernel
from ....dialects.constants import literal, signed_literal
from ....dialects.traits import has, is_pure
from ....ir.builder import Builder, Term
from ....ir.rewriting import defined_by, erase, walk
from .addresses import offset_of

_LEAST_OPS_SAVED = 200
_LEAST_TRIPS = 3
_LEAST_OPS_IN_A_TRIP = 24
"""A shorter period is repeated within the loop's body."""
_WINDOW = 6
"""So many ops in a row that are alike suggest a period."""
_PERIODS_TRIED = 6

_ACCESSES = kernel.LoadOp | kernel.StoreOp
_AS_FAST_WITHOUT_CONSTANTS = arith.AddiOp | arith.SubiOp | arith.CmpiOp | kernel.OffsetOp


class _Use(Enum):
    """How an operand relates to that of the op a period earlier. A constant has a step instead."""

    SAME = auto()
    COUNTERPART = auto()


class _Change(NamedTuple):
    """How an op differs from the one a period earlier."""

    operands: tuple[_Use | int, ...]
    offset: int


class _Repetition(NamedTuple):
    start: int
    period: int
    trips: int

    @property
    def end(self) -> int:
        return self.start + self.period * self.trips

    @property
    def saved(self) -> int:
        return self.period * (self.trips - 1)


def reroll(block: Block) -> None:
    """Takes structured code."""
    while (code := _Code(block)).is_long and (found := code.repetitions()):
        for repetition in sorted(found, reverse=True):
            _roll(code, repetition)
    for op in block.ops if code.is_long else ():
        for region in op.regions:
            if region.first_block is not None:
                reroll(region.block)


class _Code:
    """The ops within a block, but for constants and its end, and where values are defined."""

    def __init__(self, block: Block):
        self.block = block
        self._numbers: dict[Attribute, int] = {}
        self._by_identity: dict[int, int] = {}
        self.ops = [op for op in walk(block) if not isinstance(op, arith.ConstantOp)][:-1]
        self.is_long = len(self.ops) > _LEAST_OPS_SAVED
        self._positions = {op: position for position, op in enumerate(self.ops)}
        self.places = {
            value: (position, index)
            for position, op in enumerate(self.ops if self.is_long else ())
            for index, value in enumerate(defined_by(op))
        }

    def repetitions(self) -> list[_Repetition]:
        """Those that save the most, and do not overlap."""
        numbers: dict[Hashable, int] = {}
        kinds = [numbers.setdefault(self._kind(op), len(numbers)) for op in self.ops]
        found = [each for period in _likely_periods(kinds) for each in self._with(period, kinds)]
        chosen: list[_Repetition] = []
        for each in sorted(found, key=lambda each: -each.saved):
            if all(each.end < other.start or other.end < each.start for other in chosen):
                chosen.append(each)
        return chosen

    def _kind(self, op: Operation) -> Hashable:
        """An op that may report its position is like none elsewhere. A buffer is like no other."""
        if isinstance(op, kernel.LocalOp):
            return op
        is_access = isinstance(op, _ACCESSES)
        is_silent = is_access or op.regions or is_pure(op) or has(op, kernel.Convergent)
        is_silent = is_silent or isinstance(op, scf.YieldOp | scf.ConditionOp | kernel.AtomicOp)
        properties = {k: v for k, v in op.properties.items() if not (is_access and k == "offset")}
        attributes = (*op.result_types, *properties.values(), *op.attributes.values())
        names = op.name, *properties, *op.attributes
        shape = len(op.operands), op.parent is self.block, *(len(r.blocks) for r in op.regions)
        return names, shape, *map(self._number, attributes), None if is_silent else op.location

    def _number(self, attribute: Attribute) -> int:
        """The same for equal attributes. It hashes each object only once, since that is slow."""
        if id(attribute) not in self._by_identity:
            self._by_identity[id(attribute)] = self._numbers.setdefault(
                attribute, len(self._numbers)
            )
        return self._by_identity[id(attribute)]

    def change(self, position: int, period: int) -> _Change | None:
        """From the op at this position to the next of its kind."""
        op, following = self.ops[position], self.ops[position + period]
        uses: list[_Use | int] = []
        for old, new in zip(op.operands, following.operands, strict=True):
            place = self.places.get(old)
            if old is new:
                uses.append(_Use.SAME)
            elif place and self.places.get(new) == (place[0] + period, place[1]):
                uses.append(_Use.COUNTERPART)
            elif (step := _step(op, old, new)) is not None:
                uses.append(step)
            else:
                return None
        if isinstance(op, _ACCESSES) and isinstance(following, _ACCESSES):
            return _Change(tuple(uses), offset_of(following) - offset_of(op))
        return _Change(tuple(uses), 0)

    def _with(self, period: int, kinds: Sequence[int]) -> Iterator[_Repetition]:
        changes = [
            self.change(position, period) if kind == kinds[position + period] else None
            for position, kind in enumerate(kinds[:-period])
        ]
        start = 0
        for position, change in enumerate((*changes, None)):
            is_alike = position - period < start or change == changes[position - period]
            if change is None or not is_alike:
                yield from self._within(start, position + period, period)
                start = position + 1 if change is None else position - period + 1

    def _within(self, start: int, end: int, period: int) -> Iterator[_Repetition]:
        """The loops in a stretch of like ops. Some trips may have to stay as they are."""
        body = period * -(-_LEAST_OPS_IN_A_TRIP // period)
        while end - start >= max(_LEAST_TRIPS * body, _LEAST_OPS_SAVED + body):
            if self.ops[start].parent is not self.block:
                start += 1
            elif not self._needs_only_previous_trip(start, body):
                start += period
            else:
                trips = self._trips_until_used(start, body, (end - start) // body)
                each = _Repetition(start, body, trips)
                if trips >= _LEAST_TRIPS and each.saved >= _LEAST_OPS_SAVED:
                    yield each
                start = each.end

    def _needs_only_previous_trip(self, start: int, period: int) -> bool:
        for position in range(start, start + period):
            if (change := self.change(position, period)) is None:
                return False
            for value, use in zip(self.ops[position].operands, change.operands, strict=True):
                defined_at, _ = self.places.get(value, (-1, 0))
                if use == _Use.SAME and defined_at >= start:
                    return False
                if use == _Use.COUNTERPART and defined_at < start - period:
                    return False
        return True

    def _trips_until_used(self, start: int, period: int, most: int) -> int:
        """A loop ends with the first trip of which more than the next one needs a value."""
        for trip in range(most):
            first = start + trip * period
            end = first + min(2, most - trip) * period
            uses = (
                use for op in self.ops[first : first + period] for v in op.results for use in v.uses
            )
            if any(self._positions.get(use.operation, end) >= end for use in uses):
                return trip + 1
        return most


def _step(op: Operation, old: SSAValue, new: SSAValue) -> int | None:
    """How far a constant changes, if the loop can afford that."""
    if old.type != new.type or literal(old) is None or literal(new) is None:
        return None
    if literal(old) == literal(new):
        return 0
    if not isinstance(op, _AS_FAST_WITHOUT_CONSTANTS) or type(old.type) is not IntegerType:
        return None
    return (signed_literal(new) or 0) - (signed_literal(old) or 0)


def _likely_periods(kinds: Sequence[int]) -> list[int]:
    """The distances at which windows of ops recur. A long period has few windows to itself."""
    last_seen: dict[Hashable, int] = {}
    votes = Counter[int]()
    for position in range(len(kinds) - _WINDOW):
        window = tuple(kinds[position : position + _WINDOW])
        if window in last_seen:
            votes[position - last_seen[window]] += 1
        last_seen[window] = position
    periods = (each for each in votes if min(votes[each], len(kinds) // each) >= _LEAST_TRIPS)
    return sorted(periods, key=lambda each: -each * votes[each])[:_PERIODS_TRIED]


def _roll(code: _Code, repetition: _Repetition) -> None:
    """The first trip becomes the loop's body, and the others are erased."""
    start, period, trips = repetition
    template, stretch = code.ops[start : start + period], code.ops[start : repetition.end]
    changes = [code.change(position, period) for position in range(start, start + period)]
    body = _Body(code.block, template[0])
    carried: dict[SSAValue, SSAValue] = {}
    for op, following, change in zip(template, stretch[period:], changes, strict=False):
        assert change is not None
        for index, use in enumerate(change.operands):
            value = op.operands[index]
            if use == _Use.COUNTERPART and code.places[value][0] < start:
                carried[value] = following.operands[index]
                op.operands[index] = body.argument_for(value)
            elif isinstance(use, int) and use:
                op.operands[index] = body.stepped(op, value, use)
        if change.offset:
            op.operands[0] = body.stepped(op, op.operands[0], change.offset)

    within = set(stretch)
    used_later = {
        last: first
        for op, counterpart in zip(template, stretch[-period:], strict=True)
        for first, last in zip(op.results, counterpart.results, strict=True)
        if any(use.operation not in within for use in last.uses)
    }
    outermost = [op for op in stretch if op.parent is code.block]
    b = Builder.after(outermost[-1])
    results = body.close(b, stretch[period], trips, carried, list(used_later.values()))
    for last, result in zip(used_later, results, strict=True):
        last.replace_uses_with_if(result, lambda use: use.operation not in within)
    for op in reversed(outermost):
        if op.parent is code.block:
            erase(op)


class _Body:
    """The body of a new loop, which takes over the ops of the first trip."""

    def __init__(self, outer: Block, first: Operation):
        self._outer = outer
        self._b = Builder(Block(arg_types=[i32]), first.location)
        self._trip = self._b[self._b.block.args[0]]
        self._before_first = first.prev_op
        self._arguments: dict[SSAValue, SSAValue] = {}
        self._stepped: dict[tuple[SSAValue, int, Block | None], SSAValue] = {}

    def argument_for(self, initial: SSAValue) -> SSAValue:
        if initial not in self._arguments:
            block = self._b.block
            self._arguments[initial] = block.insert_arg(initial.type, len(block.args))
        return self._arguments[initial]

    def stepped(self, user: Operation, value: SSAValue, step: int) -> SSAValue:
        """A pointer or an integer, plus the step for each earlier trip."""
        key = value, step, user.parent
        if key not in self._stepped:
            b = Builder.before(user)
            if isinstance(value.type, kernel.PointerType):
                moved = b[value].offset(b[self._trip].resize(i64) * step)
            else:
                moved = b[value] + b[self._trip].resize(value.type) * step
            self._stepped[key] = moved.value
        return self._stepped[key]

    def close(
        self,
        outside: Builder,
        second_trip: Operation,
        trips: int,
        carried: dict[SSAValue, SSAValue],
        results: Sequence[SSAValue],
    ) -> Sequence[SSAValue]:
        """Inserts the loop, and gives the values that `results` have in its last trip."""
        op = self._before_first.next_op if self._before_first else self._outer.first_op
        while op is not None and op is not second_trip:
            following = op.next_op
            if not isinstance(op, arith.ConstantOp):  # Later code may use it too.
                op.detach()
                self._b.block.add_op(op)
            op = following
        trip: Term = self._trip + 1
        handed_on = [trip.value, *(carried[initial] for initial in self._arguments)]
        self._b.insert(scf.ConditionOp(trip.ult(trips).value, *handed_on, *results))
        after = Block(arg_types=[value.type for value in (*handed_on, *results)])
        Builder(after, self._b.location).insert(scf.YieldOp(*after.args[: len(handed_on)]))
        initial = [outside.constant(0).value, *self._arguments]
        loop = scf.WhileOp(initial, after.arg_types, Region(self._b.block), Region(after))
        return outside.insert(loop).results[len(handed_on) :]
