"""What decides the PTX of CUDA source, beside the source itself."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .source import Source

DEFAULT_ARCH = "sm_80"


@dataclass(frozen=True)
class CudaOptions:
    include_dirs: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    arch: str = DEFAULT_ARCH

    @staticmethod
    def of(
        include_dirs: Sequence[str | os.PathLike[str]],
        defines: Mapping[str, object] | Sequence[str],
        arch: str,
    ) -> "CudaOptions":
        if isinstance(include_dirs, str | os.PathLike):
            include_dirs = [include_dirs]
        if isinstance(defines, str):
            defines = [defines]
        elif isinstance(defines, Mapping):
            defines = [
                name if value is None else f"{name}={int(value) if type(value) is bool else value}"
                for name, value in defines.items()
            ]
        return CudaOptions(
            tuple(str(Path(folder).absolute()) for folder in include_dirs), tuple(defines), arch
        )


def folder_of(source: Source) -> Path:
    """Where its `#include` looks first."""
    return source.path.absolute().parent if source.path else Path.cwd()
