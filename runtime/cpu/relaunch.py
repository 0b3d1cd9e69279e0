"""Launches a kernel as it was last launched, and checks only the arguments that are new.

From cold caches, checking and planning a launch takes a third of a millisecond. Most launches
repeat the sizes and the types of the one before, and skip that. Any other is checked in full,
and so is one that turns out to be wrong, for the sake of its error.
"""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from ...support.parameters import Parameter
from ..arguments import Launch, is_suited
from ..arrays import Array
from .dispatch import Dispatch
from .native import pack
from .paths import CpuPath

_NUMBERS: tuple[type, ...] = (int, float, np.number, np.bool_)
"""These cannot change, unlike a structured scalar, which may be a view of an array."""
_VALUES = (*_NUMBERS, np.void)
_NO_NUMBER = object()
_Fields = ctypes.c_char * (np.ndarray.__basicsize__ - object.__basicsize__)
_first_byte: Any = ctypes.c_char.from_buffer
"""It refuses memory that is read-only, empty or not contiguous."""


class _Memory(Protocol):
    constants: tuple[int, int]


class _Argument(NamedTuple):
    """Where an argument is packed, and what it was: a number, or an array of a type and shape."""

    parameter: Parameter
    place: slice
    number: object
    dtype: object = None
    shape: tuple[int, ...] = ()


class _Objects(NamedTuple):
    """The very objects that a launch was given, by which a repetition is known soonest.

    An array's own object holds its address, type and flags, so those are the same if its bytes are.

    Attributes:
        identities: The arguments' addresses, and then their classes.
        arrays: The memory of the arrays' objects. It is only valid while they live.
    """

    identities: Sequence[object]
    arrays: Sequence[Any]
    contents: bytes

    @staticmethod
    def of(given: Sequence[object], known: Sequence[_Argument]) -> "_Objects":
        """They match nothing if more than those bytes matters: a memref's shape, or the contents
        of a struct or of an array that is passed by value."""
        others = [pair for pair in zip(given, known, strict=False) if pair[1].number is _NO_NUMBER]
        if any(each.dtype is None or each.parameter.kind == "memref" for _, each in others):
            return _Objects([None], (), b"")
        arrays = [array for array, _ in others]
        fields = [_Fields.from_address(id(each) + object.__basicsize__) for each in arrays]
        return _Objects([*map(id, given), *map(type, given)], fields, b"".join(fields))


class Relaunch(NamedTuple):
    """What is kept of a launch. It keeps no array alive.

    Attributes:
        sizes: The grid, the block and the shared bytes, as the caller gave them.
        constants: Where constant memory was. A new instance of a template may add to it.
    """

    sizes: Sequence[object]
    arguments: Sequence[_Argument]
    objects: _Objects
    packed: bytes
    dispatch: Dispatch
    path: CpuPath
    constants: tuple[int, int]
    memory: _Memory

    def pack(
        self, sizes: Sequence[object], arguments: Sequence[object]
    ) -> bytes | bytearray | None:
        """The arguments for `dispatch`, or None if the launch is not like the one that is kept."""
        kept = self.sizes
        are_the_same = sizes[0] is kept[0] and sizes[1] is kept[1] and sizes[2] is kept[2]
        if not (are_the_same or (all(map(_is_plain, sizes)) and sizes == kept)):
            return None
        if self.memory.constants is not self.constants:
            return None
        identities, arrays, contents = self.objects
        is_repeated = [*map(id, arguments), *map(type, arguments)] == identities
        if is_repeated and b"".join(arrays) == contents:
            return self.packed
        if len(arguments) != len(self.arguments):
            return None
        data, pairs = bytearray(self.packed), zip(arguments, self.arguments)  # noqa: B905
        try:
            for given, (parameter, place, number, dtype, shape) in pairs:
                if given is number:
                    continue
                if dtype is None:
                    if not issubclass(type(given), _VALUES) or parameter.bound is not None:
                        return None
                    data[place] = parameter.bits_of(given).to_bytes(parameter.size, "little")
                elif type(given) is np.ndarray and given.dtype is dtype and given.shape == shape:
                    data[place] = ctypes.addressof(_first_byte(given)).to_bytes(8, "little")
                else:
                    return None
        except (TypeError, ValueError):
            return None
        return data


def keep(
    dispatch: Dispatch,
    path: CpuPath,
    memory: _Memory,
    launch: Launch,
    sizes: Sequence[object],
    given: Sequence[object],
) -> Relaunch | None:
    """None if the caller's `sizes` might change in place, or an argument is of a rare kind."""
    if not all(map(_is_plain, sizes)):
        return None
    known: list[_Argument] = []
    for parameter, own, checked, at in zip(
        launch.signature.parameters, given, launch.arguments, dispatch.offsets, strict=False
    ):
        if type(checked) is not Array:
            number = own if issubclass(type(own), _NUMBERS) else _NO_NUMBER
            known.append(_Argument(parameter, slice(at, at + parameter.size), number))
        elif type(own) is np.ndarray and is_suited(parameter, checked):
            dtype = cast(np.ndarray[Any, Any], own).dtype
            known.append(_Argument(parameter, slice(at, at + 8), _NO_NUMBER, dtype, checked.shape))
        else:
            return None
    packed = bytes(pack(launch, dispatch.offsets))
    objects = _Objects.of(given, known)
    return Relaunch(sizes, known, objects, packed, dispatch, path, memory.constants, memory)


def _is_plain(size: object) -> bool:
    if type(size) is tuple:
        return all(type(each) is int for each in cast(tuple[object, ...], size))
    return type(size) is int
