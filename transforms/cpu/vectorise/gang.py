"""The gang whose code is being built: its active lanes, and what stands for each old value.

A value is held in *parts*, as its shape says: a scalar if it is uniform or affine, a base and an
index if it is extended, and a vector if it varies. A varying `i1` is either a *mask*, which is a
vector, or *bits* packed in an integer. Only bits pass from block to block, since LLVM keeps masks
poorly in registers. A value that differs by row has the parts of one row after those of another.
"""

from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Attribute, Block, SSAValue

from ....dialects.kernel.layout import lanes_of, vector_of
from ....ir.builder import Builder, Term
from ....ir.vectors import concatenate, extract, join_bits, pack, series, shuffle, splat, unpack
from .costs import Plan
from .partition import Partition
from .routines import Routines
from .shapes import UNIFORM, VARYING, Shape, Shapes, is_poison

Parts = Sequence[Term]


class Active(NamedTuple):
    """The lanes that run the code being built, of which there is always at least one."""

    bits: Term
    is_full: bool = False


class Gang:
    """Maps the values of the scalar code to their parts in the vector code.

    Attributes:
        number: Which gang of the block this is.
        restore: Defines a value that an earlier phase computed.
        rows: Each of its rows as a gang of its own, if it has several.
    """

    number: Term
    active: Active
    restore: Callable[[SSAValue], None]

    def __init__(
        self, b: Builder, partition: Partition, shapes: Shapes, plan: Plan, routines: Routines
    ):
        self.b = b
        self.partition = partition
        self.plan = plan
        self.shapes = shapes
        self.routines = routines
        self.lanes = routines.lanes
        self.all_lanes = routines.all_lanes
        self.bits_type = routines.bits_type
        self._known: dict[Hashable, Parts] = {}
        self.rows: list[Row] = []
        if self.lanes > partition.width:
            narrow = routines.for_width(partition.width)
            self.rows = [Row(self, index, narrow) for index in range(partition.rows)]

    @contextmanager
    def scope(self) -> Generator[None]:
        """Forgets all that is defined within, for code that does not dominate what follows."""
        sizes = [(each._known, len(each._known)) for each in (self, *self.rows)]
        yield
        for known, size in sizes:
            while len(known) > size:
                known.popitem()

    def row_number(self) -> Term:
        """Which row of the block the gang's first lane is in."""
        return self.partition.first_thread(self.number).udiv(self.partition.row)

    def define(self, value: SSAValue, *parts: Term) -> None:
        self._known[value] = parts

    def define_each(self, values: Sequence[SSAValue], terms: Sequence[Term]) -> None:
        """For values that have one part each."""
        for value, term in zip(values, terms, strict=True):
            self._known[value] = (term,)

    def parts(self, value: SSAValue) -> Parts:
        if value not in self._known:
            self.restore(value)
        return self._known[value]

    def _cached(self, key: Hashable, make: Callable[[], Term]) -> Term:
        if key not in self._known:
            self._known[key] = (make(),)
        return self._known[key][0]

    # The forms of a value.

    def scalar(self, value: SSAValue) -> Term:
        """The first lane of a value that does not vary."""
        parts = self.parts(value)
        if len(parts) == 1:
            return parts[0]
        (base, index), shape = parts, self.shapes[value]
        return base + index.resize(base.type, shape.signed) * shape.scale

    def vector(self, value: SSAValue) -> Term:
        first = self.parts(value)[0]
        if lanes_of(first.type):
            return first
        return self._cached((value, "vector"), lambda: self._make_vector(value))

    def scalar_or_vector(self, value: SSAValue) -> Term:
        """A scalar if the value is uniform, or else a vector."""
        return self.scalar(value) if self.shapes[value] == UNIFORM else self.vector(value)

    def of_lane(self, value: SSAValue, lane: Term) -> Term:
        """One lane of a value. It builds no vector unless the value varies."""
        shape, (first, *index) = self.shapes[value], self.parts(value)
        if shape == UNIFORM:
            return first
        if shape.stride is None or self.rows:
            return extract(self.vector(value), lane)
        if not index:
            return first + lane.resize(first.type) * shape.stride
        return (
            first + (index[0] + lane * shape.stride).resize(first.type, shape.signed) * shape.scale
        )

    def _make_vector(self, value: SSAValue) -> Term:
        shape, parts = self.shapes[value], self.parts(value)
        if shape.by_row:
            return concatenate([row.vector(value) for row in self.rows])
        if len(parts) == 2:
            base, index = parts
            wide = self._indices(shape, index).resize(base.type, shape.signed)
            return splat(base, self.lanes) + wide * shape.scale
        if shape.stride is None:
            return unpack(parts[0], self.lanes)
        return self._indices(shape, parts[0])

    def _indices(self, shape: Shape, index: Term) -> Term:
        if shape.stride is None:
            return index
        if self.rows and shape.stride:
            return concatenate([series(index, shape.stride, self.partition.width)] * len(self.rows))
        return series(index, shape.stride, self.lanes)

    def bits(self, condition: SSAValue) -> Term:
        """A bit for each lane, active or not."""
        part = self.parts(condition)[0]
        if part.type == self.bits_type:
            return part
        return self._cached((condition, "bits"), lambda: self._make_bits(condition, part))

    def _make_bits(self, condition: SSAValue, part: Term) -> Term:
        if self.shapes[condition].by_row:
            return join_bits([row.bits(condition) for row in self.rows], self.partition.width)
        return part.select(self.all_lanes, 0, self.bits_type) if part.type == i1 else pack(part)

    def active_where(self, condition: SSAValue) -> Term:
        """The bits of the active lanes for which a condition holds."""
        bits = self.bits(condition)
        return bits if self.active.is_full else bits & self.active.bits

    # Values that pass through block arguments or memory.

    def part_types(self, value: SSAValue) -> Sequence[Attribute]:
        shape = self.shapes[value]
        if shape.by_row:
            return [of for row in self.rows for of in row.part_types(value)]
        if shape.is_extended:
            index = vector_of(i32, self.lanes) if shape.stride is None else i32
            return value.type, index
        if shape != VARYING:
            return (value.type,)
        return (self.bits_type if value.type == i1 else vector_of(value.type, self.lanes),)

    def zeros(self, value: SSAValue) -> Parts:
        return [self.b.bits(0, of) for of in self.part_types(value)]

    def parts_as(self, value: SSAValue, target: SSAValue) -> Parts:
        """The parts of `value` in the shape of `target`, which includes its own."""
        if is_poison(value):
            return self.zeros(target)
        old, new = self.shapes[value], self.shapes[target]
        if new == VARYING:
            return (self.bits(value) if value.type == i1 else self.vector(value),)
        parts = self.parts(value)
        if old == new:
            return parts
        if new.by_row:
            return [part for row in self.rows for part in row.parts_as(value, target)]
        if len(parts) == 2:
            base, index = parts
        else:  # An affine value is its first lane plus an index that starts from 0.
            base, index = parts[0], self.b.constant(0)
            old = Shape((old.stride or 0) // new.scale)
        return base, (self._indices(old, index) if new.stride is None else index)


class Row(Gang):
    """One row of a gang. It finds its parts of a value within those of the whole gang."""

    def __init__(self, whole: Gang, index: int, routines: Routines):
        super().__init__(whole.b, whole.partition, whole.shapes.within_row(), whole.plan, routines)
        self._whole, self._index = whole, index
        self.restore = self._take

    def row_number(self) -> Term:
        return self._whole.row_number() + self._index

    def own_bits(self, bits: Term) -> Term:
        return bits.field(self._index * self.lanes, self.lanes).resize(self.bits_type)

    def _take(self, value: SSAValue) -> None:
        shape, parts = self._whole.shapes[value], self._whole.parts(value)
        first = self._index * self.lanes
        if shape.by_row:
            count = len(parts) // len(self._whole.rows)
            self.define(value, *parts[self._index * count :][:count])
        elif lanes_of(parts[-1].type):
            self.define(value, *parts[:-1], shuffle(parts[-1], range(first, first + self.lanes)))
        else:
            self.define(value, *([self.own_bits(*parts)] if shape == VARYING else parts))


class Join:
    """A new block whose arguments are the parts of some values, after any `extra` ones."""

    def __init__(self, gang: Gang, values: Sequence[SSAValue], extra: Sequence[Attribute] = ()):
        self._gang = gang
        self._values = values
        self._types = [gang.part_types(value) for value in values]
        self._extra = len(extra)
        self.block: Block = gang.b.new_block(*extra, *chain.from_iterable(self._types))

    def arguments(self, given: Sequence[SSAValue]) -> list[Term]:
        """What a jump passes so that the block's values become the `given` ones."""
        pairs = zip(given, self._values, strict=True)
        return [part for value, target in pairs for part in self._gang.parts_as(value, target)]

    def zeros(self) -> list[Term]:
        return [part for value in self._values for part in self._gang.zeros(value)]

    def jump(self, given: Sequence[SSAValue], extra: Sequence[Term] = ()) -> None:
        self._gang.b.jump(self.block, *extra, *self.arguments(given))

    def enter(self) -> list[Term]:
        """Moves the builder to the block, and gives all of its arguments."""
        self._gang.b.block = self.block
        return self._gang.b.terms(self.block.args)

    def split(self, arguments: Sequence[Term]) -> list[Parts]:
        """Groups the block's arguments by the value that they are parts of."""
        rest = iter(arguments[self._extra :])
        return [[next(rest) for _ in types] for types in self._types]

    def enter_and_define(self) -> list[Term]:
        """Also defines the values as the block's arguments. Gives the extra ones."""
        arguments = self.enter()
        for value, parts in zip(self._values, self.split(arguments), strict=True):
            self._gang.define(value, *parts)
        return arguments[: self._extra]
