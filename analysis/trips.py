"""Counts exactly how long a counter passes a test, however often it wraps around."""

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from ..dialects.constants import defining_op, literal
from ..dialects.evaluable import evaluate
from ..ir.branches import terminator
from ..ir.builder import OPPOSITE_TEST


def passes(first: int, step: int, predicate: str, bound: int, width: int) -> int | None:
    """How many of `first`, `first + step`, ... compare so to `bound` before one does not.

    None means all of them. The numbers are integers of `width` bits.
    """
    modulus = 1 << width
    low, count = _satisfying(OPPOSITE_TEST[predicate], bound % modulus, modulus)
    distance = (low - first) % modulus
    if count == 0:
        return None
    if distance == 0 or distance + count > modulus:
        return 0
    return _least_multiple(step % modulus, modulus, distance, distance + count - 1)


def _satisfying(predicate: str, bound: int, modulus: int) -> tuple[int, int]:
    """The numbers that compare so to `bound` follow each other. Gives the first, and how many."""
    least = modulus // 2 if predicate.startswith("s") else 0
    below = (bound - least) % modulus
    return {
        "eq": (bound, 1),
        "ne": (bound + 1, modulus - 1),
        "lt": (least, below),
        "le": (least, below + 1),
        "gt": (bound + 1, modulus - below - 1),
        "ge": (bound, modulus - below),
    }[predicate[-2:]]


def _least_multiple(step: int, modulus: int, low: int, high: int) -> int | None:
    """The least `n` for which `low <= n * step % modulus <= high`, where `low` is positive.

    If the first lap steps over the interval, the number of laps solves the same problem for
    smaller numbers, as in Euclid's algorithm.
    """
    if step == 0:
        return None
    if (n := -(-low // step)) * step <= high:
        return n
    laps = _least_multiple(modulus % step, step, -high % step, -low % step)
    return None if laps is None else -(-(low + laps * modulus) // step)


def simulated_trips(loop: scf.WhileOp, most: int) -> int | None:
    """How often a loop makes its test, if constants alone decide that and it is at most `most`.

    It runs the loop's arithmetic, so it also counts a variable that doubles or halves.
    """
    before, after = loop.before_region.block, loop.after_region.block
    condition, *forwarded = terminator(before).operands
    carried = [literal(value) for value in loop.arguments]
    for trip in range(1, most + 1):
        known: dict[SSAValue, int | None] = dict(zip(before.args, carried, strict=True))
        if not (goes_on := _value_of(condition, known)):
            return None if goes_on is None else trip
        known.update(zip(after.args, [_value_of(each, known) for each in forwarded], strict=True))
        carried = [_value_of(value, known) for value in terminator(after).operands]
    return None


def _value_of(value: SSAValue, known: dict[SSAValue, int | None], depth: int = 8) -> int | None:
    if value in known:
        return known[value]
    if (op := defining_op(value)) is None or len(op.results) > 1 or not op.operands or not depth:
        return literal(value)
    operands: list[int] = []
    for operand in op.operands:
        if (bits := _value_of(operand, known, depth - 1)) is None:
            return None
        operands.append(bits)
    results = evaluate(op, operands)
    known[value] = None if results is None else results[0]
    return known[value]
