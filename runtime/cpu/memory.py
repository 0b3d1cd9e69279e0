"""The host's memory for a program: its variables, copies of read-only arrays, and lazy pages."""

import ctypes
import mmap
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ...lowering.cpu.abi import SCRATCH_ALIGNMENT, function_address
from ...support.alignment import GPU_ALIGNMENT, align_up
from ...support.forks import new_lock
from ..description import Address, Variable
from ..device import Bytes
from ..errors import DeviceError, LaunchError
from . import workers

_CONSTANT_BYTES = 1 << 24
_CHECKED_GAP = 1024
"""Bytes before each constant variable of a checked program, so that an overrun meets no other."""
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


def bytes_at(address: int, size: int) -> Bytes:
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)


class Pages:
    """Zeroed memory that only costs what is written. NumPy's would come in huge pages."""

    def __init__(self, size: int):
        options: dict[str, Any] = {}
        if hasattr(mmap, "MAP_PRIVATE"):  # Windows takes no flags.
            options["flags"] = mmap.MAP_PRIVATE | _MAP_NORESERVE
        try:
            pages = mmap.mmap(-1, max(size, 8), **options)
        except (OSError, OverflowError):
            raise DeviceError(f"a checked run cannot reserve {size >> 20} MiB") from None
        if hasattr(mmap, "MADV_NOHUGEPAGE"):
            with suppress(OSError):
                pages.madvise(mmap.MADV_NOHUGEPAGE)
        self.bytes = np.frombuffer(pages, np.uint8)
        self.address: int = self.bytes.ctypes.data


class HostCopies:
    """The `read_only.Memory` of one launch. `lasting` has the copies that outlive the launch."""

    def __init__(self, lasting: dict[tuple[int, int], Bytes]):
        self._lasting = lasting
        self._own: list[Bytes] = []

    def allocate(self, size: int, original: int | None) -> int:
        try:
            memory = workers.aligned_zeros(size, GPU_ALIGNMENT)
        except MemoryError:
            raise LaunchError("there is no room to copy a read-only array") from None
        if original is not None:
            memory = self._lasting.setdefault((original, size), memory)
        self._own.append(memory)
        return memory.ctypes.data

    def copy(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    def read(self, address: int, size: int) -> Bytes:
        return bytes_at(address, size)

    def is_readable(self) -> bool:
        return True


def _zeros(size: int, alignment: int, _: Variable) -> Bytes:
    return workers.aligned_zeros(size, alignment)


class HostVariables:
    """A program's variables, which get their memory when the first is used.

    Attributes:
        constants: The address and the size of constant memory.
    """

    def __init__(
        self,
        variables: Callable[[], Mapping[str, Variable]],
        is_checked: bool,
        zeros: Callable[[int, int, Variable], Bytes] = _zeros,
    ):
        """`zeros` takes a size, an alignment, and the variable that needs them."""
        self._variables, self._zeros = variables, zeros
        self._gap = _CHECKED_GAP if is_checked else 0
        self._memory: dict[str, Bytes] = {}
        self._constants = workers.aligned_zeros(0, 1)
        self.constants = (0, 0)
        self._lock = new_lock()

    def read(self, variable: Variable) -> Bytes:
        with self._lock:
            if variable.name not in self._memory:
                self._allocate()
            return self._memory[variable.name]

    def write(self, variable: Variable, data: bytes) -> None:
        self.read(variable)[: len(data)] = np.frombuffer(data, np.uint8)

    def address(self, variable: Variable) -> int:
        return self.read(variable).ctypes.data

    def _allocate(self) -> None:
        """Gives memory to each variable that has none. Instantiating a template can add some."""
        variables = self._variables()
        new = [variable for name, variable in variables.items() if name not in self._memory]
        for variable in new:
            self._memory[variable.name] = self._place(variable)
            self.write(variable, variable.initial)
        for variable in new:
            for address in variable.addresses:
                word = self._resolve(address, variables).to_bytes(8, "little")
                self._memory[variable.name][address.offset :][:8] = np.frombuffer(word, np.uint8)

    def _resolve(self, address: Address, variables: Mapping[str, Variable]) -> int:
        target = variables.get(address.symbol)
        if target is None:
            value = function_address(address.symbol)
        elif target.is_constant and not address.generic:
            value = self.address(target) - self.constants[0]
        else:
            value = self.address(target)
        return (value + address.addend) % 2**64

    def _place(self, variable: Variable) -> Bytes:
        try:
            if not variable.is_constant:
                return self._zeros(variable.size, max(variable.alignment, GPU_ALIGNMENT), variable)
        except MemoryError:
            raise LaunchError(
                f"there is no room for the variable '{variable.source_name}'"
            ) from None
        if not len(self._constants):
            self._constants = self._zeros(_CONSTANT_BYTES, SCRATCH_ALIGNMENT, variable)
        start = align_up(self.constants[1] + self._gap, variable.alignment)
        end = start + variable.size
        if end > _CONSTANT_BYTES:
            raise LaunchError(f"constant memory has no room for '{variable.source_name}'")
        self.constants = self._constants.ctypes.data, end
        return self._constants[start:end]
