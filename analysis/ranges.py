"""What the ops that compute an integer tell about it. The answers err towards "unknown"."""

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import SSAValue

from ..dialects.constants import defining_op, literal
from ..dialects.kernel.layout import bit_width, is_integer

_RANGE_DEPTH = 6


def value_range(value: SSAValue, depth: int = _RANGE_DEPTH) -> tuple[int, int] | None:
    """The least and the greatest value of an integer that is known not to be negative."""
    op = defining_op(value)
    if op is None or not depth or not is_integer(value.type):
        return None
    found: tuple[int, int] | None = None
    if (bits := literal(value)) is not None:
        found = (bits, bits)
    elif isinstance(bound := op.attributes.get("upper_bound"), IntegerAttr):
        found = (0, bound.value.data - 1)
    elif op.name in ("arith.extui", "arith.extsi", "arith.trunci", "arith.index_cast"):
        found = value_range(op.operands[0], depth - 1)
    elif op.name == "arith.andi" and (mask := literal(op.operands[1])) is not None:
        found = (0, mask)
    elif op.name in ("arith.addi", "arith.muli"):
        left, right = (value_range(operand, depth - 1) for operand in op.operands)
        if left and right and op.name == "arith.addi":
            found = (left[0] + right[0], left[1] + right[1])
        elif left and right:
            found = (left[0] * right[0], left[1] * right[1])
    return found if found and found[1] < 1 << bit_width(value.type) - 1 else None


def is_multiple(value: SSAValue, power_of_two: int) -> bool:
    low_bits = power_of_two - 1
    if (bits := literal(value)) is not None:
        return not bits & low_bits
    op = defining_op(value)
    if op is None:
        return not low_bits
    if op.name == "arith.andi" and (mask := literal(op.operands[1])) is not None:
        return not mask & low_bits
    if op.name == "arith.subi":  # `n - (n & 3)`, as compilers write for an unrolled loop.
        for whole, part in (tuple(op.operands), tuple(op.operands)[::-1]):
            masking = defining_op(part)
            if masking and masking.name == "arith.andi" and masking.operands[0] is whole:
                return (literal(masking.operands[1]) or 0) & low_bits == low_bits
    return not low_bits
