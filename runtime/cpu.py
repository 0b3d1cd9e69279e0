"""Runs kernels on the CPU, as native code with blocks spread over all cores."""

import ctypes
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from ..dialects.errors import Position
from ..lowering import host
from ..lowering.abi import (
    MAX_SHARED_BYTES,
    SCRATCH_ALIGNMENT,
    Control,
    Layout,
    Slot,
    argument_offsets,
    function_address,
)
from . import workers
from .arguments import Launch, encode
from .arrays import Array
from .description import Variable
from .device import Bytes
from .errors import KernelFault, LaunchError
from .printing import vprintf
from .variants import Variant

if TYPE_CHECKING:
    from .compiler import Compilation

_Words = np.ndarray[Any, np.dtype[np.int64]]
_CONSTANT_BYTES = 1 << 24
_GUARD = SCRATCH_ALIGNMENT
"""Bytes around shared memory, where a small overrun harms nothing."""
_LONGEST_WAIT = 0.25
"""Some systems only deliver Ctrl-C between waits."""

_RunGrid = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)


@cache
def _callbacks() -> Mapping[str, Any]:
    word = ctypes.c_uint64
    return {
        "vprintf": ctypes.CFUNCTYPE(ctypes.c_int32, word, word)(vprintf),
        "xptx.clock": ctypes.CFUNCTYPE(word)(time.monotonic_ns),
    }


@dataclass(frozen=True)
class _Code:
    run_grid: Callable[[int], int]
    layout: Layout
    offsets: Sequence[int]
    variables: _Words
    library: object
    """Keeps the code loaded."""


class CpuDevice:
    most_shared_bytes = MAX_SHARED_BYTES

    def __init__(self, compilation: "Compilation"):
        self._compilation = compilation
        self._code: dict[Variant, _Code] = {}
        self._memory: dict[str, Bytes] = {}
        self._constants = workers.aligned_zeros(0, 1)
        self._constants_used = 0
        self._lock = threading.RLock()

    # Variables.

    def read(self, variable: Variable) -> Bytes:
        with self._lock:
            if variable.name not in self._memory:
                self._allocate()
            return self._memory[variable.name]

    def write(self, variable: Variable, data: bytes) -> None:
        self.read(variable)[: len(data)] = np.frombuffer(data, np.uint8)

    def _address(self, variable: Variable) -> int:
        return self.read(variable).ctypes.data

    def _allocate(self) -> None:
        """Gives memory to each variable that has none. Instantiating a template can add some."""
        variables = self._compilation.description.variables
        new = [variable for name, variable in variables.items() if name not in self._memory]
        for variable in new:
            self._memory[variable.name] = self._place(variable)
            self.write(variable, variable.initial)
        for variable in new:
            for address in variable.addresses:
                target = variables.get(address.symbol)
                if target is None:
                    value = function_address(address.symbol)
                else:
                    is_offset = target.is_constant and not address.generic
                    value = self._address(target) - is_offset * self._constants.ctypes.data
                word = ((value + address.addend) % 2**64).to_bytes(8, "little")
                self._memory[variable.name][address.offset :][:8] = np.frombuffer(word, np.uint8)

    def _place(self, variable: Variable) -> Bytes:
        try:
            if not variable.is_constant:
                return workers.aligned_zeros(variable.size, max(variable.alignment, 256))
        except MemoryError:
            raise LaunchError(f"there is no room for the variable '{variable.name}'") from None
        if not len(self._constants):
            self._constants = workers.aligned_zeros(_CONSTANT_BYTES, SCRATCH_ALIGNMENT)
        start = self._constants_used + -self._constants_used % variable.alignment
        self._constants_used = start + variable.size
        if self._constants_used > _CONSTANT_BYTES:
            raise LaunchError(f"constant memory has no room for '{variable.name}'")
        return self._constants[start : self._constants_used]

    # Launches.

    def _build(self, variant: Variant, launch: Launch) -> _Code:
        with self._lock:
            if variant not in self._code:
                code, layout = self._compilation.for_cpu(variant)
                imports = {
                    name: ctypes.cast(f, ctypes.c_void_p).value or 0
                    for name, f in _callbacks().items()
                }
                entry = f"{variant.kernel}.run_grid"
                library = host.link(code, [entry], imports)
                variables = self._compilation.description.variables
                table = np.array(
                    [self._address(variables[name]) for name in layout.variables], np.int64
                )
                offsets = argument_offsets(launch.signature.parameters)
                self._code[variant] = _Code(
                    _RunGrid(library[entry]), layout, offsets, table, library
                )
            return self._code[variant]

    def launch(self, variant: Variant, launch: Launch) -> None:
        for parameter, argument in zip(launch.signature.parameters, launch.arguments, strict=True):
            if isinstance(argument, Array) and argument.on_device:
                raise LaunchError(
                    f"{launch.signature.name}: the array for {parameter} is on a GPU; "
                    "load with device='cuda'"
                )
        code = self._code.get(variant) or self._build(variant, launch)
        layout, blocks = code.layout, prod(launch.grid)
        arguments = _pack(launch, code.offsets)
        control = np.zeros(Control.COUNT, np.int64)
        team = workers.take(min(workers.core_count(), blocks))
        # A block may wait for its neighbour, which must then not be queued behind it.
        claim = 1 if layout.may_spin else max(1, min(blocks // (16 * len(team)), 64))
        shared_size = _GUARD + layout.shared_bytes + launch.shared_bytes
        local_start = shared_size + -shared_size % SCRATCH_ALIGNMENT + _GUARD
        local_size = layout.local_bytes[0] + layout.local_bytes[1] * prod(launch.block)
        contexts = np.zeros((len(team), Slot.COUNT), np.int64)
        contexts[:, : Slot.LOCAL_BASE] = (
            control.ctypes.data,
            arguments.ctypes.data,
            code.variables.ctypes.data,
            self._constants.ctypes.data,
            self._constants_used,
            *launch.grid,
            *launch.block,
            launch.shared_bytes,
            claim,
            local_size,
        )
        try:
            for worker, context in zip(team, contexts, strict=True):
                memory = worker.memory(local_start + local_size)
                context[Slot.LOCAL_BASE], context[Slot.SHARED_BASE] = (
                    memory + local_start,
                    memory + _GUARD,
                )
                worker.start(partial(_run, code, context, (control, arguments, launch)))
            in_time = _wait(team, launch.timeout)
        finally:
            control[Control.STOP] = 1
            _wait(team, None)
            workers.give_back(team)
        if control[Control.FAULT]:
            raise _fault(control, layout, launch)
        if not in_time:
            message = f"{launch.signature.name} was stopped after {launch.timeout:g} seconds"
            raise KernelFault("timeout", message, launch.signature.position)

    def close(self) -> None:
        self._code.clear()


def _run(code: _Code, context: _Words, kept_alive: object) -> None:
    """`kept_alive` holds the launch's memory, in case a second Ctrl-C ends the caller's wait."""
    code.run_grid(context.ctypes.data)


def _wait(team: Sequence[workers.Worker], timeout: float | None) -> bool:
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    for worker in team:
        while not worker.wait(min(_LONGEST_WAIT, deadline - time.monotonic())):
            if time.monotonic() >= deadline:
                return False
    return True


def _pack(launch: Launch, offsets: Sequence[int]) -> Bytes:
    data = bytearray(offsets[-1])
    parameters = launch.signature.parameters
    for parameter, argument, offset in zip(parameters, launch.arguments, offsets, strict=False):
        raw = b"".join(
            encode(parameter, argument, argument.address if isinstance(argument, Array) else 0)
        )
        data[offset : offset + len(raw)] = raw
    packed = workers.aligned_zeros(len(data), max((p.alignment for p in parameters), default=8))
    packed[:] = np.frombuffer(data, np.uint8)
    return packed


def _fault(control: _Words, layout: Layout, launch: Launch) -> KernelFault:
    site = layout.faults[int(control[Control.FAULT]) - 1]
    block = tuple(control[Control.FAULT_BLOCK :][:3].tolist())
    linear, (width, height, _) = int(control[Control.FAULT_THREAD]), launch.block
    thread = (linear % width, linear // width % height, linear // (width * height))
    message, position = site.message, site.position
    text, file, line = control[Control.FAULT_DETAILS :][:3].tolist()
    if text:
        message += f": {ctypes.string_at(text).decode(errors='replace')}"
    if file and (position is None or position.line != line):
        position = Position(ctypes.string_at(file).decode(errors="replace"), line)
    return KernelFault(site.kind, message, position, block, thread)
