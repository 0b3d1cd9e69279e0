"""Loads kernels and launches them, on the CPU or on a GPU.

Importing this package loads no xDSL; compiling something does.
"""

from typing import TYPE_CHECKING

from ..dialects.errors import CompileError
from ..dialects.lazy import lazy_names
from .errors import DeviceError, KernelFault, LaunchError, PassMismatch
from .paths import CpuPath
from .program import Kernel, Program, load

if TYPE_CHECKING:
    from .comparison import compare_passes

__all__ = [
    "CompileError",
    "CpuPath",
    "DeviceError",
    "Kernel",
    "KernelFault",
    "LaunchError",
    "PassMismatch",
    "Program",
    "compare_passes",
    "load",
]

__getattr__ = lazy_names(__name__, {".comparison": "compare_passes"})
