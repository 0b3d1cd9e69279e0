"""Works out where a loop's loads will read in its first or its next trip, to prefetch there."""

from collections.abc import Iterable, Mapping, Sequence

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from ....analysis.symbolic.values import can_speculate
from ....dialects import kernel
from ....dialects.constants import defining_op
from ....ir.builder import Builder, Term
from .addresses import address_of, new_pointer, offset_of
from .nesting import WhileLoop, forward_slice
from .prefetching import FAR_SPACES

_DEEPEST = 12


def pointers_in_first_trip(op: scf.WhileOp, loads: Iterable[kernel.LoadOp]) -> list[Term]:
    """They are computed before the loop."""
    return _pointers(Builder.before(op), op, loads, op.arguments)


def pointers_in_next_trip(
    b: Builder, op: scf.WhileOp, loads: Iterable[kernel.LoadOp]
) -> list[Term]:
    """The builder is in one of the loop's own two blocks."""
    current = _Trip(b, op, {value: value for value in b.block.args})
    return _pointers(b, op, loads, [current.copy(value) for value in WhileLoop(op).carried])


def _pointers(
    b: Builder, op: scf.WhileOp, loads: Iterable[kernel.LoadOp], given: Sequence[SSAValue | None]
) -> list[Term]:
    """It leaves out the addresses that are the same in all trips, or that depend on memory."""
    arguments = WhileLoop(op).before.args
    changing = forward_slice(arguments)
    trip = _Trip(b, op, dict(zip(arguments, given, strict=True)))
    return [
        new_pointer(b[copy] + offset_of(load), space)
        for load in loads
        for address, space in [address_of(load.address)]
        if space in FAR_SPACES and address in changing and (copy := trip.copy(address)) is not None
    ]


class _Trip:
    """Repeats the arithmetic of a trip in which some arguments are `known`.

    The trip may never run. That is safe even for a remainder, whose expansion does not trap.
    """

    def __init__(self, b: Builder, op: scf.WhileOp, known: Mapping[SSAValue, SSAValue | None]):
        self._b, self._loop = b, op
        self._forwarding = WhileLoop(op).forwarding()
        self._copies = dict(known)

    def copy(self, value: SSAValue, depth: int = _DEEPEST) -> SSAValue | None:
        if not self._loop.is_ancestor(value.owner):
            return value
        if value not in self._copies:
            self._copies[value] = self._new_copy(value, depth - 1) if depth else None
        return self._copies[value]

    def _new_copy(self, value: SSAValue, depth: int) -> SSAValue | None:
        if value in self._forwarding:
            return self.copy(self._forwarding[value], depth)
        op = defining_op(value)
        if op is None or op.regions or len(op.results) > 1 or not can_speculate(op):
            return None
        operands: dict[SSAValue, SSAValue] = {}
        for operand in op.operands:
            if (copy := self.copy(operand, depth)) is None:
                return None
            operands[operand] = copy
        return self._b.clone(op, operands).results[0]
