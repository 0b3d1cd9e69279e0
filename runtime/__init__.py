"""Loads kernels and launches them, on the CPU or on a GPU.

Importing this package loads no xDSL; compiling something does.
"""

from ..dialects.errors import CompileError
from .errors import DeviceError, KernelFault, LaunchError
from .paths import CpuPath
from .program import Kernel, Program, load

__all__ = [
    "CompileError",
    "CpuPath",
    "DeviceError",
    "Kernel",
    "KernelFault",
    "LaunchError",
    "Program",
    "load",
]
