"""Imports the compiler sooner, on the way to a launch.

Most ops are never read from text or printed there, so their assembly formats are parsed on demand.
And an import leaves no garbage to look for.
"""

import gc
import sys
from collections.abc import Generator
from contextlib import contextmanager
from functools import cached_property

from xdsl.irdl import IRDLOperation, OpDef
from xdsl.irdl.declarative_assembly_format import FormatProgram
from xdsl.parser import Parser
from xdsl.printer import Printer

_parse_format = FormatProgram.from_str


class _LazyFormat:
    def __init__(self, text: str, definition: OpDef):
        self._text, self._definition = text, definition

    @cached_property
    def _program(self) -> FormatProgram:
        return _parse_format(self._text, self._definition)

    def parse(self, parser: Parser, op_class: type[IRDLOperation]) -> IRDLOperation:
        return self._program.parse(parser, op_class)

    def print(self, printer: Printer, op: IRDLOperation) -> None:
        self._program.print(printer, op)


@contextmanager
def quick_import() -> Generator[None]:
    """For importing our own modules. A user's op should still be refused where it is defined."""
    setattr(FormatProgram, "from_str", _LazyFormat)  # noqa: B010
    modules = len(sys.modules)
    try:
        yield
    finally:
        if len(sys.modules) > modules and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # All objects now count as old, and none has been visited.
        setattr(FormatProgram, "from_str", staticmethod(_parse_format))  # noqa: B010
