from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xptx.transforms import FunctionPass, apply_patterns


@dataclass
class ShiftPattern(RewritePattern):
    largest: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.DivUIOp, rewriter: PatternRewriter):
        constant = op.rhs.owner
        if isinstance(constant, arith.ConstantOp) and isinstance(constant.value, IntegerAttr):
            divisor = constant.value.value.data
            if 0 < divisor <= self.largest and divisor.bit_count() == 1:
                bits = arith.ConstantOp(IntegerAttr(divisor.bit_length() - 1, op.rhs.type))
                rewriter.replace(op, [bits, arith.ShRUIOp(op.lhs, bits)])


@dataclass(frozen=True)
class DivideByShifting(FunctionPass):
    """Turns an unsigned division by a power of two into a shift."""

    name = "divide-by-shifting"

    largest: int = 1 << 30
    """Larger divisors are left alone."""

    def run(self, function, analyses):
        # Unlike xDSL's own driver, this one gives the new ops the location of the old.
        return apply_patterns(function, ShiftPattern(self.largest))
