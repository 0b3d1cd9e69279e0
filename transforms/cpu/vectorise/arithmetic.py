"""Pure ops for a gang: on scalars where the result's shape allows, and else on vectors."""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects import arith, func, math
from xdsl.dialects.builtin import f32, i1, i16, i32
from xdsl.ir import Attribute, Operation, SSAValue

from ....dialects import kernel, markers
from ....dialects.constants import literal
from ....dialects.kernel.layout import vector_of
from ....dialects.traits import is_pure
from ....ir.builder import Builder, Term
from ....ir.symbols import Symbols, referenced_symbol
from ....ir.vectors import lane_by_lane, series, shuffle
from ..expand.matrices import fixed_sources, one_nan
from . import avx512
from .gang import Gang
from .integers import INTEGER_DIVISIONS, divide, upper_product
from .products import ProductOp, emit_product
from .range_tests import emit_range_test, is_range_test
from .routines import Routines
from .shapes import VARYING

_VECTOR_MATH = frozenset(
    (
        math.AbsFOp,
        math.AbsIOp,
        math.CeilOp,
        math.CopySignOp,
        math.CountLeadingZerosOp,
        math.CountTrailingZerosOp,
        math.CtPopOp,
        math.FloorOp,
        math.FmaOp,
        math.RoundEvenOp,
        math.RoundOp,
        math.RsqrtOp,
        math.SqrtOp,
        math.TruncOp,
    )
)
"""The `math` ops that LLVM computes on vectors without calling a library."""
WIDEN_HALVES = "xptx.widen_halves"
"""With a number of lanes after it, the host's function from a vector of `f16` to one of `f32`."""
_FROM_HALVES = ("arith.extf.f16.f32", "ptx.cvt.f32.f16")
_LOGIC = arith.AndIOp | arith.OrIOp | arith.XOrIOp


def is_computation(op: Operation, symbols: Symbols) -> bool:
    """Whether `op` is pure, or calls the expansion of a pure instruction."""
    if not isinstance(op, func.CallOp):
        return is_pure(op)
    callee = symbols[op.callee.root_reference.data]
    takes_pointer = any(isinstance(of, kernel.PointerType) for of in op.operand_types)
    uses_memory = takes_pointer or markers.UNCHECKED in callee.attributes
    return markers.EXPANSION in callee.attributes and not uses_memory


def rebuild(
    b: Builder, op: Operation, operands: Sequence[Term], types: Sequence[Attribute] | None = None
) -> list[Term]:
    """`op` on other operands. It promises nothing about overflow, which idle lanes may meet."""
    properties = {name: value for name, value in op.properties.items() if name != "overflowFlags"}
    types = op.result_types if types is None else types
    if len(types) == 1:
        return [b.make(type(op), operands, types[0], properties)]
    values = [operand.value for operand in operands]
    made = b.insert(op.create(operands=values, result_types=types, properties=properties))
    return b.terms(made.results)


def emit_pure_op(gang: Gang, op: Operation) -> None:
    shape = gang.shapes[op.results[0]]
    if shape == VARYING:
        gang.define_each(op.results, _varying(gang, op))
    elif shape.is_extended:
        gang.define(op.results[0], *_extended(gang, op))
    else:
        scalars = [gang.scalar(value) for value in op.operands]
        gang.define_each(op.results, rebuild(gang.b, op, scalars))


def _extended(gang: Gang, op: Operation) -> Sequence[Term]:
    """The base and the index of a result whose shape is extended."""
    result = op.results[0]
    if isinstance(op, arith.SelectOp):
        condition = gang.scalar(op.cond)
        pairs = zip(gang.parts_as(op.lhs, result), gang.parts_as(op.rhs, result), strict=True)
        return [condition.select(first, second) for first, second in pairs]
    if isinstance(op, arith.ExtSIOp | arith.ExtUIOp):
        is_affine = gang.shapes[result].stride is not None
        index = gang.scalar(op.input) if is_affine else gang.vector(op.input)
        return gang.b.constant(0, result.type), index.resize(i32, isinstance(op, arith.ExtSIOp))
    # One operand is extended, and the other uniform. The op changes only the base.
    operands = [gang.parts(value) for value in op.operands]
    (base,) = rebuild(gang.b, op, [parts[0] for parts in operands])
    return base, next(parts[1] for parts in operands if len(parts) == 2)


def _varying(gang: Gang, op: Operation) -> Sequence[Term]:
    """A condition is computed as bits, unless only selects use it, which want a mask."""
    result = op.results[0]
    if isinstance(op, _LOGIC) and result.type == i1:
        has_packed_operand = any(
            gang.parts(value)[0].type == gang.bits_type for value in op.operands
        )
        if has_packed_operand or not _only_selects_use(result):
            return rebuild(
                gang.b, op, [gang.bits(value) for value in op.operands], [gang.bits_type]
            )
    if is_tested_by_range(gang, op):
        return [emit_range_test(gang, op)]
    if isinstance(op, arith.SelectOp):
        return [gang.scalar_or_vector(op.cond).select(gang.vector(op.lhs), gang.vector(op.rhs))]
    vectors = [gang.vector(value) for value in op.operands]
    return widen(gang.routines, op, vectors, gang.active.bits)


def is_tested_by_range(gang: Gang, op: Operation) -> bool:
    result = op.results[0]
    is_varying = gang.shapes[result] == VARYING
    return is_varying and is_range_test(gang, op) and not _only_selects_use(result)


def _only_selects_use(condition: SSAValue) -> bool:
    return all(isinstance(use.operation, arith.SelectOp) for use in condition.uses)


def widen(routines: Routines, op: Operation, vectors: Sequence[Term], bits: Term) -> Sequence[Term]:
    """A pure op on vectors. What has no vector form runs for each of the lanes in `bits`."""
    b = bits.builder
    types = [vector_of(of, routines.lanes) for of in op.result_types]
    if isinstance(op, arith.ConstantOp):
        return [b.bits(literal(op.result) or 0, types[0])]
    if isinstance(op, kernel.LaneIdOp):
        return [series(b.constant(0), 1, routines.lanes)]
    if sources := fixed_sources(op):
        return [shuffle(vectors[0], sources)]
    if isinstance(op, ProductOp):
        return emit_product(routines, op, vectors, partial(_from_halves, routines))
    if isinstance(op, INTEGER_DIVISIONS) and _divides_by_floats(routines, op.rhs, vectors[0].width):
        return [divide(op, *vectors)]
    if isinstance(op, arith.AddUIExtendedOp):
        total = vectors[0] + vectors[1]
        return [total, total.ult(vectors[0])]
    if isinstance(op, arith.MulSIExtendedOp | arith.MulUIExtendedOp):
        left, right = vectors
        return [left * right, upper_product(left, right, isinstance(op, arith.MulSIExtendedOp))]
    if op.dialect_name() == "arith" or type(op) in _VECTOR_MATH:
        return rebuild(b, op, vectors, types)
    callee = routines.symbols.get(referenced_symbol(op))
    if isinstance(callee, func.FuncOp) and len(callee.body.blocks) == 1:
        if callee.sym_name.data in _FROM_HALVES and routines.register_bits > 128:
            return [one_nan(_from_halves(routines, vectors[0]))]
        faster = avx512.FASTER.get(callee.sym_name.data)
        if faster and routines.has_avx512 and routines.lanes >= avx512.LANES:
            name = callee.sym_name.data
            return routines.call(name, vectors, types, lambda *given: [faster(routines, *given)])
        inlining = routines.for_matrices if markers.COLLECTIVE in op.attributes else "inline"
        build = partial(_widen_body, routines, callee)
        return routines.call(callee.sym_name.data, [bits, *vectors], types, build, inlining)
    return lane_by_lane(bits, vectors, types, partial(rebuild, b, op))


def _divides_by_floats(routines: Routines, divisor: SSAValue, width: int) -> bool:
    """Only AVX-512 converts integers of 64 bits. LLVM has better ways for most constants."""
    if (constant := literal(divisor)) is None:
        return width <= 32 or (width == 64 and routines.has_avx512)
    return width == 64 and routines.has_avx512 and constant.bit_count() > 1


def _from_halves(routines: Routines, halves: Term) -> Term:
    """Processors with wide vectors have an instruction for it, which keeps the bits of a NaN."""
    b, lanes = halves.builder, routines.lanes
    bits, of = halves.bitcast(vector_of(i16, lanes)), vector_of(f32, lanes)
    name = routines.symbols.declare(f"{WIDEN_HALVES}{lanes}", [bits.type], [of], b.location)
    return b.call(name, [bits], of)[0]


def _widen_body(
    routines: Routines, function: func.FuncOp, bits: Term, *arguments: Term
) -> list[Term]:
    *ops, end = function.body.block.ops
    vectors = dict[SSAValue, Term](zip(function.args, arguments, strict=True))
    for op in ops:
        results = widen(routines, op, [vectors[value] for value in op.operands], bits)
        vectors.update(zip(op.results, results, strict=True))
    return [vectors[value] for value in end.operands]
