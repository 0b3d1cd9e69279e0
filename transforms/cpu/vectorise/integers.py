"""Division and the upper half of a product, which processors lack for vectors of integers."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import f64, i32, i64
from xdsl.ir import Operation, SSAValue

from ....dialects import kernel
from ....dialects.constants import defining_op, literal, to_signed
from ....dialects.kernel.layout import element_of, lanes_of, vector_of
from ....ir.builder import Builder, Term, integer
from ....ir.rewriting import replace, walk
from ....ir.vectors import reinterpret, shuffle
from ...simplify.dead_code import erase_dead_code

INTEGER_DIVISIONS = arith.DivSIOp | arith.DivUIOp | arith.RemSIOp | arith.RemUIOp
_JUST_ABOVE_1 = 1 + 2.0**-40
"""Over a 32-bit divisor, it errs upwards, but by too little to reach the next quotient."""
_JUST_BELOW_1 = 1 - 2.0**-50
"""It errs downwards by more than five roundings can make up."""
_LOW_HALF = (1 << 32) - 1


def divide(op: Operation, left: Term, right: Term) -> Term:
    """CPUs divide vectors of floats only, and slowly. A uniform divisor needs one reciprocal."""
    is_signed = isinstance(op, arith.DivSIOp | arith.RemSIOp)
    if left.width <= 32:
        quotient = _times(left, _JUST_ABOVE_1 / _as_doubles(right, is_signed), is_signed)
    elif is_signed:
        size = _wide_quotient(abs(left), abs(right))
        quotient = (left ^ right).slt(0).select(-size, size)
    else:
        quotient = _wide_quotient(left, right)
    return quotient if isinstance(op, arith.DivSIOp | arith.DivUIOp) else left - quotient * right


def _wide_quotient(left: Term, right: Term) -> Term:
    """The first estimate is too small by at most 2^15, and with the second by at most 1."""
    reciprocal = _JUST_BELOW_1 / _as_doubles(right, is_signed=False)
    first = _times(left, reciprocal, is_signed=False)
    rest = left - first * right
    second = _times(rest, reciprocal, is_signed=False)
    return first + second + (rest - second * right).uge(right).resize(i64)


def _as_doubles(value: Term, is_signed: bool) -> Term:
    op_class = arith.SIToFPOp if is_signed else arith.UIToFPOp
    return value.builder.make(op_class, [value], vector_of(f64, lanes_of(value.type)))


def _times(value: Term, factor: Term, is_signed: bool) -> Term:
    op_class = arith.FPToSIOp if is_signed else arith.FPToUIOp
    return value.builder.make(op_class, [_as_doubles(value, is_signed) * factor], value.type)


def upper_product(left: Term, right: Term, is_signed: bool) -> Term:
    """It is built from products of 32 by 32 bits, which processors have."""
    if left.width == 32:
        return _upper_of_pairs(left, right, is_signed)
    if left.width != 64:
        wide = integer(2 * left.width)
        whole = left.resize(wide, is_signed) * right.resize(wide, is_signed)
        return (whole >> left.width).resize(element_of(left.type))
    (a, b), (c, d) = _halves(left, is_signed=False), _halves(right, is_signed=False)
    middle = b * c + (a * c >> 32)
    upper = b * d + (middle >> 32) + (a * d + (middle & _LOW_HALF) >> 32)
    return upper - (left.sar(63) & right) - (right.sar(63) & left) if is_signed else upper


def _upper_of_pairs(left: Term, right: Term, is_signed: bool) -> Term:
    """The even lanes are multiplied in place, and then the odd ones. So no vector is widened."""
    lanes = lanes_of(left.type)
    halves = (_halves(reinterpret(each, i64), is_signed) for each in (left, right))
    even, odd = (reinterpret(one * other, i32) for one, other in zip(*halves, strict=True))
    return shuffle(even, ((lane | 1) + lane % 2 * lanes for lane in range(lanes)), odd)


def _halves(pairs: Term, is_signed: bool) -> tuple[Term, Term]:
    return pairs.field(0, 32, is_signed), pairs.field(32, 32, is_signed)


def narrow_products(entry: kernel.FuncOp) -> None:
    """Where only 32 of the upper bits of a wide product are used, as to divide by a constant."""
    truncations = [op for op in walk(entry) if isinstance(op, arith.TruncIOp)]
    if sum(map(_narrow_product, truncations)):
        erase_dead_code(entry)


def _narrow_product(op: arith.TruncIOp) -> bool:
    shift = defining_op(op.input)
    if not isinstance(shift, arith.ShRUIOp) or (op.input.type, op.result.type) != (i64, i32):
        return False
    amount, product = literal(shift.rhs), defining_op(shift.lhs)
    if amount is None or not 32 <= amount < 64 or not isinstance(product, arith.MuliOp):
        return False
    for is_signed, op_class in ((False, arith.MulUIExtendedOp), (True, arith.MulSIExtendedOp)):
        left, right = (_narrow(value, is_signed) for value in product.operands)
        if left is not None and right is not None:
            b = Builder.before(op)
            left, right = (b.constant(x).value if isinstance(x, int) else x for x in (left, right))
            replace(op, [(b[b.insert(op_class(left, right)).high] >> amount - 32).value])
            return True
    return False


def _narrow(value: SSAValue, is_signed: bool) -> SSAValue | int | None:
    """The 32 bits that a value is the extension of."""
    if (bits := literal(value)) is not None:
        number = to_signed(bits, 32) if is_signed else bits & _LOW_HALF
        return number if number == to_signed(bits, 64) else None
    op = defining_op(value)
    is_extension = isinstance(op, arith.ExtSIOp if is_signed else arith.ExtUIOp)
    return op.operands[0] if op and is_extension and op.operands[0].type == i32 else None
