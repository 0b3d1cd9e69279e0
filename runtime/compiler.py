"""The runtime's one door to the compiler. Only this part of it imports xDSL."""

import os
import re
from collections.abc import Iterable, Sequence
from math import prod

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from ..analysis import CallGraph, verify
from ..dialects import kernel
from ..dialects.builder import Builder
from ..dialects.context import make_context
from ..dialects.errors import CompileError, Position
from ..dialects.kernel.functions import launch_bound
from ..dialects.kernel.interface import describe_parameters, kind_of
from ..dialects.kernel.layout import size_of
from ..dialects.location import error_at, position_of
from ..dialects.rewriting import walk
from ..dialects.symbols import Symbols, entries
from ..frontend.cuda import CudaOptions, compile_cuda
from ..frontend.ptx_module import import_ptx
from ..frontend.reader import read_source
from ..frontend.source import Source
from ..lowering.abi import Layout
from ..lowering.registry import PASSES
from ..transforms.builtins import LowerBuiltins
from ..transforms.constructors import LowerCtorDtor, listed_functions
from ..transforms.memrefs import lower_memref_globals
from ..transforms.registry import parse_pipeline
from .description import CONSTRUCT, DESTRUCT, Address, Description, Signature, Variable
from .variants import Geometry, Variant

Passes = str | ModulePass | Iterable[str | ModulePass]


class Compilation:
    """A module after the user's passes, from which each kernel's code is built when asked for.

    Attributes:
        instances: The symbol of each template instance that has been asked for.
    """

    def __init__(
        self,
        given: str | os.PathLike[str] | ModuleOp | Source,
        passes: Passes,
        options: CudaOptions,
    ):
        self._options = options
        self._passes = [
            found
            for each in ([passes] if isinstance(passes, str | ModulePass) else passes)
            for found in (parse_pipeline(each, PASSES) if isinstance(each, str) else [each])
        ]
        self.instances: dict[str, str] = {}
        if isinstance(given, ModuleOp):
            verify(given)
            self._source, module = None, given.clone()
        else:
            self._source = given if isinstance(given, Source) else Source.of(given)
            module = read_source(self._source, options)
        self._prepare(module)
        if not self.description.kernels and not self.has_templates:
            place = Position(self._source.name, 1, 1) if self._source else None
            raise CompileError(
                "there is no kernel here: no kernel.func, .entry or __global__", place
            )

    @property
    def has_templates(self) -> bool:
        """Whether the source, or a header of the user's, may hold a kernel template."""
        source = self._source
        if source is None or source.language != "cu":
            return False
        is_here = re.search(r"template\s*<[^;{]*__global__", source.text) is not None
        return is_here or re.search(r'#\s*include\s*"|\.cuh>', source.text) is not None

    def instantiate(self, name: str) -> None:
        """Compiles the CUDA source again, with one more instance of a kernel template."""
        assert self._source is not None
        names = [*self.instances, name]
        compiled = compile_cuda(self._source, self._options, names)
        self._prepare(import_ptx(compiled.ptx))
        self.instances = dict(zip(names, compiled.instances, strict=True))

    def _prepare(self, module: ModuleOp) -> None:
        context = make_context()
        for each in self._passes:
            each.apply(context, module)
            verify(module)
        # These may add variables, which belong to the program and not to one kernel's code.
        lower_memref_globals(module)
        LowerBuiltins().apply(context, module)
        LowerCtorDtor(emit_kernels=False).apply(context, module)
        for kind, name in (("init", CONSTRUCT), ("fini", DESTRUCT)):
            _add_caller(module, name, listed_functions(module, kind))
        self._module, self._graph = module, CallGraph(module)
        self.description = Description(
            {entry.sym_name.data: self._signature(entry) for entry in entries(module)},
            {
                op.sym_name.data: _describe_variable(op)
                for op in module.ops
                if isinstance(op, kernel.GlobalOp)
                if op.space.data != kernel.Space.SHARED and op.linkage.data != kernel.Linkage.EXTERN
            },
        )

    def _signature(self, entry: kernel.FuncOp) -> Signature:
        name, most = entry.sym_name.data, launch_bound(entry, "max_block")
        shared = 0
        for symbol in map(self._graph.symbols.__getitem__, self._graph.needed_by([name])):
            if isinstance(symbol, kernel.GlobalOp):
                shared += symbol.size * (symbol.space.data == kernel.Space.SHARED)
            else:
                shared += sum(
                    size_of(op.result.type)
                    for op in walk(symbol)
                    if isinstance(op, kernel.SharedOp)
                )
        block, grid = launch_bound(entry, "block"), launch_bound(entry, "grid")
        threads = prod(most) if most else None
        return Signature(
            name, describe_parameters(entry), block, grid, threads, shared, position_of(entry)
        )

    def _module_for(self, variant: Variant) -> ModuleOp:
        from ..lowering.cpu_pipeline import extract_kernel
        from ..transforms.specialise import Binding, specialise_entry

        module = extract_kernel(self._graph, variant.kernel)
        if variant.bound:
            entry = next(e for e in entries(module) if e.sym_name.data == variant.kernel)
            specialise_entry(entry, Binding(arguments=dict(variant.bound)))
        return module

    def for_cpu(self, variant: Variant) -> tuple[bytes, Layout]:
        from ..lowering.cpu_pipeline import compile_for_cpu

        return compile_for_cpu(self._module_for(variant))

    def for_cpu_vectors(self, variant: Variant, geometry: Geometry) -> tuple[bytes, Layout] | str:
        """Code for the vector path, or else the reason why there is none."""
        from ..lowering.cpu_pipeline import compile_vectors_for_cpu
        from ..transforms.vectorise import Unsuitable

        try:
            return compile_vectors_for_cpu(self._module_for(variant), *geometry)
        except Unsuitable as reason:
            return str(reason)

    def for_gpu(self, arch: str, variants: Sequence[Variant]) -> str:
        """The PTX of the whole module, with a copy of an entry for each variant."""
        from ..lowering.gpu_pipeline import compile_in_place
        from ..transforms.specialise import Binding, specialise_entry

        module = self._module.clone()
        for variant in variants:
            entry = self._graph.symbols[variant.kernel].clone()
            assert isinstance(entry, kernel.FuncOp)
            entry.sym_name = StringAttr(variant.symbol)
            module.body.block.add_op(entry)
            specialise_entry(entry, Binding(arguments=dict(variant.bound)))
        return compile_in_place(module, arch)


def _add_caller(module: ModuleOp, name: str, functions: Sequence[str]) -> None:
    """Adds the kernel with which the runtime runs constructors or destructors, if there are any."""
    if not functions:
        return
    symbols = Symbols(module)
    b = Builder(symbols.add(kernel.FuncOp(name, []), module.location).body.block, module.location)
    for function in functions:
        callee = symbols[function]
        if not isinstance(callee, func.FuncOp) or callee.function_type.inputs:
            raise error_at(callee, f"'{function}' cannot run as a constructor or destructor")
        b.call(function, [], *callee.function_type.outputs)
    b.insert(kernel.ReturnOp())


def _describe_variable(op: kernel.GlobalOp) -> Variable:
    element, shape = op.type.element_type, op.type.get_shape()
    letter = {"float": "f", "integer": "i", "bfloat": "u", "pointer": "u"}.get(
        kind_of(element), "V"
    )
    addresses = tuple(
        Address(a.offset.data, a.symbol.data, a.addend.data, bool(a.generic))
        for a in op.addresses or ()
    )
    step = size_of(element)
    return Variable(
        op.sym_name.data,
        op.space.data == kernel.Space.CONSTANT,
        "u1" if step == 1 else f"{letter if step <= 8 else 'V'}{step}",
        shape,
        op.size,
        op.aligned_to,
        op.initial_bytes,
        addresses,
    )
