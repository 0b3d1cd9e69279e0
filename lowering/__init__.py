"""From kernel IR to PTX, and to native code for the CPU.

Importing this package loads neither xDSL nor LLVM; using it does.
"""

from typing import TYPE_CHECKING

from ..dialects.lazy import lazy_names

if TYPE_CHECKING:
    from .gpu_pipeline import to_ptx

__all__ = ["to_ptx"]

__getattr__ = lazy_names(__name__, {".gpu_pipeline": "to_ptx"})
