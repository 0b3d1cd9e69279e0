"""All that a program needs compiled, from the cache where it is there. A hit loads no xDSL.

CUDA is cached twice: its PTX by the source and headers, and all else by that PTX. A user's pass
runs each time, and what follows it is cached by the IR that it made.
"""

from __future__ import annotations

import hashlib
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from ..frontend.cuda.includes import SEARCH_VARIABLES, is_current, take_snapshot
from ..frontend.cuda.options import CudaOptions, folder_of, has_nvcc_flags
from ..frontend.source import Source
from ..lowering.cpu import host
from ..lowering.cpu.abi import Layout
from ..support.errors import CompileError, Position
from ..support.forks import compiling, new_lock
from ..support.machine_code import MachineCode
from ..support.names import demangled, plain_name
from ..support.origin import Origin, origin_of
from ..support.pointees import pointees
from ..support.progress import step
from .cache.entries import decode, encode, key_of
from .cache.store import Cache
from .description import Signature
from .profile.sources import Sources
from .variants import Geometry, Variant

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from ..lowering.steps import Insertions
    from ..transforms.legalise.custom_ops import Target
    from ..transforms.manager.pipeline import Given
    from .compiler import Compiler

_Result = TypeVar("_Result")
Library = Literal["checker", "profiler", "handover"]
_WITHOUT_KERNEL = {
    "cu": "it has no __global__ function, and host code never runs",
    "ptx": "it has no .entry",
}


def with_dialects(
    given: str | os.PathLike[str] | ModuleOp | Source, dialects: object
) -> str | os.PathLike[str] | ModuleOp | Source:
    """Reads IR with a user's dialects. It gives a module, since the cache never holds one."""
    if dialects in ((), []):
        return given
    from ..frontend.reader import context_with, read_source

    context = context_with(dialects)
    source = Source.of(given) if isinstance(given, str | os.PathLike) else given
    if isinstance(source, Source) and source.language == "mlir":
        return read_source(source, CudaOptions(), context=context)
    return source


class Compilation:
    """A source and its passes, and the code that is built from them.

    Attributes:
        instances: The symbol of each template instance that has been asked for.
        sources: The text of the input, for the report of a profile.
    """

    @compiling()
    def __init__(
        self,
        given: str | os.PathLike[str] | ModuleOp | Source,
        passes: Given,
        options: CudaOptions,
        target: Target,
        insert_after: Insertions | None = None,
        needs_kernel: bool = True,
    ):
        self._target: Target = target
        self._insert_after = insert_after
        self.has_insertions = insert_after is not None
        self._options, self._cache = options, Cache.of_user()
        self._passes = _listed(passes)
        self._lock = new_lock()
        self.instances: dict[str, str] = {}
        self.sources = Sources()
        self._declarations: dict[str, str] = {}
        self._machine_code: dict[tuple[Variant, str], MachineCode] = {}
        if isinstance(given, str | os.PathLike):
            given = Source.of(given)
        elif not isinstance(given, Source) and getattr(given, "name", "") != "builtin.module":
            raise TypeError(
                f"expected a path, source text or a module, not a {type(given).__name__}"
            )
        self._source = source = given if isinstance(given, Source) else None
        if source is not None:
            source.check_not_empty()
            self.sources.add(source)
        if source is not None and source.language == "cu":
            given, _ = self._ptx(source, ())
        self._open(given)
        if needs_kernel and not self.description.kernels and not self.has_templates:
            reason = _WITHOUT_KERNEL.get(source.language if source else "", "it has no kernel.func")
            place = Position(source.name, 1, 1) if source else None
            raise CompileError(f"there is no kernel here: {reason}", place)

    @property
    def has_templates(self) -> bool:
        """Whether the source, or a header of the user's, may hold a kernel template."""
        source = self._source
        if source is None or source.language != "cu":
            return False
        is_here = re.search(r"template\s*<[^;{]*__global__", source.text) is not None
        return is_here or re.search(r'#\s*include\s*"|\.cuh>', source.text) is not None

    @compiling()
    def instantiate(self, name: str) -> None:
        """Compiles the CUDA source again, with one more instance of a kernel template."""
        assert self._source is not None
        with self._lock:
            names = [*self.instances, name]
            ptx, symbols = self._ptx(self._source, names)
            self._open(ptx)
            self.instances = dict(zip(names, symbols, strict=True))

    def _ptx(self, source: Source, instances: Sequence[str]) -> tuple[Source, Sequence[str]]:
        """An entry holds a snapshot of the headers, and counts only while that is current."""
        cache = None if has_nvcc_flags() else self._cache
        key = self._key_of_cuda(source, instances) if cache else ""
        content = cache.get(key) if cache else None
        if content is not None:
            snapshot, name, text, symbols, declarations = decode(content)
            if is_current(snapshot):
                self._declarations = declarations
                return Source(name, text, is_generated=True), symbols

        from ..frontend.cuda.compiler import compile_cuda

        start = time.time_ns()
        with step(f"compiling {source.name} to PTX"):
            ptx, symbols, declarations, headers = compile_cuda(source, self._options, instances)
        if cache and headers:
            snapshot = take_snapshot(source, self._options, headers, start)
            if snapshot is not None:
                cache.put(key, encode((snapshot, ptx.name, ptx.text, tuple(symbols), declarations)))
        self._declarations = declarations
        return Source(ptx.name, ptx.text, is_generated=True), tuple(symbols)

    def _key_of_cuda(self, source: Source, instances: Sequence[str]) -> str:
        searched = [os.environ.get(name) for name in SEARCH_VARIABLES]
        folder = str(folder_of(source))
        return key_of(_identity(source), folder, astuple(self._options), instances, searched)

    def _open(self, given: Source | ModuleOp) -> None:
        opened = _Input(given, self._passes, self._target, self._insert_after)
        description = self._ask(opened, "reading", ("description",), lambda c: c.description)
        self._input, self.description = opened, description
        if isinstance(given, Source):
            self.sources.add(given)

    def _cached(
        self, key: str | None, build: Callable[[], _Result], may_be_stored: Callable[[], bool]
    ) -> _Result:
        if key is None or self._cache is None:
            return build()
        if (content := self._cache.get(key)) is not None:
            return decode(content)
        result = build()
        if may_be_stored():
            self._cache.put(key, encode(result))
        return result

    @compiling()
    def _ask(
        self,
        opened: _Input,
        title: str,
        request: Sequence[object],
        answer: Callable[[Compiler], _Result],
    ) -> _Result:
        """The compiler's answer to a request, or the cache's. `title` is shown as progress."""

        def build() -> _Result:
            with step(title):
                return answer(opened.compiler())

        key = key_of(opened.key, request) if self._cache and opened.key else None
        return self._cached(key, build, opened.may_be_stored)

    def _build(
        self,
        variant: Variant | None,
        title: str,
        request: Sequence[object],
        answer: Callable[[Compiler], _Result],
    ) -> _Result:
        """As `_ask`, for a back end. What no source can stand for is cached by its IR."""
        opened = self._input

        def by_ir(compiler: Compiler) -> _Result:
            is_by_source = opened.key is not None and opened.may_be_stored()
            digest = None if is_by_source or not self._cache else compiler.digest(variant)
            key = digest and key_of("ir", digest, request)
            return self._cached(key, lambda: answer(compiler), may_be_stored=lambda: True)

        return self._ask(opened, title, request, by_ir)

    @compiling()
    def module(self) -> ModuleOp:
        return self._input.compiler().whole_module()

    def signature(self, kernel: str) -> Signature:
        title = f"reading {plain_name(kernel)}"
        found = self._ask(self._input, title, ("signature", kernel), lambda c: c.signature(kernel))
        elements = pointees(self._declarations.get(kernel) or demangled(kernel))
        if len(elements) != len(found.given):  # A pass may have changed them.
            return found
        pairs = zip(found.given, elements, strict=True)
        parameters = tuple(replace(parameter, pointee=element) for parameter, element in pairs)
        return replace(found, parameters=parameters + found.parameters[len(parameters) :])

    @compiling()
    def for_cpu(self, variant: Variant, is_checked: bool) -> tuple[bytes, Layout]:
        request = "general", variant, is_checked, host.identity()
        return self._build(
            variant, _building(variant), request, lambda c: c.for_cpu(variant, is_checked)
        )

    @compiling()
    def for_cpu_vectors(
        self, variant: Variant, geometry: Geometry
    ) -> tuple[bytes | str, Layout] | str:
        """An object file or LLVM's text for the vector path, or else the reason for neither."""
        request = "vectors", variant, geometry, host.identity()
        return self._build(
            variant, _building(variant), request, lambda c: c.for_cpu_vectors(variant, geometry)
        )

    @compiling()
    def object_file(self, variant: Variant, text: str, quickly: bool) -> bytes:
        """What LLVM makes of its text."""

        def build() -> bytes:
            with step(_building(variant)):
                return host.compile_object(text, quickly)

        return self._cached(_object_key(text, quickly), build, may_be_stored=lambda: True)

    def has_optimised(self, text: str) -> bool:
        """Whether the cache has the fast object file for LLVM's text."""
        return self._cache is not None and self._cache.get(_object_key(text, False)) is not None

    def for_gpu(self, arch: str, variant: Variant | None) -> str:
        """The PTX of the whole program, or else of one variant and all variables."""
        title = _building(variant) if variant else "building for the GPU"
        part = None if self.description.variables else variant
        return self._build(part, title, ("gpu", arch, variant), lambda c: c.for_gpu(arch, variant))

    def machine_code(self, variant: Variant, arch: str) -> MachineCode:
        if (variant, arch) not in self._machine_code:
            title, request = f"{_building(variant)} for {arch}", ("machine code", arch, variant)
            code = self._build(variant, title, request, lambda c: c.machine_code(arch, variant))
            self._machine_code[variant, arch] = code
        return self._machine_code[variant, arch]

    @compiling()
    def library(self, name: Library) -> tuple[bytes, tuple[str, ...]]:
        """The object file and the symbols of native code that all kernels share."""

        def build() -> tuple[bytes, tuple[str, ...]]:
            match name:
                case "checker":
                    from ..lowering.cpu.checker.library import compile_checker as compile_library
                case "profiler":
                    from ..lowering.cpu.profiler.library import compile_profiler as compile_library
                case "handover":
                    from ..lowering.cpu.handover import compile_handover as compile_library
            with step(f"building the {name}"):
                return compile_library()

        key = key_of(name, host.identity()) if self._cache else None
        return self._cached(key, build, may_be_stored=lambda: True)


class _Input:
    """PTX or IR with the user's passes. `key` is None if no entry can stand for them."""

    def __init__(
        self,
        given: Source | ModuleOp,
        passes: list[Any],
        target: Target,
        insert_after: Insertions | None,
    ):
        self._given, self._passes, self._insert_after = given, passes, insert_after
        self._target: Target = target
        self._compiler: Compiler | None = None
        self._lock = new_lock()
        self.key: list[object] | None = None
        # A pipeline that names a pass of the user's is never stored, so it is never found.
        is_ours = all(map(_may_be_ours, passes)) and insert_after is None
        if is_ours and isinstance(given, Source) and not _tools_loaded_dialects():
            self.key = [_identity(given), *map(repr, passes)]

    def may_be_stored(self) -> bool:
        return self.compiler().is_repeatable and not self._may_hold_users_ops

    @cached_property
    def _may_hold_users_ops(self) -> bool:
        """What such an op means may change with its package, which no key covers."""
        from ..frontend.reader import may_use_installed_dialects

        source = cast(Source, self._given)
        return source.language == "mlir" and may_use_installed_dialects(source)

    def compiler(self) -> Compiler:
        with self._lock:
            if self._compiler is None:
                from ..dialects.upstream.quick_import import quick_import

                with quick_import():
                    from .compiler import Compiler

                self._compiler = Compiler(
                    self._given, self._passes, self._target, self._insert_after
                )
            return self._compiler


def _tools_loaded_dialects() -> bool:
    """`--load` may give an op another meaning. If it ran, it has imported the context."""
    return bool(getattr(sys.modules.get("xptx.ir.context"), "LOADED_DIALECTS", None))


def _may_be_ours(given: object) -> bool:
    """A pass that a pipeline nests in an op is that object's `inner`."""
    if isinstance(given, str):
        return True
    inner: object = getattr(given, "inner", given)
    return origin_of(type(given)) is origin_of(type(inner)) is Origin.XPTX


def _listed(passes: Any) -> list[Any]:
    is_several = not isinstance(passes, str) and hasattr(passes, "__iter__")
    return list(passes) if is_several else [passes]


def _identity(source: Source) -> tuple[str, str]:
    return source.name, hashlib.sha256(source.text.encode(errors="replace")).hexdigest()


def _object_key(text: str, quickly: bool) -> str:
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
    return key_of("object", digest, quickly, host.identity())


def _building(variant: Variant) -> str:
    return f"building {plain_name(variant.kernel)}"
