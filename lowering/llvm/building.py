"""Building ops of the llvm dialect."""

from collections.abc import Mapping, Sequence
from functools import cache

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    DenseArrayBase,
    IntAttr,
    IntegerAttr,
    IntegerType,
    NoneAttr,
    StringAttr,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation

from ...dialects import llvm as more
from ...dialects.kernel.layout import element_of, vector_of
from ...ir.builder import Builder, Term

POINTER = llvm.LLVMPointerType()


@cache
def number(value: int, of: IntegerType = i64) -> IntegerAttr:
    return IntegerAttr(value, of)


@cache
def position(*indices: int) -> Attribute:
    return DenseArrayBase.from_list(i64, indices)


@cache
def pointer_type(address_space: int) -> llvm.LLVMPointerType:
    return llvm.LLVMPointerType(IntAttr(address_space) if address_space else NoneAttr())


@cache
def byte_offset() -> Mapping[str, Attribute]:
    indices = DenseArrayBase.from_list(i32, [llvm.GEP_USE_SSA_VAL])
    return {"rawConstantIndices": indices, "elem_type": i8, "noWrapFlags": number(0, i32)}


def packed_type(types: Sequence[Attribute]) -> Attribute | None:
    """The one result that stands for these: none, the only one, or a struct of them."""
    return llvm.LLVMStructType.from_type_list(types) if len(types) > 1 else next(iter(types), None)


def unpack(b: Builder, op: Operation, types: Sequence[Attribute]) -> list[Term]:
    """Inserts an op whose result has the `packed_type` of `types`, and gives its parts."""
    whole = b.terms(b.insert(op).results)
    if len(types) < 2:
        return whole
    return [
        b.make(llvm.ExtractValueOp, whole, of, {"position": position(index)})
        for index, of in enumerate(types)
    ]


def pack(b: Builder, parts: Sequence[Term], of: Attribute) -> Term:
    whole = b.make(more.PoisonOp, (), of)
    for index, part in enumerate(parts):
        whole = b.make(llvm.InsertValueOp, (whole, part), of, {"position": position(index)})
    return whole


@cache
def _operand_groups(count: int) -> Attribute:
    """The operands of a call are its arguments, and no operand bundles."""
    return DenseArrayBase.from_list(i32, (count, 0))


def call(
    b: Builder,
    callee: Attribute | None,
    operands: Sequence[Term],
    results: Sequence[Attribute],
    attributes: Mapping[str, Attribute] | None = None,
) -> list[Term]:
    """Without a callee, the first operand is the function's address."""
    result = packed_type(results)
    op = llvm.CallOp.create(
        operands=[operand.value for operand in operands],
        result_types=[] if result is None else [result],
        properties={"operandSegmentSizes": _operand_groups(len(operands))},
        attributes=attributes or {},
    )
    if callee is not None:
        op.properties["callee"] = callee
    return unpack(b, op, results)


def call_intrinsic(
    b: Builder, name: str, operands: Sequence[Term], *results: Attribute
) -> llvm.CallIntrinsicOp:
    op = llvm.CallIntrinsicOp.create(
        operands=[operand.value for operand in operands],
        result_types=results,
        properties={
            "intrin": StringAttr(f"llvm.{name}"),
            "operandSegmentSizes": _operand_groups(len(operands)),
        },
    )
    return b.insert(op)


def intrinsic(b: Builder, name: str, operands: Sequence[Term], result: Attribute) -> Term:
    return b[call_intrinsic(b, name, operands, result).results[0]]


def shuffled(left: Term, right: Term, lanes: Sequence[int]) -> Term:
    of, mask = vector_of(element_of(left.type), len(lanes)), DenseArrayBase.from_list(i32, lanes)
    return left.builder.make(llvm.ShuffleVectorOp, [left, right], of, {"mask": mask})


def fenced(value: Term) -> Term:
    """The same floats, which LLVM does not combine with their uses. It costs no instruction."""
    return intrinsic(value.builder, "arithmetic.fence", [value], value.type)
