"""Compiles one kernel of a module to object code for the host."""

import re
from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType, ModuleOp, i64
from xdsl.passes import ModulePass

from ...analysis import CallGraph
from ...dialects import kernel, markers
from ...dialects.kernel.functions import set_launch_bound
from ...ir.location import error_at
from ...ir.rewriting import walk
from ...ir.symbols import Symbols, entries, referenced_symbol
from ...support.names import plain_name
from ...transforms.cpu.vectorise import Unsuitable
from ..llvm.text import print_llvm
from ..steps import Inserted, run_steps
from ..to_llvm import refuse_unconverted
from . import host
from .abi import Layout
from .layout_attribute import layout_of
from .pipeline import cpu_pipeline, steps_for, vector_pipeline

_LAUNCHING = re.compile(r"(__cudaCDP\d|cuda)(LaunchDevice|GetParameterBuffer)")


def extract_kernel(graph: CallGraph, name: str) -> ModuleOp:
    """A new module with a copy of one entry and of all that it needs."""
    needed = graph.needed_by([name])
    module = ModuleOp([graph.symbols[other].clone() for other in graph.symbols if other in needed])
    module.location = graph.symbols.module.location
    module.attributes.update(graph.symbols.module.attributes)
    # A pointer that this kernel calls may come from another, which is now left out.
    calls = (call for other in needed for call in graph.calls.get(other, ()))
    indirect = (call for call in calls if referenced_symbol(call) is None)
    if targets := {target: None for call in indirect for target in graph.targets(call)}:
        symbols = Symbols(module)
        table = kernel.GlobalOp(
            symbols.unused_name("$address_taken"),
            kernel.Space.CONSTANT,
            MemRefType(i64, [len(targets)]),
            addresses=[
                kernel.AddressAttr(8 * index, target) for index, target in enumerate(targets)
            ],
        )
        symbols.add(table, module.location)
    return module


def _refuse_launches(module: ModuleOp) -> None:
    """Dynamic parallelism: nvcc turns `<<<>>>` in a kernel into calls of the device's runtime."""
    symbols = Symbols(module)
    others = {entry.sym_name.data for entry in entries(module)}
    for op in walk(module) if len(others) > 1 or any(map(_LAUNCHING.match, symbols)) else ():
        name = referenced_symbol(op)
        if name is not None and _LAUNCHING.match(name):
            what = f"a launch from a kernel ({name})"
        elif name in others:
            what = f"a launch of '{plain_name(name)}' from a kernel"
        else:
            continue
        raise error_at(op, f"{what} is not supported on the CPU; launch it from the host")


def compile_for_cpu(module: ModuleOp, is_checked: bool, inserted: Inserted) -> tuple[bytes, Layout]:
    """Lowers a verified module in place, and gives its object file and what that needs."""
    _refuse_launches(module)
    text = _lower(module, cpu_pipeline(check=is_checked), inserted)
    return host.compile_object(text), layout_of(module)


def compile_vectors_for_cpu(
    module: ModuleOp, block: Sequence[int], grid_width: int | None, inserted: Inserted
) -> tuple[bytes | str, Layout]:
    """The same by the vector path, for a module with one entry. It may raise `Unsuitable`.

    If LLVM would take long, it gives LLVM's text instead, and leaves it to the caller how far
    to optimise that.
    """
    _refuse_launches(module)
    (entry,) = entries(module)
    steps = vector_pipeline(grid_width)
    if markers.CHECKED in entry.attributes:
        raise Unsuitable(entry, "it has been through kernel-check")
    if not inserted.fits(steps):
        raise Unsuitable(entry, "a pass is inserted after a step of the general path")
    if entry.per_block is None:
        set_launch_bound(entry, "block", block)
    elif entry.lanes is None:
        raise Unsuitable(entry, "it has been through kernel-fission")
    text = _lower(module, steps, inserted)
    is_slow = markers.SLOW_TO_OPTIMISE in module.attributes
    return text if is_slow else host.compile_object(text), layout_of(module)


def _lower(module: ModuleOp, steps: Sequence[ModulePass], inserted: Inserted) -> str:
    run_steps(module, steps_for(module, steps), inserted)
    refuse_unconverted(module, "cpu")
    return print_llvm(module)
