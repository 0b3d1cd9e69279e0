"""Runs kernels on an NVIDIA GPU. Host arrays are copied in and out; device arrays stay in place."""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..lowering.architectures import OLDEST, Architecture
from .arguments import Launch, encode
from .arrays import Array
from .description import Description, Variable
from .device import Bytes
from .driver import Driver
from .errors import DeviceError, KernelFault, LaunchError
from .variants import Variant

if TYPE_CHECKING:
    from .compilation import Compilation

_DEFAULT_SHARED_BYTES = 48 * 1024
_ALIGNMENT = 256
_POLL_SECONDS = 0.001


def architecture_of(driver: Driver) -> str:
    found = Architecture(driver.architecture)
    if found.number < Architecture(OLDEST).number:
        raise DeviceError(f"this GPU is {found.name}, but xptx needs {OLDEST} or later")
    return Architecture.nearest(found.name).name


@dataclass
class _Span:
    """Host memory that is copied as one piece, so that arrays which overlap still do."""

    start: int
    end: int
    is_shared: bool = False
    on_device: int = 0


@dataclass(frozen=True)
class _Module:
    handle: Any
    description: Description
    as_loaded: dict[str, bytes] = field(default_factory=dict[str, bytes])
    """The first value of each variable that starts out with addresses."""


class CudaDevice:
    """Each set of bound values, and each new template instance, is a module of its own. So is each
    kernel of a program that has no variables.

    One module at a time holds the variables' current values. They move with the launches, unless
    a kernel has stored an address within the module there; then the change is refused.
    """

    def __init__(self, compilation: "Compilation", driver: Driver):
        self._compilation = compilation
        self._driver = driver
        self._arch = architecture_of(driver)
        self._modules: dict[tuple[Variant | None, int], _Module] = {}
        self._active: _Module | None = None
        self._lock = threading.RLock()
        self.most_shared_bytes = driver.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")

    def _activate(self, variant: Variant | None) -> _Module:
        """The module of a variant, or that of the whole program."""
        compilation = self._compilation
        key = (variant, len(compilation.instances))
        if key not in self._modules:
            ptx = compilation.for_gpu(self._arch, variant)
            module = _Module(self._driver.load_module(ptx), compilation.description)
            for name, variable in module.description.variables.items():
                if variable.addresses:
                    module.as_loaded[name] = self._read(module, variable).tobytes()
            self._modules[key] = module
        old, new = self._active, self._modules[key]
        if old is not None and old is not new:
            self._carry(old, new)
        self._active = new
        return new

    def _carry(self, old: _Module, new: _Module) -> None:
        variables = [variable for variable in old.description.variables.values() if variable.size]
        places = [(self._address(old, variable), variable.size) for variable in variables]
        values = {variable: self._read(old, variable) for variable in variables}
        moved = {
            v: data for v, data in values.items() if data.tobytes() != old.as_loaded.get(v.name)
        }
        for variable, data in moved.items():
            words = data[: data.size // 8 * 8].view(np.uint64)
            if variable.addresses or any(
                (words - np.uint64(at) <= size).any() for at, size in places
            ):
                raise LaunchError(
                    f"the variable '{variable.name}' holds an address within its module, so on a "
                    "GPU this program cannot change to other bound values or a new template "
                    "instance"
                )
        for variable, data in moved.items():
            if variable.name in new.description.variables:
                self._write(new, variable, data)

    def _address(self, module: _Module, variable: Variable) -> int:
        return int(self._driver.call("cuModuleGetGlobal", module.handle, variable.name.encode())[0])

    def _read(self, module: _Module, variable: Variable) -> Bytes:
        data = np.empty(variable.size, np.uint8)
        self._driver.call(
            "cuMemcpyDtoH", data.ctypes.data, self._address(module, variable), data.size
        )
        data.flags.writeable = False
        return data

    def _write(self, module: _Module, variable: Variable, data: Bytes) -> None:
        self._driver.call(
            "cuMemcpyHtoD", self._address(module, variable), data.ctypes.data, data.size
        )

    def _holder(self, variable: Variable) -> _Module:
        module = self._active
        return (
            module
            if module and variable.name in module.description.variables
            else self._activate(None)
        )

    def read(self, variable: Variable) -> Bytes:
        with self._lock, self._driver.current():
            return self._read(self._holder(variable), variable)

    def write(self, variable: Variable, data: bytes) -> None:
        with self._lock, self._driver.current():
            self._write(self._holder(variable), variable, np.frombuffer(data, np.uint8))

    def launch(self, variant: Variant, launch: Launch) -> tuple[None, float]:
        driver = self._driver
        arrays = [argument for argument in launch.arguments if isinstance(argument, Array)]
        with self._lock, driver.current(), ExitStack() as allocations:
            shares_variables = self._compilation.description.variables and not variant.bound
            module = self._activate(None if shares_variables else variant)
            function = driver.call("cuModuleGetFunction", module.handle, variant.symbol.encode())
            if launch.signature.shared_bytes + launch.shared_bytes > _DEFAULT_SHARED_BYTES:
                key = (
                    driver.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                )
                driver.call("cuFuncSetAttribute", function, key, launch.shared_bytes)
            for stream in {array.stream for array in arrays if array.stream}:
                driver.call("cuStreamSynchronize", stream)
            spans = _spans(arrays)
            for span in spans:
                self._copy_in(span, allocations)
            values = [
                np.frombuffer(raw, np.uint8)
                for parameter, argument in zip(
                    launch.signature.parameters, launch.arguments, strict=True
                )
                for raw in encode(parameter, argument, _device_address(argument, spans))
            ]
            pointers = np.array([value.ctypes.data for value in values], np.uint64)
            sizes = (*launch.grid, *launch.block, launch.shared_bytes)
            start = time.perf_counter()
            driver.call(
                "cuLaunchKernel", function, *sizes, 0, pointers.ctypes.data if values else 0, 0
            )
            self._wait(launch, allocations)
            seconds = time.perf_counter() - start
            for array in arrays:
                if array.writable and array.nbytes and not array.on_device:
                    driver.call(
                        "cuMemcpyDtoH", array.address, _device_address(array, spans), array.nbytes
                    )
        return None, seconds

    def _copy_in(self, span: _Span, allocations: ExitStack) -> None:
        # The first array of a span is aligned as on a GPU, unless that would misalign the others.
        memory = self._driver.call("cuMemAlloc", span.end - span.start + _ALIGNMENT)

        def free(failure: type[BaseException] | None, *_: object) -> None:
            # After a fault the driver refuses everything, and that must not hide the fault.
            with suppress(*((DeviceError, KernelFault) if failure else ())):
                self._driver.call("cuMemFree", memory)

        allocations.push(free)
        span.on_device = int(memory) + span.start % _ALIGNMENT * span.is_shared
        self._driver.call("cuMemcpyHtoD", span.on_device, span.start, span.end - span.start)

    def _wait(self, launch: Launch, allocations: ExitStack) -> None:
        driver = self._driver
        deadline = time.monotonic() + (launch.timeout or 0)
        while launch.timeout is not None:
            (status,) = driver.api.cuStreamQuery(0)
            if status.name != "CUDA_ERROR_NOT_READY":
                driver.check(status, "cuStreamQuery")
                break
            if time.monotonic() > deadline:
                allocations.pop_all()  # Freeing would wait for the kernel.
                raise KernelFault(
                    "timeout",
                    f"{launch.signature.name} has run for {launch.timeout:g} seconds; "
                    "a GPU cannot stop it before the process ends",
                    launch.signature.position,
                )
            time.sleep(_POLL_SECONDS)
        driver.call("cuStreamSynchronize", 0)

    def close(self) -> None:
        with self._lock, self._driver.current():
            self._active = None
            while self._modules:
                self._driver.call("cuModuleUnload", self._modules.popitem()[1].handle)


def _spans(arrays: Sequence[Array]) -> list[_Span]:
    spans: list[_Span] = []
    for start, size in sorted(
        (a.address, a.nbytes) for a in arrays if a.nbytes and not a.on_device
    ):
        if spans and start < spans[-1].end:
            spans[-1].end = max(spans[-1].end, start + size)
            spans[-1].is_shared |= start != spans[-1].start
        else:
            spans.append(_Span(start, start + size))
    return spans


def _device_address(argument: Array | int, spans: Sequence[_Span]) -> int:
    if isinstance(argument, int):
        return 0
    if argument.on_device:
        return argument.address
    inside = (span for span in spans if span.start <= argument.address < span.end)
    return next((span.on_device + argument.address - span.start for span in inside), 0)
