"""xDSL's llvm dialect, with the ops that it lacks under MLIR's names.

Its load and store are replaced, because their syntax loses `volatile` and the memory order.
"""

from abc import ABC
from typing import ClassVar

from xdsl.dialects import cf, llvm
from xdsl.dialects.builtin import (
    I64,
    DenseArrayBase,
    DenseIntElementsAttr,
    IntegerAttr,
    IntegerType,
    UnitAttr,
    VectorType,
    i32,
)
from xdsl.ir import Dialect, Operation
from xdsl.irdl import (
    AnyAttr,
    AttrSizedOperandSegments,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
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
from xdsl.traits import IsTerminator, NoMemoryEffect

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

NO_UNROLL = "llvm.no_unroll"
"""On a branch that closes a loop: the loop is not to be unrolled."""


@irdl_op_definition
class AddrSpaceCastOp(llvm.GenericCastOp):
    name = "llvm.addrspacecast"


@irdl_op_definition
class FPToSIOp(llvm.GenericCastOp):
    name = "llvm.fptosi"


@irdl_op_definition
class FPToUIOp(llvm.GenericCastOp):
    name = "llvm.fptoui"


@irdl_op_definition
class UIToFPOp(llvm.GenericCastOp):
    name = "llvm.uitofp"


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


class _Access(IRDLOperation, ABC):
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
    bin_op = prop_def(IntegerAttr[I64])
    ordering = prop_def(IntegerAttr[I64])
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$address `,` $value attr-dict `:` type($address) `,` type($value)"


@irdl_op_definition
class CmpXchgOp(IRDLOperation):
    name = "llvm.cmpxchg"
    T: ClassVar = VarConstraint("T", AnyAttr())
    address = operand_def(llvm.LLVMPointerType)
    expected = operand_def(T)
    value = operand_def(T)
    result = result_def(llvm.LLVMStructType)
    success_ordering = prop_def(IntegerAttr[I64])
    failure_ordering = prop_def(IntegerAttr[I64])
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = (
        "$address `,` $expected `,` $value attr-dict "
        "`:` type($address) `,` type($value) `->` type($result)"
    )


@irdl_op_definition
class FenceOp(IRDLOperation):
    name = "llvm.fence"
    ordering = prop_def(IntegerAttr[I64])
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "attr-dict"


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
    traits = traits_def(IsTerminator())
    assembly_format = cf.SwitchOp.assembly_format
    custom_directives = cf.SwitchOp.custom_directives


_OURS: list[type[Operation]] = [
    AddrSpaceCastOp,
    AtomicRMWOp,
    CmpXchgOp,
    ExtractElementOp,
    FenceOp,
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
