"""The index dialect, and what `arith`, `math` and `scf` have in MLIR but not in xDSL."""

import math as numbers
import re
from collections.abc import Iterator

from xdsl.dialects import arith, func, math, scf
from xdsl.dialects.builtin import StringAttr, bf16, f16, f32, f64, i32, i64
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import VerifyException

from ...dialects import kernel, ptx
from ...dialects.builder import INDEX, Builder, Term
from ...dialects.constants import attribute_bits
from ...dialects.kernel.layout import is_integer
from ...dialects.rewriting import Replacement, Rules, rewrites
from ...dialects.symbols import Symbols
from ...dialects.upstream import INDEX_ARITHMETIC, case_of

_ARITH = {op.name: op for op in arith.Arith.operations}
COMBINATIONS = {
    "add": "addi addf",
    "mul": "muli mulf",
    **{name: f"{name}i" for name in ("and", "or", "xor")},
    **{name: name for name in "minui minsi maxui maxsi minnumf maxnumf minimumf maximumf".split()},
}
"""The `arith` ops for each of the gpu dialect's reductions."""
_ROUNDINGS = ("rn", "rm", "rp", "rz")
"""PTX's names, by MLIR's numbers."""
_SMALLEST_NORMAL: dict[Attribute, float] = {
    f16: 2.0**-14,
    bf16: 2.0**-126,
    f32: 2.0**-126,
    f64: 2.0**-1022,
}
_CONVERSION = re.compile(r"%[-+ #0]*(\*|\d*)(?:\.(\*|\d*))?([hljztL]*)(.)", re.DOTALL)


def combine(name: str, left: Term, right: Term) -> Term:
    for op_name in COMBINATIONS[name].split():
        if op_name.endswith("f") == left.is_float:
            return left.builder.make(_ARITH[f"arith.{op_name}"], [left, right])
    raise VerifyException(f"'{name}' does not combine values of type {left.type}")


def _integer_types(text: str) -> Iterator[Attribute | None]:
    """For each argument of a format, the type of integer that it reads, if it reads one."""
    for width, precision, length, letter in _CONVERSION.findall(text):
        yield from [i32] * (width, precision).count("*")
        if letter != "%":
            yield None if letter not in "diuoxXc" else i64 if length.strip("h") else i32


class ArithmeticRules(Rules):
    def __init__(self, symbols: Symbols):
        self._symbols = symbols

    @rewrites(*INDEX_ARITHMETIC)
    def _index(self, b: Builder, op: Operation) -> Replacement:
        return b.make(_ARITH[INDEX_ARITHMETIC[op.name]], b.terms(op.operands))

    @rewrites("index.cmp")
    def _compare(self, b: Builder, op: Operation) -> Replacement:
        left, right = b.terms(op.operands)
        return left.compare(case_of(op, "pred", arith.CMPI_COMPARISON_OPERATIONS), right)

    @rewrites("index.casts", "index.castu", "arith.index_castui")
    def _cast(self, b: Builder, op: Operation) -> Replacement:
        return b[op.operands[0]].resize(op.results[0].type, signed=op.name == "index.casts")

    @rewrites("index.constant", "index.bool.constant")
    def _constant(self, b: Builder, op: Operation) -> Replacement:
        return b.bits(attribute_bits(op.properties["value"]) or 0, op.results[0].type)

    @rewrites("index.sizeof")
    def _size(self, b: Builder, op: Operation) -> Replacement:
        return b.constant(64, INDEX)

    @rewrites("math.isnan", "math.isinf", "math.isfinite", "math.isnormal")
    def _classify(self, b: Builder, op: Operation) -> Replacement:
        size = abs(b[op.operands[0]])
        test = {"math.isnan": "uno", "math.isinf": "oeq"}.get(op.name, "olt")
        holds = size.compare(test, numbers.inf)
        if op.name == "math.isnormal":
            holds &= size.compare("oge", _SMALLEST_NORMAL[size.type])
        return holds

    @rewrites("math.sincos")
    def _sine_and_cosine(self, b: Builder, op: Operation) -> Replacement:
        return [b.make(function, b.terms(op.operands)) for function in (math.SinOp, math.CosOp)]

    @rewrites("math.clampf")
    def _clamp(self, b: Builder, op: Operation) -> Replacement:
        value, low, high = b.terms(op.operands)
        return combine("maximumf", combine("minimumf", value, high), low)

    @rewrites("arith.remf")
    def _remainder(self, b: Builder, op: Operation) -> Replacement:
        name, of = "$remf", op.results[0].type
        if name not in self._symbols:
            _define_remainder(self._symbols.define(name, [f64, f64], [f64], op.location))
        wide = [x if of == f64 else b.make(arith.ExtFOp, [x], f64) for x in b.terms(op.operands)]
        (result,) = b.call(name, wide, f64)
        return result if of == f64 else b.make(arith.TruncFOp, [result], of)

    @rewrites(arith.TruncFOp)
    def _rounded(self, b: Builder, op: arith.TruncFOp) -> Replacement:
        mode = op.attributes.pop("roundingmode", None)
        if mode is None or not (number := attribute_bits(mode)):
            return None
        if number >= len(_ROUNDINGS):
            raise VerifyException("rounding ties away from zero is not supported")
        opcode = f"cvt.{_ROUNDINGS[number]}.{op.result.type}.{op.input.type}"
        return b.add(ptx.instruction(opcode, [op.input]))

    @rewrites(scf.ForOp)
    def _unsigned_loop(self, b: Builder, op: scf.ForOp) -> Replacement:
        """Flipping the sign bit turns the unsigned order into the signed one."""
        if op.attributes.pop("unsignedCmp", None) is not None:
            sign = 1 << b[op.lb].width - 1
            op.operands = [(b[op.lb] ^ sign).value, (b[op.ub] ^ sign).value, *op.operands[2:]]
            counter = op.body.block.args[0]
            own = (Builder.at_start(op.body.block, op.location)[counter] ^ sign).value
            counter.replace_uses_with_if(own, lambda use: use.operation is not own.owner)
        return None

    @rewrites("gpu.printf")
    def _printf(self, b: Builder, op: Operation) -> Replacement:
        """An integer takes the width that the format reads, so that `%d` can print an index."""
        text = op.properties["format"]
        assert isinstance(text, StringAttr)
        values = b.terms(op.operands)
        for index, (value, of) in enumerate(zip(values, _integer_types(text.data), strict=False)):
            if of is not None and is_integer(value.type):
                values[index] = value.resize(of, signed=value.width > 1)
        b.insert(kernel.PrintfOp(text.data, *(value.value for value in values)))
        return ()


def _define_remainder(b: Builder) -> None:
    """C's `fmod`, by long division in base 2, of which each step is exact."""
    dividend, divisor = b.terms(b.block.args)
    unit = abs(divisor)
    rest, step = b.variable(abs(dividend)), b.variable(unit)
    with b.when(rest.get().compare("ueq", numbers.inf) | unit.compare("ueq", 0)):
        b.insert(func.ReturnOp(b.constant(numbers.nan, f64).value))
    with b.loop() as done:
        b.jump_if((step.get() * 2).compare("ogt", rest.get()), done)
        step.set(step.get() * 2)
    with b.loop() as done:
        b.jump_if(rest.get().compare("olt", unit), done)
        fits = rest.get().compare("oge", step.get())
        rest.set(fits.select(rest.get() - step.get(), rest.get()))
        step.set(step.get() * 0.5)
    b.insert(func.ReturnOp(rest.get().copysign(dividend).value))
