"""A kernel's parameters as a caller sees them, and numbers as their bits. It loads no xDSL."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from .errors import suggestion
from .launch_maps import Expression
from .pointees import Pointee

Kind = Literal["integer", "float", "bfloat", "bits", "pointer", "memref", "struct"]

_REFUSED_SCALARS = {"integer": "fc", "pointer": "fc", "float": "iu", "bfloat": "f"}
"""NumPy's letters for the scalars that each kind does not take, even if their size fits."""


@dataclass(frozen=True)
class Parameter:
    """What one argument of a launch must be.

    Attributes:
        position: Its place in a launch's arguments.
        index: Its place among the function's own parameters, where a lowered memref has several.
        kind: `bits` is PTX's `.b32` and the like, which take an integer or a float.
        size: In bytes. For a memref it is the size of an element.
        shape: A memref's sizes, with None for each dynamic one.
        element: The kind of a memref's elements.
        bound: The bits that it was specialised to.
        pointee: What it points to, where C++ source or a mangled name says so.
        filled_with: What the runtime passes in it, if no caller gives it. Such parameters are last.
    """

    position: int
    index: int
    name: str
    type: str
    kind: Kind
    size: int
    alignment: int = 8
    shape: tuple[int | None, ...] = ()
    element: Kind | None = None
    bound: int | None = None
    pointee: Pointee | None = None
    filled_with: Expression | None = None

    def __str__(self) -> str:
        return f"parameter {self.position} ({self.name}: {self.type})"

    @property
    def takes_address(self) -> bool:
        """Whether an array may stand here. PTX declares its pointers as plain integers."""
        return self.kind in ("pointer", "memref") or (
            self.kind in ("integer", "bits") and self.size == 8
        )

    def bits_of(self, number: object) -> int:
        """The bits of a Python or NumPy number in this parameter. Raises `ValueError`."""
        if self.kind == "memref":
            raise ValueError(f"{self} takes an array")
        if isinstance(number, np.generic):
            return self._typed_bits(cast(np.generic, number))
        if not isinstance(number, int | float):
            raise ValueError(f"{self} cannot take a {type(number).__name__}")
        if self.kind == "struct" and self.size not in (1, 2, 4, 8):
            raise ValueError(f"{self} takes a structured NumPy scalar of {self.size} bytes")
        if self.kind in ("float", "bfloat") or isinstance(number, float):
            if self.kind in ("integer", "pointer") or self.size == 1:
                raise ValueError(f"{self} takes an integer, not {number!r}")
            return self._float_bits(number)
        width = 1 if self.type == "i1" else 8 * self.size
        if not -(1 << (width - 1)) <= number < 1 << width:
            raise ValueError(f"{number} does not fit in {self}")
        return number % (1 << width)

    def _float_bits(self, number: float) -> int:
        name = "bf16" if self.kind == "bfloat" else f"f{8 * self.size}"
        try:
            bits = round_to_bits(float(number), name)
            infinity = round_to_bits(math.copysign(math.inf, number), name)
            if bits != infinity or not math.isfinite(number):
                return bits
        except OverflowError:  # An integer that is too large for any float.
            pass
        raise ValueError(f"{number} does not fit in {self}")

    def _typed_bits(self, number: np.generic) -> int:
        letter = number.dtype.kind
        if letter == "b" and self.kind in ("integer", "bits"):
            return int(number.item())
        if number.nbytes != self.size or letter not in "iufcVb":
            raise ValueError(
                f"{self} has {self.size} bytes, "
                f"but the {number.dtype.name} given has {number.nbytes}"
            )
        if letter in _REFUSED_SCALARS.get(self.kind, ""):
            raise ValueError(f"{self} cannot take a {number.dtype.name}")
        # Its own buffer is read sooner than a copy, but not every struct has one.
        return int.from_bytes(number.tobytes() if letter == "V" else number.data, "little")

    def show(self, bits: int, like: object) -> str:
        """These bits as a number. Untyped bits show as a float if `like` is one."""
        raw = bits.to_bytes(self.size, "little")
        if self.kind == "bfloat":
            return str(np.frombuffer(b"\0\0" + raw, "<f4")[0])
        is_float = self.kind == "float" or isinstance(like, float | np.floating)
        return str(np.frombuffer(raw, f"<{'f' if is_float else 'i'}{self.size}")[0])

    def bound_bits(self, number: object) -> int:
        """As `bits_of`, for a number that is to be built into the code."""
        if self.kind in ("pointer", "memref", "struct"):
            raise ValueError(f"{self} is not a number, so it cannot be bound")
        return self.bits_of(number)


def round_to_bits(number: float, name: str) -> int:
    """The bits of the `f16`, `bf16`, `f32` or `f64` that is nearest to `number`."""
    with np.errstate(over="ignore"):
        if name != "bf16":
            return int.from_bytes(np.array(number, f"<f{int(name[1:]) // 8}").tobytes(), "little")
        if abs(number) < 2.0**128:  # Round once, to 8 bits or to the smallest subnormal step.
            step = 2.0 ** max(math.frexp(number)[1] - 8, -133)
            number = math.copysign(round(number / step) * step, number)
        return int(np.float32(number).view(np.uint32)) >> 16


def parse_number(text: str) -> int | float:
    """An integer in any base that Python knows, a float, `true` or `false`."""
    if text.lower() in ("true", "false"):
        return int(text.lower() == "true")
    try:
        return int(text, 10 if text.lstrip("+-").isdecimal() else 0)
    except ValueError:
        try:
            return float(text)
        except ValueError:
            raise ValueError(f"'{text}' is not a number") from None


def given_by_caller(parameters: Sequence[Parameter]) -> tuple[Parameter, ...]:
    return tuple(parameter for parameter in parameters if parameter.filled_with is None)


def find_parameter(kernel: str, parameters: Sequence[Parameter], key: int | str) -> Parameter:
    """One that the caller gives, by position, name, or name in PTX. Raises `ValueError`."""
    parameters = given_by_caller(parameters)
    for parameter in parameters:
        if key in (parameter.position, parameter.name, f"{kernel}_param_{parameter.position}"):
            return parameter
    hint = suggestion(key, (each.name for each in parameters)) if isinstance(key, str) else ""
    raise ValueError(
        f"there is no parameter {key!r} among the {len(parameters)} of this kernel{hint}"
    )
