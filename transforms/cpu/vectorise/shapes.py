"""The *shape* of each value: how it differs among the lanes of a gang.

- A *uniform* value is the same in all lanes that compute it, and needs one scalar.
- An *affine* one is `first + stride * lane`, and needs the scalar `first`.
- An *extended* one is `base + scale * ext(index)`: 64-bit arithmetic on a 32-bit index that is
  affine but may wrap within the gang, or that varies. It needs the scalar `base` and the index.
- A *varying* one needs a vector.

For `in[n + threadIdx.x]`, `n` is uniform, the sum is affine, the address is extended, and the
loaded value is varying.

If a gang has several rows, the first three hold within each row, and a value that is `by_row` needs
its scalars once for each.

The analysis takes structured code whose addresses are integers. It errs towards varying.
"""

from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple

from xdsl.dialects import arith, scf, ub
from xdsl.dialects.builtin import IntegerType, i1, i32, i64
from xdsl.ir import Block, Operation, SSAValue

from ....analysis import Bounds
from ....analysis.integers.transfer import operation_bounds
from ....dialects import kernel
from ....dialects.constants import literal, to_signed
from ....dialects.kernel.ids import WARP_SIZE, IdOp
from ....dialects.kernel.layout import bit_width
from ....ir.builder import predicate
from .nesting import WhileLoop, results_with_sources
from .partition import FirstLaneOp, GangOp, LaneOp, Partition, RowOp
from .strides import Strided, is_uniform_comparison, never_wraps, stride_of_result

HUGE_STRIDE = 1 << 24
"""With strides and scales below this, the offsets of a gang's lanes fit in 32 bits."""
_HUGE_FACTOR = 1 << 16


class Shape(NamedTuple):
    """How one value differs among the lanes.

    Attributes:
        stride: The step from lane to lane, or None. Of an extended value, that of its index.
        scale: Above 0 for an extended value.
        signed: How the index is extended.
        by_row: Whether the rows of a gang may differ. It is never set for a varying value.
    """

    stride: int | None
    scale: int = 0
    signed: bool = True
    by_row: bool = False

    @property
    def within_row(self) -> "Shape":
        return self._replace(by_row=False) if self.by_row else self

    def for_each_row(self) -> "Shape":
        return self if self == VARYING else self._replace(by_row=True)

    @property
    def is_affine(self) -> bool:
        """Uniform values count too."""
        return self.stride is not None and not self.scale

    @property
    def is_extended(self) -> bool:
        return self.scale != 0

    def join(self, other: "Shape") -> "Shape":
        """The cheapest shape in which values of both shapes can be held."""
        if self == other:
            return self
        if self.by_row or other.by_row:
            return self.within_row.join(other.within_row).for_each_row()
        extended, other = (self, other) if self.is_extended else (other, self)
        if not extended.is_extended:
            return VARYING
        if other.is_extended:
            is_alike = (extended.scale, extended.signed) == (other.scale, other.signed)
            return extended._replace(stride=None) if is_alike else VARYING
        if other.stride is None or other.stride % extended.scale != 0:
            return VARYING
        # An affine value is held with an index that starts from 0, and that must not wrap.
        step = other.stride // extended.scale
        if not 0 <= step < HUGE_STRIDE:
            return VARYING
        return extended if step == extended.stride else extended._replace(stride=None)


UNIFORM = Shape(0)
VARYING = Shape(None)


class _Facts(NamedTuple):
    """`bounds` are those of the first lane of an affine integer."""

    shape: Shape
    bounds: Bounds | None = None

    def join(self, other: "_Facts", widen: bool = False) -> "_Facts":
        shape = self.shape.join(other.shape)
        if not shape.is_affine or self.bounds is None or other.bounds is None:
            return _Facts(shape)
        if widen:
            return _Facts(shape, self.bounds.widen(other.bounds))
        return _Facts(shape, self.bounds.join(other.bounds))

    def for_each_row(self) -> "_Facts":
        return _Facts(self.shape.for_each_row(), self.bounds)


_VARIES = _Facts(VARYING)


def is_poison(value: SSAValue) -> bool:
    return isinstance(value.owner, ub.PoisonOp)


class Shapes:
    """`is_pure` says which ops compute their results from their operands alone."""

    def __init__(
        self, entry: kernel.FuncOp, partition: Partition, is_pure: Callable[[Operation], bool]
    ):
        self._partition = partition
        self.is_pure = is_pure
        self._is_within_row = False
        self._facts: dict[SSAValue, _Facts] = {value: _uniform(value) for value in entry.args}
        self._visit(entry.body.block)

    def __getitem__(self, value: SSAValue) -> Shape:
        shape = self._facts[value].shape
        return shape.within_row if self._is_within_row else shape

    def within_row(self) -> "Shapes":
        """The same shapes for code that runs only one of a gang's rows."""
        view = copy(self)
        view._is_within_row = True
        return view

    def add_varying(self, values: Sequence[SSAValue]) -> None:
        self._facts.update(dict.fromkeys(values, _VARIES))

    def constant(self, value: SSAValue) -> int | None:
        shape, bounds = self._facts[value]
        return bounds.constant if bounds and shape == UNIFORM else None

    def is_multiple(self, value: SSAValue, size: int) -> bool:
        """Whether the first lane of an affine value is a multiple of this power of two."""
        bounds = self._facts[value].bounds
        return bounds is not None and 1 << bounds.trailing_zeros >= size

    def never_wraps(self, value: SSAValue, signed: bool) -> bool:
        """Whether the lanes of an affine value rise or fall in order."""
        shape, bounds = self._facts[value]
        if bounds is None:
            return False
        assert shape.stride is not None
        return never_wraps(bounds, shape.stride * (self._partition.width - 1), signed)

    # Control flow.

    def _visit(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, scf.IfOp):
                self._visit_branch(op)
            elif isinstance(op, scf.WhileOp):
                self._visit_loop(op)
            elif len(op.results) == 1 and self.is_pure(op):
                self._facts[op.results[0]] = self._of_pure_op(op)
            else:
                for result in op.results:
                    self._facts[result] = self._of_other_op(op, result)

    def _visit_branch(self, op: scf.IfOp) -> None:
        for region in op.regions:
            if region.first_block is not None:
                self._visit(region.block)
        for result, first, second in results_with_sources(op):
            if is_poison(second) or first is second:
                self._facts[result] = self._facts[first]
            elif is_poison(first):
                self._facts[result] = self._facts[second]
            elif self[op.cond] == UNIFORM:
                self._facts[result] = self._facts[first].join(self._facts[second])
            else:
                self._facts[result] = _VARIES

    def _visit_loop(self, op: scf.WhileOp) -> None:
        """Within a loop, the lanes that still run have all made the same number of iterations."""
        loop = WhileLoop(op)
        self._join_into(loop.before.args, op.arguments)
        changed = True
        while changed:
            self._visit(loop.before)
            for argument, value in loop.forwarding().items():
                self._facts[argument] = self._facts[value]
            self._visit(loop.after)
            changed = self._join_into(loop.before.args, loop.carried)
        leave_together = self[loop.condition] == UNIFORM
        for result, value in zip(op.results, loop.forwarded, strict=True):
            self._facts[result] = self._facts[value] if leave_together else _VARIES

    def _join_into(self, arguments: Sequence[SSAValue], values: Sequence[SSAValue]) -> bool:
        """Returns whether what is known of any argument has changed."""
        changed = False
        for argument, value in zip(arguments, values, strict=True):
            old = self._facts.get(argument)
            if old is None:
                self._facts[argument] = self._facts[value]
            elif not is_poison(value):
                self._facts[argument] = old.join(self._facts[value], widen=True)
            changed |= self._facts[argument] != old
        return changed

    # Single ops.

    def _of_pure_op(self, op: Operation) -> _Facts:
        operands = [self._facts[operand] for operand in op.operands]
        if not any(each.shape.by_row for each in operands):
            return self._transfer(op, operands)
        if any(isinstance(of, kernel.PointerType) for of in op.operand_types):
            return _VARIES
        within = [_Facts(shape.within_row, bounds) for shape, bounds in operands]
        return self._transfer(op, within).for_each_row()

    def _of_other_op(self, op: Operation, result: SSAValue) -> _Facts:
        if self._has_uniform_results(op):
            return _uniform(result)
        if isinstance(op, kernel.LoadOp) and self[op.address].within_row == UNIFORM:
            return _uniform(result).for_each_row()
        return _VARIES

    def _has_uniform_results(self, op: Operation) -> bool:
        match op:
            case kernel.BarrierOp() | kernel.ActiveMaskOp() | FirstLaneOp():
                return True
            case kernel.ShuffleOp():
                names_one_lane = op.kind.data == kernel.Shuffle.INDEX and self[op.lane] == UNIFORM
                is_broadcast = names_one_lane and op.width.value.data == WARP_SIZE
                return is_broadcast or self[op.value] == UNIFORM
            case kernel.VoteOp() | kernel.WarpReduceOp():
                return op.mask is None or self[op.mask] == UNIFORM
            case _:
                are_uniform = all(self[operand] == UNIFORM for operand in op.operands)
                return are_uniform and (isinstance(op, kernel.LoadOp) or self.is_pure(op))

    def _transfer(self, op: Operation, operands: list[_Facts]) -> _Facts:
        """What is known, within a row, of the one result of a pure op."""
        result, lanes = op.results[0], self._partition.width
        if isinstance(op, arith.SelectOp) and operands[0].shape == UNIFORM:
            return operands[1].join(operands[2])
        is_uniform = all(each.shape == UNIFORM for each in operands)
        affine = [Strided(shape.stride or 0, bounds) for shape, bounds in operands if bounds]
        are_affine = len(affine) == len(operands)
        if not _has_bounds(result):
            if not is_uniform and are_affine and isinstance(op, arith.CmpiOp):
                is_uniform = is_uniform_comparison(predicate(op), affine[0], affine[1], lanes)
            return _Facts(UNIFORM) if is_uniform else _VARIES
        if not operands:
            return self._without_operands(op)
        if are_affine:
            stride = 0 if is_uniform else stride_of_result(op, affine, lanes)
            if stride is not None:
                width = bit_width(result.type)
                bounds = operation_bounds(op, [each.first for each in affine])
                return _Facts(Shape(to_signed(stride, width)), bounds)
        return _uniform(result) if is_uniform else _extended(op, operands)

    def _without_operands(self, op: Operation) -> _Facts:
        result = op.results[0]
        width = bit_width(result.type)
        if (bits := literal(result)) is not None:
            return _Facts(UNIFORM, Bounds.exactly(width, bits))
        if isinstance(op, LaneOp):
            return _Facts(Shape(1), Bounds.exactly(width, 0))
        if isinstance(op, RowOp):
            return _Facts(Shape(0, by_row=True), Bounds.between(width, 0, self._partition.rows - 1))
        if isinstance(op, GangOp):
            return _Facts(UNIFORM, Bounds.between(width, 0, self._partition.most - 1))
        if isinstance(op, IdOp) and op.upper_bound is not None and op.upper_bound.value.data > 0:
            return _Facts(UNIFORM, Bounds.between(width, 0, op.upper_bound.value.data - 1))
        return _uniform(result)


def _extended(op: Operation, operands: list[_Facts]) -> _Facts:
    """What is known of a result that is not affine by its operands' strides alone."""
    shape = operands[0].shape
    source, result = op.operands[0].type, op.results[0].type
    if isinstance(op, arith.ExtSIOp | arith.ExtUIOp) and result == i64 and source != i1:
        if source == i32:
            return _Facts(Shape(shape.stride, scale=1, signed=isinstance(op, arith.ExtSIOp)))
        return _Facts(Shape(None, scale=1))
    is_truncated = isinstance(op, arith.TruncIOp) and result == i32
    if is_truncated and shape.is_extended and shape.stride is not None:
        return _Facts(Shape(to_signed(shape.stride * shape.scale, 32)), Bounds.unknown(32))

    if isinstance(op, arith.AddiOp | arith.MuliOp) and shape == UNIFORM:
        operands = operands[::-1]
    shape, other = operands[0].shape, operands[-1]
    if not shape.is_extended or other.shape != UNIFORM or other.bounds is None:
        return _VARIES
    if isinstance(op, arith.AddiOp | arith.SubiOp):
        return _Facts(shape)
    amount = other.bounds.constant
    if amount is None or not 0 < amount < _HUGE_FACTOR:
        return _VARIES
    if isinstance(op, arith.MuliOp):
        scale = shape.scale * amount
    elif isinstance(op, arith.ShLIOp):
        scale = shape.scale << amount
    else:
        return _VARIES
    return _Facts(shape._replace(scale=scale)) if scale < HUGE_STRIDE else _VARIES


def _has_bounds(value: SSAValue) -> bool:
    return type(value.type) is IntegerType and 1 < bit_width(value.type) <= 64


def _uniform(value: SSAValue) -> _Facts:
    return _Facts(UNIFORM, Bounds.unknown(bit_width(value.type)) if _has_bounds(value) else None)
