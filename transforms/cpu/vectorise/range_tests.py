"""Compares an affine value with a uniform one, such as `tid < n`, mostly without vectors.

If the lanes' values are in order, the first and the last lane decide the test for all of them,
except in the one gang that straddles the limit.
"""

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation

from ....ir.builder import MIRRORED_TEST, Term, predicate
from ....ir.vectors import pack, series, splat
from .gang import Gang
from .routines import emit_return
from .shapes import HUGE_STRIDE, UNIFORM


def is_range_test(gang: Gang, op: Operation) -> bool:
    if not isinstance(op, arith.CmpiOp):
        return False
    left, right = gang.shapes[op.lhs].within_row, gang.shapes[op.rhs].within_row
    if left.is_extended and left.stride and right == UNIFORM:
        return predicate(op) not in ("eq", "ne") and 0 < left.stride < HUGE_STRIDE
    return UNIFORM in (left, right) and left.is_affine and right.is_affine


def _emit_extended_test(gang: Gang, op: Operation) -> Term:
    """The lanes are in order unless the index or the sum wraps, and either makes the last less."""
    value, limit = op.operands
    test, lanes, shape = predicate(op), gang.lanes, gang.shapes[value]
    stride = shape.stride or 0

    def build(base: Term, index: Term, limit: Term) -> list[Term]:
        b, ends = base.builder, (index, index + stride * (lanes - 1))
        low, high = (base + each.resize(base.type, shape.signed) * shape.scale for each in ends)
        hardest, easiest = (high, low) if test.endswith(("lt", "le")) else (low, high)
        is_in_order = ends[0].compare("sle" if shape.signed else "ule", ends[1])
        with b.when(is_in_order & low.compare(f"{test[0]}le", high), likely=True):
            with b.when(hardest.compare(test, limit), likely=True):
                emit_return(b, [gang.routines.bits(b, gang.all_lanes)])
            with b.when(~easiest.compare(test, limit)):
                emit_return(b, [gang.routines.bits(b, 0)])
        return gang.routines.call(
            f"{name}.lanes", [base, index, limit], [gang.bits_type], by_lanes, "shared"
        )

    def by_lanes(base: Term, index: Term, limit: Term) -> list[Term]:
        wide = series(index, stride, lanes).resize(base.type, shape.signed)
        return [pack((splat(base, lanes) + wide * shape.scale).compare(test, splat(limit, lanes)))]

    name = f"{test}.{'s' if shape.signed else 'u'}ext.by{stride}.times{shape.scale}"
    (bits,) = gang.routines.call(
        name, [*gang.parts(value), gang.scalar(limit)], [gang.bits_type], build
    )
    return bits


def emit_range_test(gang: Gang, op: Operation) -> Term:
    """Gives a bit for each lane."""
    value, limit = op.operands
    test = predicate(op)
    if gang.shapes[value].is_extended:
        return _emit_extended_test(gang, op)
    if gang.shapes[value] == UNIFORM:
        value, limit, test = limit, value, MIRRORED_TEST[test]
    stride, lanes = gang.shapes[value].stride or 0, gang.lanes
    span = stride * (lanes - 1)
    is_equality, is_signed = test in ("eq", "ne"), test.startswith("s")
    never_wraps = gang.shapes.never_wraps(value, is_signed)

    def return_if_ends_decide(first: Term, limit: Term) -> None:
        b, last = first.builder, first + span
        low, high = (first, last) if span > 0 else (last, first)
        hardest, easiest = (high, low) if test.endswith(("lt", "le")) else (low, high)
        if never_wraps:
            is_in_order = b.constant(1, i1)
        else:
            is_in_order = low.sle(high) if is_signed else low.ule(high)
        with b.when(is_in_order, likely=True):
            with b.when(hardest.compare(test, limit)):
                emit_return(b, [gang.routines.bits(b, gang.all_lanes)])
            with b.when(~easiest.compare(test, limit)):
                emit_return(b, [gang.routines.bits(b, 0)])

    def build(first: Term, limit: Term) -> list[Term]:
        if is_equality and stride == 1:
            lane = limit - first
            bits = lane.ult(lanes).select(1 << (lane.resize(gang.bits_type) & lanes - 1), 0)
            return [bits if test == "eq" else bits ^ gang.all_lanes]
        if not is_equality and abs(span) < 1 << (first.width - 1):
            return_if_ends_decide(first, limit)
        return [pack(series(first, stride, lanes).compare(test, splat(limit, lanes)))]

    name = f"{test}.{value.type}.by{stride}" + (".ordered" if never_wraps else "")
    (bits,) = gang.routines.call(
        name, [gang.scalar(value), gang.scalar(limit)], [gang.bits_type], build
    )
    return bits
