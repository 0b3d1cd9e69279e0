"""Parses IR text, and stamps each op that has no location with its place in the text."""

from contextlib import suppress

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Token
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind, StringLiteral

from ..dialects.errors import CompileError, Position
from ..dialects.location import error_at, file_location
from .source import Source


class _StampingParser(Parser):
    def __init__(self, context: Context, source: Source):
        super().__init__(context, source.text, source.name)
        self._source = source

    def _consume_token(self, expected_kind: MLIRTokenKind | None = None) -> MLIRToken:
        """Takes escaped UTF-8 for a string, as xDSL prints it. Its lexer makes bytes of it."""
        consumed = super()._consume_token(expected_kind)
        token = self._parser_state.current_token
        if token.kind == MLIRTokenKind.BYTES_LIT:
            with suppress(UnicodeDecodeError):
                StringLiteral.from_span(token.span).bytes_contents.decode()
                self._parser_state.current_token = Token(MLIRTokenKind.STRING_LIT, token.span)
        return consumed

    def _get_op_by_name(self, name: str) -> type[Operation]:
        """Points at the name. xDSL points at the token after it, which may be on a later line."""
        try:
            return super()._get_op_by_name(name)
        except ParseError:
            at = self._source.text.rfind(name, 0, self.pos)
            raise self._source.error(max(at, 0), f"there is no op '{name}'") from None

    def parse_operation(self) -> Operation:
        start = self.pos
        try:
            op = super().parse_operation()
        except (ParseError, CompileError, RecursionError):
            raise
        except Exception as error:  # xDSL's attributes and constructors raise all kinds.
            raise self._source.error(start, str(error) or "this op is malformed") from None
        if isinstance(op.location, UnknownLoc):
            op.location = file_location(self._source.position(start))
        for region in op.regions:
            for block in region.blocks:
                # A terminator that the syntax leaves out belongs to the op around it.
                if block.last_op is not None and isinstance(block.last_op.location, UnknownLoc):
                    block.last_op.location = op.location
        return op

    def parse_all(self, implicit_module: bool) -> ModuleOp:
        try:
            module = self.parse_module(implicit_module)
        except RecursionError:
            raise self._source.error(self.pos, "regions are nested too deeply") from None
        except ParseError:
            for name in self.forward_ssa_references if self.pos >= len(self._source.text) else ():
                for value in self.forward_ssa_references[name].values():
                    for use in value.uses:
                        raise error_at(use.operation, f"%{name} is not defined") from None
            raise
        if isinstance(module.location, UnknownLoc):
            module.location = file_location(Position(self._source.name, 1, 1))
        return module


def parse_mlir(source: Source, context: Context, implicit_module: bool = True) -> ModuleOp:
    try:
        return _StampingParser(context, source).parse_all(implicit_module)
    except ParseError as error:
        raise source.error(min(error.span.start, len(source.text)), error.msg) from None
    except CompileError:
        raise
    except Exception as error:  # From an alias or other text outside any op.
        raise source.error(0, str(error) or "the text is malformed") from None
