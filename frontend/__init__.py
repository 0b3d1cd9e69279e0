"""Reads kernel IR, PTX and CUDA C++ into a module.

Importing this package loads no xDSL; using it does.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .reader import read

__all__ = ["read"]


def __getattr__(name: str) -> object:
    if name != "read":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .reader import read

    return read
