"""Compiles CUDA C++ to PTX with NVIDIA's compilers.

NVRTC is tried first, since it is some twenty times as fast. It takes no host code and knows no
system headers, so what it refuses goes to nvcc, whose verdict is final.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ..dialects.errors import CompileError, Position
from .cuda_options import CudaOptions, folder_of
from .source import Source

_INSTALL = "install xptx with its 'cuda' extra"
_HEADERS = Path(__file__).with_name("include")
_DIAGNOSTIC = re.compile(
    r"^(?P<file>.+?)(?:\((?P<line>\d+)\)|:(?P<row>\d+):(?P<column>\d+)): "
    r"(?:catastrophic |fatal )?error[^:\n]*: (?P<message>.*)"
    r"(?P<more>(?:\n {8,}[^\s^].*)*)(?:\n  .*\n  (?P<indent>[ \t]*)\^)?",
    re.MULTILINE,
)


class Compiled(NamedTuple):
    ptx: Source
    instances: list[str]
    """The PTX name of each template instance that was asked for."""


def compile_cuda(source: Source, options: CudaOptions, instances: Sequence[str] = ()) -> Compiled:
    """`instances` are kernel templates to instantiate, such as `scale<float, 8>`."""
    try:
        quick = _with_nvrtc(source, options, instances)
    except CompileError as error:
        quick = error
    if isinstance(quick, Compiled):
        return quick
    nvcc = _find_nvcc()
    if nvcc is not None and any(map(shutil.which, ("g++", "clang++", "cl"))):
        return _with_nvcc(nvcc, source, options, instances)
    missing = f"nvcc; {_INSTALL}" if nvcc is None else "a host C++ compiler for nvcc, such as g++"
    if quick is None:
        raise CompileError(f"reading CUDA needs NVRTC or {missing}", Position(source.name))
    message = f"{quick.message} (from NVRTC; host code and system headers need {missing})"
    raise _located(message, quick.position, source)


def _find_nvcc() -> str | None:
    try:
        found = import_module("cuda.pathfinder").find_nvidia_binary_utility("nvcc")
    except ImportError:
        found = None
    return found or shutil.which("nvcc")


def _ptx_source(source: Source, ptx: bytes) -> Source:
    return Source.from_bytes(f"{source.name} (PTX)", ptx)


def _with_nvrtc(source: Source, options: CudaOptions, instances: Sequence[str]) -> Compiled | None:
    """Gives None where NVRTC is not installed."""
    try:
        nvrtc: Any = import_module("cuda.bindings.nvrtc")
        find_headers = import_module("cuda.pathfinder").find_nvidia_header_directory
        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        return None

    def call(function: str, *arguments: object) -> Any:
        status, *results = getattr(nvrtc, function)(*arguments)
        if status.value:
            raise CompileError(f"{function} failed with {status.name}", Position(source.name))
        return results[0] if results else None

    def fetch(what: str) -> bytes:
        buffer = b" " * call(f"nvrtcGet{what}Size", program)
        call(f"nvrtcGet{what}", program, buffer)
        return buffer

    here = folder_of(source)
    folders = [here, *options.include_dirs, find_headers("cudart"), find_headers("cccl"), _HEADERS]
    flags = [f"-arch={options.arch.replace('sm_', 'compute_')}", "-std=c++17", "-lineinfo"]
    flags += ["--device-int128", *(f"-D{define}" for define in options.defines)]
    flags += [f"-I{folder}" for folder in folders if folder]
    text = source.text.replace("\0", " ")  # nvcc takes a NUL for a space; NVRTC, for the end.
    program = call("nvrtcCreateProgram", text.encode(), os.fsencode(source.name), 0, [], [])
    try:
        for instance in instances:
            call("nvrtcAddNameExpression", program, instance.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), list(map(os.fsencode, flags)))
        if status.value:
            raise _first_error(fetch("ProgramLog").decode(errors="replace"), source, "NVRTC")
        names = [call("nvrtcGetLoweredName", program, instance.encode()) for instance in instances]
        return Compiled(_ptx_source(source, fetch("PTX")), [name.decode() for name in names])
    finally:
        call("nvrtcDestroyProgram", program)


def _with_nvcc(
    nvcc: str, source: Source, options: CudaOptions, instances: Sequence[str]
) -> Compiled:
    here = folder_of(source)
    name = source.name.replace("\\", "\\\\").replace('"', '\\"')
    text = f'#line 1 "{name}"\n{source.text}\n' + "".join(
        f'extern "C" {{ __device__ void* xptx_instance_{index} = (void*)&{instance}; }}\n'
        for index, instance in enumerate(instances)
    )
    with tempfile.TemporaryDirectory(prefix="xptx-") as work:
        # nvcc passes its options through a shell and splits them at commas, so paths and macros
        # reach it in files whose names are ours.
        Path(work, "macros.h").write_text("".join(map(_define, options.defines)), "utf-8")
        Path(work, "input.cu").write_text(text, "utf-8", "replace")
        folders = [_alias(Path(work), n, f) for n, f in enumerate((here, *options.include_dirs))]
        command = [
            nvcc,
            "-ptx",
            "-O3",
            "-lineinfo",
            f"-arch={options.arch}",
            "-include",
            "macros.h",
        ]
        command += [*(f"-I{folder}" for folder in folders), "input.cu", "-o", "output.ptx"]
        done = subprocess.run(command, cwd=work, capture_output=True, check=False)
        if done.returncode:
            log = (done.stderr + done.stdout).decode(errors="replace")
            raise _first_error(log, source, shlex.join(command[:5]))
        ptx = Path(work, "output.ptx").read_bytes()
        ptx = ptx.replace(b'"' + os.fsencode(os.path.realpath(work)) + b"/", b'"')
    marker = re.compile(rb"\.global [^\n]* xptx_instance_(\d+) = (\S+);")
    names = {int(match[1]): match[2].decode() for match in marker.finditer(ptx)}
    return Compiled(_ptx_source(source, marker.sub(b"", ptx)), [names[n] for n in sorted(names)])


def _define(macro: str) -> str:
    name, equals, value = macro.partition("=")
    return f"#define {name} {value if equals else 1}\n"


def _alias(work: Path, number: int, folder: str | Path) -> str:
    """A name for an include folder that is safe on nvcc's command line."""
    if re.fullmatch(r"[\w/\\:.+ -]*", str(folder)):
        return str(folder)
    link = work / f"include{number}"
    link.symlink_to(folder, target_is_directory=True)
    return link.name


def _first_error(log: str, source: Source, compiler: str) -> CompileError:
    found = _DIAGNOSTIC.search(log)
    if found is None:
        return CompileError(
            f"{compiler} failed: {log.strip(chr(0)).strip()}", Position(source.name)
        )
    column = int(found["column"] or len(found["indent"] or "") + 1)
    position = Position(found["file"], int(found["line"] or found["row"]), column)
    return _located(found["message"] + found["more"], position, source)


def _located(message: str, position: Position | None, source: Source) -> CompileError:
    in_source = position is not None and position.file == source.name
    return CompileError(message, position, source.text if in_source else None)
