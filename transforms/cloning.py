"""Copies function bodies, and drops the functions that nothing needs any more."""

from collections.abc import Collection

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region

from ..analysis import CallGraph
from ..dialects import kernel
from ..dialects.rewriting import erase, walk
from ..dialects.symbols import Symbols, is_exported
from .memrefs import share_as_global


def clone_body(function: func.FuncOp, symbols: Symbols) -> Region:
    """A copy of the body that uses the same shared memory as the original."""
    for op in walk(function):
        if isinstance(op, kernel.SharedOp):
            share_as_global(op, symbols)
    return function.body.clone()


def erase_unused_functions(module: ModuleOp, candidates: Collection[str]) -> None:
    """Erases those of the named device functions that are private and no longer needed."""
    graph = CallGraph(module)
    optional = {
        name
        for name in candidates
        if isinstance(op := graph.symbols[name], func.FuncOp) and not is_exported(op)
    }
    needed = graph.needed_by([*graph.always_run, *(n for n in graph.symbols if n not in optional)])
    for name in optional.difference(needed):
        erase(graph.symbols[name])
