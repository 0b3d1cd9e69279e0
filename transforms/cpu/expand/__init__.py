"""`kernel-expand-ptx`: spells `ptx` ops in portable scalar IR, for the CPU.

    %r = ptx.brev b32(%x) : (i32) -> i32    =>    %r = func.call @ptx.brev.b32(%x) : (i32) -> i32

Each arithmetic instruction becomes one function, however often it is used. Arithmetic on 16-bit
floats goes the same way, and so does integer division, which then never traps. So do the
commonest `math` functions of an `f32`, which then vectorise. Accesses, atomics and warp
instructions become `kernel` ops, and matrix instructions become shuffles.

Afterwards the only `ptx` ops are those that the CPU does not have, above all most of `ptx.asm`.
The back end refuses them. Each result is the one that the ISA specifies, bit for bit, or for an
approximation within the error that the ISA allows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import ModuleOp, UnitAttr, f32, f64
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ....dialects import kernel, markers, ptx
from ....dialects.constants import defining_op, float_value, literal, signed_literal
from ....dialects.kernel.access import pause
from ....dialects.kernel.layout import element_of, is_float, lanes_of
from ....dialects.ptx import isa
from ....ir.builder import Builder, Term, predicate
from ....ir.equivalents import equivalent
from ....ir.rewriting import Replacement, apply_patterns, rewrites
from ....ir.symbols import Symbols, functions, referenced_symbol
from ...legalise.vector_arithmetic import by_lanes
from . import bits, conversions, elementary, floats, halves, integers
from .asynchronous import MbarrierRules
from .effects import EffectRules, atomic_add
from .matrices import ProductRules
from .stack import StackRules
from .table import expansion, ops_of

_TABLES = (bits, conversions, floats, integers)  # Importing them fills the table.
_DIVISIONS: dict[str, Callable[[Term, Term], Term]] = {
    arith.DivSIOp.name: partial(integers.divide, "div", True),
    arith.DivUIOp.name: partial(integers.divide, "div", False),
    arith.RemSIOp.name: partial(integers.divide, "rem", True),
    arith.RemUIOp.name: partial(integers.divide, "rem", False),
}
_ELEMENTARY: dict[str, Callable[[Term], Term]] = {
    math.ExpOp.name: elementary.exp,
    math.Exp2Op.name: elementary.exp2,
    math.LogOp.name: elementary.log,
    math.Log2Op.name: elementary.log2,
    math.TanhOp.name: elementary.tanh,
}
_SATURATIONS = ("ptx.cvt.sat.f32.f32", "ptx.cvt.ftz.sat.f32.f32")


def _has_small_product(fma: ptx.InstructionOp) -> bool:
    """Whether a saturated value times a constant is added to a constant at least twice as large."""
    source, factor, addend = defining_op(fma.a), literal(fma.b), literal(fma.c)
    if source is None or factor is None or addend is None:
        return False
    if referenced_symbol(source) not in _SATURATIONS:
        return False
    return 1 <= 2 * abs(float_value(factor, f32)) <= float_value(addend, f32) < 1e38


def is_finished(function: kernel.Function) -> bool:
    """Whether the function is ready for the CPU: expanding or vectorising made it."""
    return any(
        mark in function.attributes for mark in (markers.EXPANSION, markers.ROUTINE, "per_block")
    )


class ExpansionRules(EffectRules, ProductRules, MbarrierRules, StackRules):
    @rewrites(*ops_of(*isa.PURE_ROWS))
    def _instruction(self, b: Builder, op: ptx.InstructionOp) -> Replacement:
        instruction, count = op.instruction, len(op.results)
        if (results := equivalent(b, instruction, b.terms(op.operands), count)) is not None:
            return results
        name = f"ptx.{instruction}"
        if op.spelling == "fma.rm.f32" and _has_small_product(op):
            return self.outlined(b, op, f"{name}.small", floats.small_product_sum)
        if instruction.mnemonic == "shf" and 0 < (amount := literal(op.operands[2]) or 0) < 32:
            by_constant = partial(bits.funnel_shift_by, instruction, amount)
            return self.outlined(b, op, f"{name}.by{amount}", by_constant)
        if instruction.has_optional_result(count):
            name += ".pair"

        def build(*operands: Term) -> Sequence[Term]:
            if host := floats.host_function(instruction):
                self.symbols.declare(host.name, host.inputs, [f64], op.location)
            return expansion(instruction, operands)[:count]

        return self.outlined(b, op, name, build)

    @rewrites(*_DIVISIONS)
    def _division(self, b: Builder, op: arith.SignlessIntegerBinaryOperation) -> Replacement:
        if signed_literal(op.rhs) not in (None, 0, -1):
            return None
        return self.outlined(b, op, f"{op.name}.{op.result.type}", _DIVISIONS[op.name])

    @rewrites(*halves.OPERATIONS)
    def _float_arithmetic(self, b: Builder, op: Operation) -> Replacement:
        source, result = op.operands[0].type, op.results[0].type
        if source == f32 and op.name in _ELEMENTARY:
            return self.outlined(b, op, f"{op.name}.f32", _ELEMENTARY[op.name])
        if not halves.is_half(element_of(source)) and not halves.is_half(element_of(result)):
            return None
        if lanes_of(source):
            return by_lanes(b, op)
        name = f"{op.name}.{predicate(op)}" if isinstance(op, arith.CmpfOp) else op.name
        return self.outlined(b, op, f"{name}.{source}.{result}", partial(halves.expand, op))

    @rewrites(kernel.AtomicOp)
    def _float_atomic(self, b: Builder, op: kernel.AtomicOp) -> Replacement:
        if op.update.data != kernel.Update.ADD or not is_float(op.old.type) or op.indices:
            return None
        if not isinstance(op.base.type, kernel.PointerType):
            return None
        if op.old.first_use:  # The thread may be spinning on it, so let the others run.
            b.insert(pause())
        name = f"atomic.add.{op.order.data}.{op.base.type.space}.{op.old.type}"
        (old,) = self.outlined(b, op, name, partial(atomic_add, order=op.order.data))
        if op.order.data == kernel.Order.RELAXED and (call := defining_op(old.value)):
            call.attributes[markers.ATOMIC_SUM] = UnitAttr()
        return old


@dataclass(frozen=True)
class ExpandPtx(ModulePass):
    """Expands `ptx` ops, 16-bit floats and division into portable IR."""

    name = "kernel-expand-ptx"

    checked: bool = False
    """Tells the checker of asynchronous copies and their waits, which otherwise leave no trace."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules = ExpansionRules(Symbols(op))
        rules.is_checked = self.checked
        for function in functions(op):
            if not is_finished(function):
                apply_patterns(function, rules)
