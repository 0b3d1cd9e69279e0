"""A warp's product of matrices, as the inner loop of a CPU's own routines for it.

Fragments are shuffled into rows, and A and B go to the stack as `f32` or `i32`. A few rows of the
result then stay in registers, while each adds an element of A times a row of B. Each sum is taken
in the order of the general expansion.
"""

from collections.abc import Callable, Sequence

from xdsl.dialects import math
from xdsl.dialects.builtin import I32, DenseArrayBase, StringAttr, f32, i32
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, var_operand_def, var_result_def

from ....dialects import kernel
from ....dialects.kernel.ids import WARP_SIZE
from ....dialects.kernel.layout import element_of, lanes_of, vector_of
from ....dialects.ptx.fragments import Fragment
from ....ir.builder import Term, integer
from ....ir.vectors import concatenate, reinterpret, shuffle, sort_lanes, splat, split
from ..expand.matrices import one_nan
from .routines import Routines
from .target import REGISTERS

_TYPES = ("f16", "bf16", "tf32", "s8", "u8")
_WORD = 4
_UNROLLED = 2


@irdl_op_definition
class ProductOp(IRDLOperation):
    """Takes A's registers, B's, and the sums to add to. It exists only while the pass runs."""

    name = "vectorise.product"
    inputs = var_operand_def()
    sums = var_result_def()
    shape = prop_def(DenseArrayBase[I32])
    left = prop_def(StringAttr)
    right = prop_def(StringAttr)


def add_products(
    fragments: Sequence[Fragment], registers: Sequence[Sequence[Term]], sums: Sequence[Term]
) -> list[Term] | None:
    """Takes A and B. It gives None for the forms that are left to the general expansion."""
    left, right = fragments
    if left.quads or left.type not in _TYPES:
        return None
    inputs = [
        each.value
        for fragment, own in zip(fragments, registers, strict=True)
        for each in own[: fragment.elements // fragment.per_register]
    ]
    properties = {
        "shape": DenseArrayBase.from_list(i32, [left.rows, right.columns, left.columns]),
        "left": StringAttr(left.type),
        "right": StringAttr(right.type),
    }
    b, types = sums[0].builder, [each.type for each in sums]
    inputs += (each.value for each in sums)
    return b.terms(
        b.insert(
            ProductOp.create(operands=inputs, result_types=types, properties=properties)
        ).results
    )


def emit_product(
    routines: Routines, op: ProductOp, vectors: Sequence[Term], from_halves: Callable[[Term], Term]
) -> list[Term]:
    height, width, depth = op.shape.get_values()
    left = Fragment("a", op.left.data, height, depth)
    right = Fragment("b", op.right.data, depth, width)
    given, b, of = iter(vectors), vectors[0].builder, element_of(vectors[-1].type)

    def on_stack(fragment: Fragment) -> Term:
        registers = [next(given) for _ in range(fragment.elements // fragment.per_register)]
        elements = reinterpret(concatenate(registers), integer(fragment.bits))
        by_rows = sort_lanes(elements, _places(fragment, fragment.per_register))
        buffer = b.add(kernel.LocalOp(_WORD * lanes_of(by_rows.type), 64))
        for index, part in enumerate(split(by_rows, WARP_SIZE)):
            buffer.store(_numbers(part, fragment.type, from_halves), _WORD * WARP_SIZE * index)
        return buffer

    factors, others = on_stack(left), on_stack(right)
    places = _places(Fragment("c", "f32", height, width), 1)
    rows = split(sort_lanes(concatenate(list(given)), places), width)
    # Half of the registers hold sums.
    sums_bits = routines.register_bits * REGISTERS[routines.register_bits] // 2
    together = min(height, max(sums_bits // max(32 * width, routines.register_bits), 1))
    for first in range(0, height, together):
        sums = [b.variable(row) for row in rows[first : first + together]]
        with b.count(b.constant(depth // _UNROLLED)) as step:
            column = factors.offset(step * (_WORD * _UNROLLED))
            other = others.offset(step * (_WORD * _UNROLLED * width))
            for k in range(_UNROLLED):
                of_right = other.load(vector_of(of, width), _WORD * width * k)
                for row, total in enumerate(sums, first):
                    of_left = splat(column.load(of, _WORD * (row * depth + k)), width)
                    total.set(_multiply_add(of_left, of_right, total.get()))
        rows[first : first + together] = [total.get() for total in sums]
    whole = concatenate(rows)
    return split(shuffle(one_nan(whole) if whole.is_float else whole, places), WARP_SIZE)


def _places(fragment: Fragment, parts: int) -> list[int]:
    """For each register, lane and part of it, where in the matrix that lies."""
    places = (
        fragment.place(lane, first + part)
        for first in range(0, fragment.elements, parts)
        for lane in range(WARP_SIZE)
        for part in range(parts)
    )
    return [place.row * fragment.columns + place.column for place in places]


def _numbers(elements: Term, of: str, from_halves: Callable[[Term], Term]) -> Term:
    if of == "f16":
        return from_halves(elements)
    words = elements.resize(i32, signed=of == "s8")
    if of in ("s8", "u8"):
        return words
    return (words << 16 if of == "bf16" else words & -1 << 13).bitcast(vector_of(f32, WARP_SIZE))


def _multiply_add(first: Term, second: Term, total: Term) -> Term:
    if total.is_float:
        return total.builder.make(math.FmaOp, [first, second, total], total.type)
    return total + first * second
