"""xDSL's llvm dialect, with the ops that it lacks under MLIR's names.

Its load and store are replaced, because their syntax loses `volatile` and the memory order. Its
`fcmp`, `select` and `getelementptr` are replaced, because they take no vectors.
"""

from abc import ABC
from typing import ClassVar, Self, TypeVar, cast

from xdsl.dialects import cf, llvm
from xdsl.dialects.builtin import (
    I32,
    I64,
    AnyFloat,
    DenseArrayBase,
    DenseIntElementsAttr,
    IntegerAttr,
    IntegerType,
    UnitAttr,
    VectorType,
    i1,
    i32,
)
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import (
    AnyAttr,
    AttrSizedOperandSegments,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    eq,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    successor_def,
    traits_def,
    var_operand_def,
    var_successor_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import ConstantLike, HasFolder, IsTerminator, NoMemoryEffect
from xdsl.utils.exceptions import VerifyException

from .branching import Jump, Unreachable
from .effects import Accesses, MemoryAccess
from .evaluable import Folded
from .scalars import element_of, lanes_of, shaped_like
from .traits import SideEffect
from .upstream.branch_models import ConditionalBranch, Switch
from .upstream.external_models import attach

ORDERINGS = {"monotonic": 2, "acquire": 4, "release": 5, "acq_rel": 6, "seq_cst": 7}
"""MLIR's number for each atomic ordering."""

ATOMIC_OPERATIONS = {
    "xchg": 0,
    "add": 1,
    "and": 3,
    "or": 5,
    "xor": 6,
    "max": 7,
    "min": 8,
    "umax": 9,
    "umin": 10,
    "fadd": 11,
    "uinc_wrap": 15,
    "udec_wrap": 16,
}
"""MLIR's number for each operation of `atomicrmw`."""


_Op = TypeVar("_Op", bound=Operation)


def _remade(ours: type[_Op], parsed: Operation, result: Attribute) -> _Op:
    """Our op in the place of one that xDSL's parser made."""
    op = ours.create(
        operands=parsed.operands,
        result_types=[result],
        properties=parsed.properties,
        attributes=parsed.attributes,
    )
    parsed.drop_all_references()
    return op


class _Conversion(llvm.GenericCastOp, ABC):
    """It converts each lane, from one kind of type to another."""

    KINDS: ClassVar[tuple[str, str]]

    def verify_(self) -> None:
        source, result = self.operands[0].type, self.results[0].type
        if (_kind_of(source), _kind_of(result)) != self.KINDS:
            raise VerifyException(f"it converts {' to '.join(self.KINDS)}")
        if lanes_of(source) != lanes_of(result):
            raise VerifyException("a conversion keeps the number of lanes")


def _kind_of(of: Attribute) -> str | None:
    lane = element_of(of)
    if isinstance(lane, llvm.LLVMPointerType):
        return "a pointer"
    if isinstance(lane, IntegerType):
        return "an integer"
    return "a float" if isinstance(lane, AnyFloat) else None


def _check_orderings(*orderings: IntegerAttr[I64]) -> None:
    for ordering in orderings:
        if ordering.value.data not in ORDERINGS.values():
            raise VerifyException(f"{ordering.value.data} is not an atomic ordering")


@irdl_op_definition
class AddrSpaceCastOp(_Conversion):
    name = "llvm.addrspacecast"
    KINDS: ClassVar = ("a pointer", "a pointer")


@irdl_op_definition
class FPToSIOp(_Conversion):
    name = "llvm.fptosi"
    KINDS: ClassVar = ("a float", "an integer")


@irdl_op_definition
class FPToUIOp(_Conversion):
    name = "llvm.fptoui"
    KINDS: ClassVar = ("a float", "an integer")


@irdl_op_definition
class UIToFPOp(_Conversion):
    name = "llvm.uitofp"
    KINDS: ClassVar = ("an integer", "a float")


@irdl_op_definition
class PoisonOp(IRDLOperation):
    name = "llvm.mlir.poison"
    result = result_def()
    traits = traits_def(NoMemoryEffect())
    assembly_format = "attr-dict `:` type($result)"


@irdl_op_definition
class ExtractElementOp(IRDLOperation):
    name = "llvm.extractelement"
    T: ClassVar = VarConstraint("T", AnyAttr())
    vector = operand_def(VectorType.constr(T))
    position = operand_def(IntegerType)
    result = result_def(T)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$vector `[` $position `:` type($position) `]` attr-dict `:` type($vector)"


@irdl_op_definition
class FreezeOp(IRDLOperation):
    name = "llvm.freeze"
    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    result = result_def(T)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$value attr-dict `:` type($value)"


@irdl_op_definition
class SelectOp(IRDLOperation):
    name = "llvm.select"
    T: ClassVar = VarConstraint("T", AnyAttr())
    condition = operand_def(eq(i1) | VectorType.constr(i1))
    if_true = operand_def(T)
    if_false = operand_def(T)
    result = result_def(T)
    fastmathFlags = prop_def(llvm.FastMathAttr, default_value=llvm.FastMathAttr(None))
    traits = traits_def(NoMemoryEffect())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = (
        "$condition `,` $if_true `,` $if_false attr-dict `:` type($condition) `,` type($result)"
    )


@irdl_op_definition
class FCmpOp(IRDLOperation):
    name = "llvm.fcmp"
    T: ClassVar = VarConstraint("T", AnyAttr())
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(eq(i1) | VectorType.constr(i1))
    predicate = prop_def(IntegerAttr[I64])
    fastmathFlags = prop_def(llvm.FastMathAttr, default_value=llvm.FastMathAttr(None))
    traits = traits_def(NoMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parsed = llvm.FCmpOp.parse(parser)
        return _remade(cls, parsed, shaped_like(parsed.lhs.type, i1))

    def print(self, printer: Printer) -> None:
        llvm.FCmpOp.print(cast(llvm.FCmpOp, self), printer)


@irdl_op_definition
class GEPOp(IRDLOperation):
    """With a vector of indices, it gives a vector of pointers."""

    name = "llvm.getelementptr"
    ptr = operand_def(llvm.LLVMPointerType)
    ssa_indices = var_operand_def()
    result = result_def()
    elem_type = prop_def()
    noWrapFlags = prop_def(IntegerAttr[I32], default_value=IntegerAttr(0, i32))
    rawConstantIndices = prop_def(DenseArrayBase.constr(i32))
    inbounds = opt_prop_def(UnitAttr)
    traits = traits_def(NoMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parsed = llvm.GEPOp.parse(parser)
        return _remade(cls, parsed, parsed.result.type)

    def print(self, printer: Printer) -> None:
        llvm.GEPOp.print(cast(llvm.GEPOp, self), printer)


class _AccessEffect(MemoryAccess):
    @classmethod
    def accesses(cls, op: Operation) -> Accesses:
        is_ordered = "ordering" in op.properties or "volatile_" in op.properties
        if isinstance(op, StoreOp):
            return Accesses(writes=[op.address], is_ordered=is_ordered)
        return Accesses(reads=[op.operands[0]], is_ordered=is_ordered)


class _Access(IRDLOperation, ABC):
    traits = traits_def(_AccessEffect())
    alignment = opt_prop_def(IntegerAttr[I64])
    ordering = opt_prop_def(IntegerAttr[I64])
    volatile_ = opt_prop_def(UnitAttr)
    irdl_options = (ParsePropInAttrDict(),)


@irdl_op_definition
class LoadOp(_Access):
    name = "llvm.load"
    address = operand_def(llvm.LLVMPointerType)
    result = result_def()
    invariant = opt_prop_def(UnitAttr)
    assembly_format = (
        "(`volatile` $volatile_^)? $address (`invariant` $invariant^)? attr-dict "
        "`:` type($address) `->` type($result)"
    )


@irdl_op_definition
class StoreOp(_Access):
    name = "llvm.store"
    value = operand_def()
    address = operand_def(llvm.LLVMPointerType)
    nontemporal = opt_prop_def(UnitAttr)
    assembly_format = (
        "(`volatile` $volatile_^)? $value `,` $address attr-dict "
        "`:` type($value) `,` type($address)"
    )


@irdl_op_definition
class AtomicRMWOp(IRDLOperation):
    name = "llvm.atomicrmw"
    T: ClassVar = VarConstraint("T", AnyAttr())
    address = operand_def(llvm.LLVMPointerType)
    value = operand_def(T)
    result = result_def(T)
    traits = traits_def(SideEffect())
    bin_op = prop_def(IntegerAttr[I64])
    ordering = prop_def(IntegerAttr[I64])
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$address `,` $value attr-dict `:` type($address) `,` type($value)"

    def verify_(self) -> None:
        _check_orderings(self.ordering)


@irdl_op_definition
class CmpXchgOp(IRDLOperation):
    name = "llvm.cmpxchg"
    T: ClassVar = VarConstraint("T", AnyAttr())
    address = operand_def(llvm.LLVMPointerType)
    expected = operand_def(T)
    value = operand_def(T)
    result = result_def(llvm.LLVMStructType)
    traits = traits_def(SideEffect())
    success_ordering = prop_def(IntegerAttr[I64])
    failure_ordering = prop_def(IntegerAttr[I64])
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = (
        "$address `,` $expected `,` $value attr-dict "
        "`:` type($address) `,` type($value) `->` type($result)"
    )

    def verify_(self) -> None:
        _check_orderings(self.success_ordering, self.failure_ordering)


@irdl_op_definition
class FenceOp(IRDLOperation):
    name = "llvm.fence"
    traits = traits_def(SideEffect())
    ordering = prop_def(IntegerAttr[I64])
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "attr-dict"

    def verify_(self) -> None:
        _check_orderings(self.ordering)
        if self.ordering.value.data == ORDERINGS["monotonic"]:
            raise VerifyException("a fence cannot be monotonic")


@irdl_op_definition
class SwitchOp(IRDLOperation):
    """Laid out and written as `cf.switch` is."""

    name = "llvm.switch"
    flag = operand_def(IntegerType)
    default_operands = var_operand_def()
    case_operands = var_operand_def()
    case_values = opt_prop_def(DenseIntElementsAttr)
    case_operand_segments = prop_def(DenseArrayBase.constr(i32))
    default_block = successor_def()
    case_blocks = var_successor_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(IsTerminator(), Switch())
    assembly_format = cf.SwitchOp.assembly_format
    custom_directives = cf.SwitchOp.custom_directives


class _ConstantFolder(HasFolder):
    @classmethod
    def fold(cls, op: Operation) -> Folded:
        return [op.properties["value"]]


attach(llvm.ConstantOp, ConstantLike(), _ConstantFolder())
attach(llvm.BrOp, Jump())
attach(llvm.CondBrOp, ConditionalBranch())
attach(llvm.UnreachableOp, Unreachable())

_OURS: list[type[Operation]] = [
    AddrSpaceCastOp,
    AtomicRMWOp,
    CmpXchgOp,
    ExtractElementOp,
    FCmpOp,
    FenceOp,
    FreezeOp,
    GEPOp,
    SelectOp,
    FPToSIOp,
    FPToUIOp,
    LoadOp,
    PoisonOp,
    StoreOp,
    SwitchOp,
    UIToFPOp,
]
OPERATIONS = {op.name: op for op in (*llvm.LLVM.operations, *_OURS)}

LLVM = Dialect("llvm", list(OPERATIONS.values()), list(llvm.LLVM.attributes))

__all__ = ["LLVM"]
