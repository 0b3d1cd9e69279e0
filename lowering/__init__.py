"""From kernel IR to PTX, and to native code for the CPU.

Importing this package loads neither xDSL nor LLVM; using it does.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .gpu_pipeline import to_ptx

__all__ = ["to_ptx"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import gpu_pipeline

    return getattr(gpu_pipeline, name)
