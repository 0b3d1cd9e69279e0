"""Source locations on operations.

An op from hand-written IR or plain PTX has a file, line and column. An op from PTX with `.loc`
directives has the fusion of two: first the line of the CUDA source, then the line of the PTX.
"""

from typing import cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Operation

from .errors import CompileError, Position


def file_location(position: Position) -> FileLineColLoc:
    file, line, column = position
    return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))


def fused(source: FileLineColLoc, ptx: FileLineColLoc) -> LocationAttr:
    return FusedLoc(ArrayAttr((source, ptx)), NoneAttr())


def positions(location: Attribute) -> list[Position]:
    """The places that a location names, the one nearest to what the user wrote first."""
    match location:
        case FileLineColLoc():
            return [Position(location.filename.data, location.line.data, location.column.data)]
        case FusedLoc():
            parts = cast(ArrayAttr[Attribute], location.locations)
            return [position for part in parts for position in positions(part)]
        case CallSiteLoc():
            return positions(location.callee)
        case NameLoc():
            return positions(location.location)
        case _:
            return []


def position_of(op: Operation) -> Position | None:
    """Where `op` comes from, or else the nearest op around it."""
    around: Operation | None = op
    while around is not None:
        if found := positions(around.location):
            return found[0]
        around = around.parent_op()
    return None


def error_at(op: Operation, message: str) -> CompileError:
    return CompileError(message, position_of(op))
