"""What the CPU gives to the conversions to the llvm dialect.

No product is fused into a sum unless the kernel says `fma`, so no rounding depends on the host.
"""

from functools import cached_property

from xdsl.dialects import arith, func, llvm, math
from xdsl.dialects.builtin import StringAttr, SymbolRefAttr, UnitAttr, f32, f64, i16, i64
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Operation

from ...dialects import kernel, markers
from ...dialects import llvm as more
from ...dialects.constants import defining_op
from ...dialects.kernel.layout import bit_width, element_of, lanes_of
from ...ir.builder import Builder, Term
from ...ir.conversion import ConversionBuilder
from ...ir.rewriting import Replacement, rewrites
from ...ir.symbols import Symbols, is_exported
from ...transforms.cpu.expand.halves import is_half
from ..llvm.building import call, intrinsic, number
from ..llvm.from_arith import INTRINSICS, ArithToLlvm
from ..llvm.from_cf import CfToLlvm
from ..llvm.from_func import FuncToLlvm
from ..llvm.from_math import LIBRARY_FUNCTIONS, MathToLlvm, library_name
from ..llvm.from_vector import VectorToLlvm
from ..llvm.rules import LlvmTarget, LlvmTypes
from .entry_points import PREFIX
from .from_kernel import CpuKernelToLlvm, hidden
from .reciprocal_root import can_estimate, estimated_reciprocal_root

_INLINING = {"inline": ["alwaysinline"], "shared": ["noinline"], "cold": ["noinline", "cold"]}


class CpuTypes(LlvmTypes):
    def lower(self, of: Attribute) -> Attribute:
        """After `kernel-expand-ptx`, 16-bit floats are only moved."""
        return i16 if is_half(of) else super().lower(of)


class CpuMathToLlvm(MathToLlvm):
    @cached_property
    def _symbols(self) -> Symbols:
        return Symbols(self.module)

    @rewrites(*LIBRARY_FUNCTIONS)
    def _library(self, b: Builder, op: Operation) -> Replacement:
        of = op.results[0].type
        if of not in (f32, f64):
            return None
        name = library_name(op, of)
        if name not in self._symbols:
            signature = llvm.LLVMFunctionType(op.operand_types, of)
            linkage, properties = llvm.LinkageAttr("external"), {"unnamed_addr": number(0)}
            declaration = llvm.FuncOp(name, signature, linkage, other_props={**properties})
            self._symbols.add(declaration, op.location)
        return call(b, SymbolRefAttr(name), b.terms(op.operands), [of])

    @rewrites(math.RsqrtOp)
    def _reciprocal_root(self, b: Builder, op: math.RsqrtOp) -> Replacement:
        x = b[op.operand]
        if FastMathFlag.APPROX_FUNC in op.fastmath.data and can_estimate(x):
            return estimated_reciprocal_root(x)
        return 1.0 / x.sqrt()


def _is_wide_product(value: Term) -> bool:
    is_wide = lanes_of(value.type) > 0 and element_of(value.type) == i64
    return is_wide and isinstance(defining_op(value.value), llvm.MulOp | arith.MuliOp)


def _frozen(value: Term) -> Term:
    """An idle lane computes on any bits. Its poison must not spread to a mask."""
    return value.builder.make(more.FreezeOp, [value])


class CpuArithToLlvm(ArithToLlvm):
    keeps_fast_math = False

    @rewrites(arith.ShLIOp, arith.ShRUIOp, arith.ShRSIOp)
    def _shift(self, b: Builder, op: Operation) -> Replacement:
        value, amount = b.terms(op.operands)
        result = self.counterpart(b, op)
        if not isinstance(op, arith.ShLIOp) and _is_wide_product(value):
            # LLVM 22 would take 16 of these bits from `pmulhw`, and forget their sign.
            result = hidden(result)
            if isinstance(op, arith.ShRUIOp):  # It must still see that a next factor is narrow.
                result &= value.like(-1) >> amount
        is_constant = isinstance(defining_op(amount.value), llvm.ConstantOp | arith.ConstantOp)
        return result if is_constant else _frozen(result)

    @rewrites(arith.FPToSIOp, arith.FPToUIOp)
    def _to_integer(self, b: Builder, op: Operation) -> Replacement:
        return _frozen(self.counterpart(b, op))

    @rewrites(arith.TruncIOp)
    def _truncation(self, b: Builder, op: Operation) -> Replacement:
        """Shifts of odd widths have been widened for LLVM's sake, and it must not undo that."""
        value, to = b[op.operands[0]], self.result_type(op)
        if value.width in (32, 64) and bit_width(element_of(to)).bit_count() > 1:
            value = hidden(value)
        return b.make(llvm.TruncOp, [value], to)

    @rewrites(arith.MinimumfOp, arith.MaximumfOp)
    def _extremum(self, b: Builder, op: Operation) -> Replacement:
        """With AVX-512, LLVM 22 looks for quiet NaNs only."""
        left, right = b.terms(op.operands)
        best = intrinsic(b, INTRINSICS[op.name], [left, right], self.result_type(op))
        return left.compare("uno", right).select(left + right, best)


class CpuFuncToLlvm(FuncToLlvm):
    @rewrites(func.FuncOp, kernel.FuncOp)
    def _function(self, b: ConversionBuilder, op: kernel.Function) -> Replacement:
        takes_context = op.sym_name.data.startswith(PREFIX)
        is_public = isinstance(op, func.FuncOp) and (is_exported(op) or op.is_declaration)
        linkage = "external" if is_public and not takes_context else "internal"
        op.attributes.pop(markers.NO_INLINE, None)
        words = ["null_pointer_is_valid"]  # A gather's addresses are offsets from null.
        if isinstance(routine := op.attributes.get(markers.ROUTINE), StringAttr):
            words += _INLINING.get(routine.data, ())
        if op.sym_name.data.endswith(".run_block"):  # LLVM would spill vectors across cache lines.
            words.append("alignstack(64)")
        parameters: list[dict[str, Attribute]] = [{} for _ in op.function_type.inputs]
        if takes_context and parameters:  # Nothing writes to the context while a block runs.
            parameters[0]["llvm.noalias"] = UnitAttr()
        self.function(b, op, linkage, [StringAttr(word) for word in words], parameters)
        return ()


TARGET = LlvmTarget(
    "the CPU",
    CpuTypes,
    {
        "kernel": CpuKernelToLlvm,
        "vector": VectorToLlvm,
        "math": CpuMathToLlvm,
        "arith": CpuArithToLlvm,
        "cf": CfToLlvm,
        "func": CpuFuncToLlvm,
    },
)
