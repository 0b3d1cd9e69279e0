"""Where a thread is within its launch."""

from abc import ABC
from enum import auto
from typing import Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, i32, i64
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import (
    IRDLOperation,
    base,
    eq,
    irdl_attr_definition,
    irdl_op_definition,
    opt_attr_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.str_enum import StrEnum

from ..traits import Varying

WARP_SIZE = 32
_INDEX = IndexType()


class Axis(StrEnum):
    X = auto()
    Y = auto()
    Z = auto()

    @property
    def position(self) -> int:
        return "xyz".index(self)


@irdl_attr_definition
class AxisAttr(EnumAttribute[Axis], SpacedOpaqueSyntaxAttribute):
    name = "kernel.axis"


class IdOp(IRDLOperation, ABC):
    """A number that is fixed for a thread: an `index`, unless `: i32` or `: i64` follows.

    It is known to be below `upper_bound`.
    """

    result = result_def(base(IndexType) | eq(i32) | eq(i64))
    upper_bound = opt_attr_def(IntegerAttr)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if issubclass(cls, AxisOp):
            properties["axis"] = AxisAttr(parser.parse_str_enum(Axis))
        attributes = parser.parse_optional_attr_dict()
        result = parser.parse_type() if parser.parse_optional_punctuation(":") else _INDEX
        return cls.create(result_types=[result], properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        if isinstance(self, AxisOp):
            printer.print_string(f" {self.axis.data}")
        printer.print_op_attributes(self.attributes)
        if self.result.type != _INDEX:
            printer.print_string(f" : {self.result.type}")


class AxisOp(IdOp, ABC):
    axis = prop_def(AxisAttr)

    def __init__(self, axis: Axis | str, result_type: Attribute = _INDEX):
        super().__init__(result_types=[result_type], properties={"axis": AxisAttr(Axis(axis))})


@irdl_op_definition
class ThreadIdOp(AxisOp):
    """The thread's position in its block."""

    name = "kernel.thread_id"
    traits = traits_def(Varying())


@irdl_op_definition
class BlockIdOp(AxisOp):
    """The block's position in the grid."""

    name = "kernel.block_id"


@irdl_op_definition
class BlockDimOp(AxisOp):
    """The number of threads in a block, along one axis."""

    name = "kernel.block_dim"


@irdl_op_definition
class GridDimOp(AxisOp):
    """The number of blocks in the grid, along one axis."""

    name = "kernel.grid_dim"


@irdl_op_definition
class GlobalIdOp(AxisOp):
    """`block_id * block_dim + thread_id`."""

    name = "kernel.global_id"
    traits = traits_def(Varying())


@irdl_op_definition
class LaneIdOp(IdOp):
    """The thread's position in its warp, from 0 to 31."""

    name = "kernel.lane_id"
    traits = traits_def(Varying())

    def __init__(self, result_type: Attribute = _INDEX):
        super().__init__(result_types=[result_type])


@irdl_op_definition
class SharedBytesOp(IdOp):
    """The size of the dynamic shared memory that the launch asked for."""

    name = "kernel.shared_bytes"

    def __init__(self, result_type: Attribute = _INDEX):
        super().__init__(result_types=[result_type])
