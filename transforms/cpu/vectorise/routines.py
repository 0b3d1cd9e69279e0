"""Outlines the sequences of ops that vector code needs often, so that each is built only once.

Building an op in Python costs far more than LLVM's inlining of it.
"""

from collections.abc import Callable, Sequence
from typing import Literal

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute

from ....dialects import markers
from ....dialects.kernel.layout import lanes_of
from ....ir.builder import Builder, Term
from ....ir.symbols import Symbols
from ....ir.vectors import bits_for
from .target import Target

Inlining = Literal["inline", "shared", "cold"]
"""What LLVM is to do with a routine. See `markers.ROUTINE`."""


class Routines:
    """The outlined functions for gangs of one width.

    Attributes:
        all_lanes: The bits of a gang in which every lane is active.
        is_compact: Whether code is kept small, at some cost in speed.
        for_matrices: What becomes of the routines that load, store and multiply matrices.
    """

    def __init__(self, symbols: Symbols, lanes: int, target: Target, is_compact: bool):
        self.is_compact = is_compact
        self.for_matrices: Inlining = "shared" if is_compact else "inline"
        self._target = target
        self.register_bits, self.has_avx512 = target.register_bits, target.has_avx512
        self.symbols = symbols
        self.lanes = lanes
        self.all_lanes = (1 << lanes) - 1
        self.bits_type = bits_for(lanes)
        self._made: dict[str, func.FuncOp] = {}

    def for_width(self, lanes: int) -> "Routines":
        return Routines(self.symbols, lanes, self._target, self.is_compact)

    def bits(self, b: Builder, bits: int) -> Term:
        """The constant that has these bits for the lanes."""
        return b.constant(bits, self.bits_type)

    def permute(self, source: Term, places: Term) -> Term:
        """Picks the lanes that `places` names, modulo their number. Each is a register of words."""
        b, of = source.builder, places.type
        name = self.symbols.declare(f"xptx.permute{lanes_of(of)}", [of, of], [of], b.location)
        return b.call(name, [source.bitcast(of), places], of)[0].bitcast(source.type)

    def pick(self, registers: Sequence[Term], places: Term) -> Term:
        """As `permute`, from the lanes of several registers. Their number is a power of two."""
        picked, bit = [self.permute(each, places) for each in registers], lanes_of(places.type)
        while len(picked) > 1:
            is_upper, bit = (places & bit).ne(0), 2 * bit
            picked = list(map(is_upper.select, picked[1::2], picked[::2]))
        return picked[0]

    def call(
        self,
        name: str,
        arguments: Sequence[Term],
        results: Sequence[Attribute],
        build: Callable[..., Sequence[Term]],
        inlining: Inlining = "inline",
    ) -> list[Term]:
        """Calls the routine of this name. The first time, `build` makes it from its parameters."""
        b = arguments[0].builder
        if name not in self._made:
            symbol = self.symbols.unused_name(f"lanes{self.lanes}.{name}")
            inputs = [argument.type for argument in arguments]
            body = self.symbols.define(symbol, inputs, results, b.location)
            function = body.block.parent_op()
            assert isinstance(function, func.FuncOp)
            function.attributes[markers.ROUTINE] = StringAttr(inlining)
            self._made[name] = function
            emit_return(body, build(*body.terms(body.block.args)))
        return b.call(self._made[name].sym_name.data, arguments, *results)


def emit_return(b: Builder, results: Sequence[Term]) -> None:
    b.insert(func.ReturnOp(*(result.value for result in results)))
