"""A stand-in for `cuda.bindings.driver`. It runs the PTX that it is given on xptx's CPU runtime.

It has the real module's enums, and checks what the real driver would: a current context, and
copies that stay within an allocation. It shows that the runtime's logic holds, not that a GPU
agrees.
"""

import ctypes

import numpy as np
from cuda.bindings import driver as real

from xptx.runtime import KernelFault, load
from xptx.runtime.description import CONSTRUCT, DESTRUCT

STATUS = real.CUresult
OK = STATUS.CUDA_SUCCESS


def hidden(text):
    """A driver runs no constructors, so the CPU runtime must not recognise them."""
    text = text.decode().replace("_array_object_", "_array_hidden_")
    return text.replace(CONSTRUCT, "hidden_init").replace(DESTRUCT, "hidden_fini")


class FakeDriver:
    CUdevice_attribute = real.CUdevice_attribute
    CUfunction_attribute = real.CUfunction_attribute
    CUjit_option = real.CUjit_option

    def __init__(self):
        self.calls, self.contexts, self.modules = [], [], []
        self.allocations, self.variables = {}, {}
        self.failing = {}
        self.shared_limit = 48 * 1024
        self.busy = False
        self.clock, self.events = 0.0, {}

    def __getattr__(self, name):
        assert hasattr(real, name)
        implementation = getattr(type(self), f"_{name}")
        needs_context = not name.startswith(("cuInit", "cuDevice", "cuCtx"))

        def call(*arguments):
            self.calls.append(name)
            if name in self.failing:
                return self.failing[name], None
            if needs_context and not self.contexts:
                return STATUS.CUDA_ERROR_INVALID_CONTEXT, None
            result = implementation(self, *arguments)
            return (result,) if isinstance(result, STATUS) else (OK, *result)

        return call

    def milliseconds(self, kernel):
        """What a launch adds to the clock that events read."""
        return 1.0

    def _cuInit(self, flags):
        return OK

    def _cuDeviceGetCount(self):
        return (1,)

    def _cuDeviceGet(self, ordinal):
        return (0,)

    def _cuCtxGetCurrent(self):
        return (0,)

    def _cuDevicePrimaryCtxRetain(self, device):
        return (77,)

    def _cuCtxPushCurrent(self, context):
        self.contexts.append(context)
        return OK

    def _cuCtxPopCurrent(self):
        return (self.contexts.pop(),)

    def _cuDeviceGetAttribute(self, key, device):
        return ({"MAJOR": 8, "MINOR": 6, "OPTIN": 99 * 1024}[key.name.rpartition("_")[2]],)

    def _cuModuleLoadDataEx(self, image, count, keys, values):
        self.modules.append(image.decode())
        return (load(hidden(image)),)

    def _cuModuleUnload(self, module):
        return OK

    def _cuModuleGetFunction(self, module, name):
        return (module[hidden(name)],)

    def _cuModuleGetGlobal(self, module, name):
        variable = module.globals[hidden(name)]
        self.variables[variable.ctypes.data] = variable
        return variable.ctypes.data, variable.nbytes

    def _cuFuncSetAttribute(self, function, key, value):
        self.shared_limit = value
        return OK

    def _cuMemAlloc(self, size):
        memory = np.full(size, 0xAB, np.uint8)
        self.allocations[memory.ctypes.data] = memory
        return (memory.ctypes.data,)

    def _cuMemFree(self, address):
        del self.allocations[address]
        return OK

    def _copy(self, target, source, size, on_device):
        known = {**self.allocations, **self.variables}
        if not any(at <= on_device <= at + array.nbytes - size for at, array in known.items()):
            return STATUS.CUDA_ERROR_INVALID_VALUE
        ctypes.memmove(target, source, size)
        return OK

    def _cuMemcpyHtoD(self, target, source, size):
        return self._copy(target, source, size, target)

    def _cuMemcpyDtoH(self, target, source, size):
        return self._copy(target, source, size, source)

    def _cuLaunchKernel(self, kernel, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra):
        if shared > self.shared_limit:
            return STATUS.CUDA_ERROR_INVALID_VALUE
        sizes = [parameter.size for parameter in kernel._signature.parameters]
        pointers = (ctypes.c_uint64 * len(sizes)).from_address(parameters) if sizes else []
        values = [
            np.void(ctypes.string_at(at, size)) for at, size in zip(pointers, sizes, strict=True)
        ]
        self.clock += self.milliseconds(kernel)
        try:
            kernel.launch((gx, gy, gz), (bx, by, bz), *values, shared_bytes=shared)
        except KernelFault:
            self.failing = dict.fromkeys(
                ("cuStreamSynchronize", "cuMemFree"), STATUS.CUDA_ERROR_ASSERT
            )
        return OK

    def _cuEventCreate(self, flags):
        event = object()
        self.events[event] = {"time": None, "is_complete": False}
        return (event,)

    def _cuEventDestroy(self, event):
        del self.events[event]
        return OK

    def _cuEventRecord(self, event, stream):
        self.events[event] = {"time": self.clock, "is_complete": False}
        return OK

    def _cuEventSynchronize(self, event):
        self.events[event]["is_complete"] = True
        return OK

    def _cuEventElapsedTime(self, start, end):
        start, end = self.events[start], self.events[end]
        if start["time"] is None or end["time"] is None:
            return STATUS.CUDA_ERROR_INVALID_HANDLE
        return (end["time"] - start["time"],) if end["is_complete"] else STATUS.CUDA_ERROR_NOT_READY

    def _cuStreamQuery(self, stream):
        return STATUS.CUDA_ERROR_NOT_READY if self.busy else OK

    def _cuStreamSynchronize(self, stream):
        return OK
