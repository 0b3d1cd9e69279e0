"""The CUDA driver, through `cuda-bindings`, with every status checked."""

from collections.abc import Generator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from .errors import DeviceError, KernelFault

_FAULTS = {
    "CUDA_ERROR_ASSERT": "assert",
    "CUDA_ERROR_LAUNCH_FAILED": "trap",
    "CUDA_ERROR_ILLEGAL_INSTRUCTION": "trap",
    "CUDA_ERROR_ILLEGAL_ADDRESS": "out-of-bounds",
    "CUDA_ERROR_MISALIGNED_ADDRESS": "misaligned",
    "CUDA_ERROR_HARDWARE_STACK_ERROR": "stack-overflow",
    "CUDA_ERROR_LAUNCH_TIMEOUT": "timeout",
}


class Driver:
    """The current context, or else the primary one of the first GPU, which PyTorch and CuPy use.

    Attributes:
        api: The module `cuda.bindings.driver`, for its enums.
    """

    def __init__(self):
        try:
            self.api: Any = import_module("cuda.bindings.driver")
        except ImportError:
            raise DeviceError(
                "device 'cuda' needs cuda-bindings; install xptx with its 'cuda' extra"
            ) from None
        try:
            (status,) = self.api.cuInit(0)
        except RuntimeError:
            raise DeviceError(
                "no GPU: NVIDIA's driver is not installed; use device 'cpu'"
            ) from None
        if status.value or not self.call("cuDeviceGetCount"):
            reason = status.name if status.value else "no device"
            raise DeviceError(f"no GPU: NVIDIA's driver reports {reason}; use device 'cpu'")
        self._context = self.call("cuCtxGetCurrent")
        if int(self._context):
            self._device = self.call("cuCtxGetDevice")
        else:
            self._device = self.call("cuDeviceGet", 0)
            self._context = self.call("cuDevicePrimaryCtxRetain", self._device)

    def call(self, function: str, *arguments: object) -> Any:
        """Gives the function's result, or a list of them if it has several."""
        status, *results = getattr(self.api, function)(*arguments)
        self.check(status, function)
        return results[0] if len(results) == 1 else results

    def check(self, status: Any, function: str, details: str = "") -> None:
        if status.name in _FAULTS:
            message = f"the GPU reported {status.name}; CUDA is unusable until the process ends"
            raise KernelFault(_FAULTS[status.name], message)
        if status.value:
            raise DeviceError(f"{function} failed with {status.name}{details}")

    def attribute(self, name: str) -> int:
        key = getattr(self.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return self.call("cuDeviceGetAttribute", key, self._device)

    @property
    def architecture(self) -> str:
        major, minor = (self.attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        return f"sm_{major}{minor}"

    @contextmanager
    def current(self) -> Generator[None]:
        """Makes the context current for the calling thread, and then restores what was."""
        self.call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self.call("cuCtxPopCurrent")

    def load_module(self, ptx: str) -> Any:
        log, options = bytearray(8192), self.api.CUjit_option
        keys = [options.CU_JIT_ERROR_LOG_BUFFER, options.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        status, module = self.api.cuModuleLoadDataEx(ptx.encode() + b"\0", 2, keys, [log, len(log)])
        details = log.partition(b"\0")[0].decode(errors="replace").strip()
        self.check(status, "cuModuleLoadDataEx", f"\n{details}" if details else "")
        return module
