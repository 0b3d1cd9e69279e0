"""Builds each kernel's code when it is asked for and the cache lacks it."""

import hashlib
import os
from collections.abc import Callable
from functools import partial
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation, ParametrizedAttribute
from xdsl.passes import ModulePass

from .. import lowering
from ..analysis import verify
from ..analysis.value_types import check_types
from ..dialects.kernel import GlobalOp
from ..dialects.upstream.printing import text_with_locations
from ..dialects.upstream.quick_import import quick_import
from ..frontend.cuda.options import CudaOptions
from ..frontend.ptx.module import PtxFile
from ..frontend.reader import read_source
from ..frontend.source import Source
from ..ir.context import LOADED_DIALECTS
from ..ir.rewriting import defined_by, walk
from ..ir.symbols import entries
from ..lowering.cpu.abi import Layout
from ..lowering.registry import PASSES
from ..lowering.steps import Inserted, Insertions, is_watched
from ..support.forks import compiling, new_lock
from ..support.machine_code import MachineCode
from ..support.origin import Origin, origin_of
from ..transforms.legalise.custom_ops import Target
from ..transforms.manager.nesting import without_nesting
from ..transforms.manager.pipeline import Given, is_built_in, passes_of
from .description import Description, Signature
from .units import Unit
from .variants import Geometry, Variant

_MANY_KERNELS, _LONG_TEXT = 16, 1 << 17
"""Beyond either, a kernel of a PTX file is only read when it is asked for.

A small file is read at once, so that its errors show at once. PTX from CUDA has none.
"""
_BY_FUNCTION = {
    "kernel-eliminate-barriers",
    "kernel-flatten",
    "kernel-inline",
    "kernel-simplify",
    "kernel-split-barriers",
    "kernel-structure",
}
"""The passes that do the same to a kernel whether or not the others are there."""


def _prints(each: ModulePass) -> bool:
    explains = getattr(without_nesting(each), "explain", False)
    return explains or each.name.startswith("kernel-print-")


def _has_users_parts(op: Operation) -> bool:
    """Whether the op, or an attribute or a type on it, is of a user's class."""
    pending: list[object] = [op, *op.attributes.values(), *op.properties.values()]
    pending += (value.type for value in defined_by(op))
    while pending:
        part = pending.pop()
        if origin_of(type(part)) is Origin.USER:
            return True
        if isinstance(part, ParametrizedAttribute):
            pending += part.parameters
        elif isinstance(part, ArrayAttr):
            pending += cast(ArrayAttr[Attribute], part).data
        elif isinstance(part, DictionaryAttr):
            pending += part.data.values()
    return False


class Compiler:
    """PTX or IR after the user's passes.

    Attributes:
        is_repeatable: Whether the same input always gives the same, and does nothing else.
    """

    def __init__(
        self,
        given: Source | ModuleOp,
        passes: Given,
        target: Target,
        insert_after: Insertions | None,
    ):
        self._passes, self._inserted = passes_of(passes, PASSES), Inserted(insert_after)
        self._target: Target = target
        self.is_repeatable = not LOADED_DIALECTS and all(
            is_built_in(each) and not _prints(each) for each in self._passes
        )
        self._lock = new_lock()
        if isinstance(given, ModuleOp):
            verify(given)
            self._start(given.clone)
        elif given.language == "ptx":
            self._open(given)
        else:
            self._start(partial(read_source, given, CudaOptions()))

    def _open(self, ptx: Source) -> None:
        file = PtxFile(ptx)
        count = len(file.kernels)
        is_long = ptx.is_generated or len(ptx.text) > _LONG_TEXT
        is_large = count > _MANY_KERNELS or (count > 1 and is_long)
        by_function = all(is_built_in(each) and each.name in _BY_FUNCTION for each in self._passes)
        if is_large and by_function and file.is_divisible:
            self._start(partial(file.module, []), file)
        else:
            self._start(file.module)

    def _start(self, read: Callable[[], ModuleOp], rest: PtxFile | None = None) -> None:
        """`rest` has the kernels that the module lacks."""
        self._first, self._rest = self._new_unit(read), rest
        self._units = dict.fromkeys(self._first.entries, self._first)
        kernels = tuple(dict.fromkeys((*(rest.kernels if rest else ()), *self._units)))
        check_types(op for op in self._first.module.ops if isinstance(op, GlobalOp))
        self.description = Description(kernels, self._first.variables())

    def _new_unit(self, read: Callable[[], ModuleOp]) -> Unit:
        return Unit(read, self._passes, self._target)

    def _unit(self, kernel: str) -> Unit:
        with self._lock:
            if kernel not in self._units:
                assert self._rest is not None
                self._units[kernel] = self._new_unit(partial(self._rest.module, [kernel]))
            return self._units[kernel]

    def whole_module(self) -> ModuleOp:
        with self._lock:
            return (self._new_unit(self._rest.module) if self._rest else self._first).module

    def signature(self, kernel: str) -> Signature:
        unit = self._unit(kernel)
        needed = unit.graph.needed_by([kernel])
        check_types(unit.graph.symbols[name] for name in unit.graph.symbols if name in needed)
        return unit.signature(kernel)

    def digest(self, variant: Variant | None) -> str | None:
        """Of the IR that a back end gets for a variant, or for the whole program.

        It is None if more than that text decides the result, or if someone watches the steps.
        """
        from ..lowering.cpu.compile import extract_kernel

        if self._inserted.passes or is_watched() or LOADED_DIALECTS:
            return None
        module = (
            self.whole_module()
            if variant is None
            else extract_kernel(self._unit(variant.kernel).graph, variant.kernel)
        )
        if any(map(_has_users_parts, walk(module))):
            return None
        text = text_with_locations(module, is_generic=True)
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()

    def _module_for(self, variant: Variant) -> ModuleOp:
        from ..lowering.cpu.compile import extract_kernel
        from ..transforms.specialise import Binding, specialise_entry

        module = extract_kernel(self._unit(variant.kernel).graph, variant.kernel)
        if variant.bound:
            entry = next(e for e in entries(module) if e.sym_name.data == variant.kernel)
            specialise_entry(entry, Binding(arguments=dict(variant.bound)))
        if variant.is_profiled:  # Before the paths part, since only one binds the block's size.
            from ..transforms.cpu.profile import Profile

            Profile().apply(Context(), module)
        if variant.checks_bounds:
            from ..transforms.cpu.check.bounds import check_bounds

            check_bounds(module)
        return module

    def for_cpu(self, variant: Variant, is_checked: bool) -> tuple[bytes, Layout]:
        with quick_import():
            from ..lowering.cpu.compile import compile_for_cpu

        return compile_for_cpu(self._module_for(variant), is_checked, self._inserted)

    def for_cpu_vectors(
        self, variant: Variant, geometry: Geometry
    ) -> tuple[bytes | str, Layout] | str:
        """Code for the vector path, or else the reason why there is none."""
        with quick_import():
            from ..lowering.cpu.compile import compile_vectors_for_cpu
            from ..transforms.cpu.vectorise import Unsuitable

        try:
            return compile_vectors_for_cpu(self._module_for(variant), *geometry, self._inserted)
        except Unsuitable as refusal:
            return refusal.reason

    def for_gpu(self, arch: str, variant: Variant | None) -> str:
        """The PTX of the whole program, or else of one variant and all variables."""
        from ..lowering.nvptx.compile import compile_in_place
        from ..lowering.nvptx.launch_maps import drop_launch_maps

        module = self.whole_module().clone() if variant is None else self._module_for_gpu(variant)
        drop_launch_maps(module)
        return compile_in_place(module, arch, inserted=self._inserted).ptx

    def machine_code(self, arch: str, variant: Variant) -> MachineCode:
        """What a GPU would run for a variant, traced back to the counters of its profile."""
        from ..lowering.cpu.layout_attribute import counters_of
        from ..lowering.nvptx.compile import compile_in_place
        from ..lowering.nvptx.launch_maps import drop_launch_maps
        from ..lowering.nvptx.statistics import machine_code
        from ..transforms.cpu.profile import Profile
        from ..transforms.cpu.profile.numbering import number_ops

        module = self._module_for(variant._replace(is_profiled=False))
        number_ops(module)
        Profile().apply(Context(), profiled := module.clone())
        counters = counters_of(profiled)
        assert counters is not None
        drop_launch_maps(module)
        return machine_code(compile_in_place(module, arch).ptx, arch, counters)

    def _module_for_gpu(self, variant: Variant) -> ModuleOp:
        from ..transforms.specialise import Binding, specialise_entry

        if not self.description.variables:
            module = self._module_for(Variant(variant.kernel))
        else:
            module = self._unit(variant.kernel).module.clone()
        if variant.bound:
            entry = next(e for e in entries(module) if e.sym_name.data == variant.kernel).clone()
            entry.sym_name = StringAttr(variant.symbol)
            module.body.block.add_op(entry)
            specialise_entry(entry, Binding(arguments=dict(variant.bound)))
        return module


def pipelines_for(device: str, is_checked: bool, may_vectorise: bool) -> list[list[ModulePass]]:
    """The pipelines that a launch may lower a kernel with, in the order in which it tries them."""
    if device != "cpu":
        return [lowering.ptx_pipeline()]
    general = lowering.cpu_pipeline(check=is_checked)
    if is_checked or not may_vectorise:
        return [general]
    return [lowering.cpu_pipeline(vectorise=True), general]


@compiling()
def read_with_kernel(
    given: str | os.PathLike[str] | ModuleOp | Source, options: CudaOptions, kernel: str | None
) -> tuple[ModuleOp, str | None]:
    """A new module, and a name in it for that kernel, which may be a template's instance."""
    if isinstance(given, ModuleOp):
        verify(given)
        return given.clone(), kernel
    source = given if isinstance(given, Source) else Source.of(given)
    if kernel is None or not kernel.endswith(">") or source.language != "cu":
        return read_source(source, options), kernel
    from ..frontend.cuda.compiler import compile_cuda

    compiled = compile_cuda(source, options, [kernel])
    return PtxFile(compiled.ptx).module(), compiled.instances[0]
