"""Rolls up the *ragged* loops that nvcc has unrolled: those whose ends each thread has loaded.

    for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];

nvcc makes two loops of this, one for four trips at a time and one for the remainder. A processor
cannot predict where either ends, so a short row would pay for two wrong guesses.
"""

from xdsl.dialects import scf

from ....dialects import kernel
from ....dialects.traits import has
from ....ir.rewriting import walk
from ...legalise.flatten import flatten
from ...simplify import simplify
from ...structure import structure
from .control import structure_for_masks
from .nesting import condition_of, forward_slice, is_innermost, varying_values

_MOST_OPS = 500
"""The proof that the loops are the same would take too long in a larger kernel."""


def reroll_ragged_loops(entry: kernel.FuncOp) -> None:
    """Takes a structured entry. Other loops are faster unrolled, so it must have none of those."""
    if not _has_only_ragged_loops(entry):
        return
    from ...raising.loops import raise_loops
    from ...raising.reroll import reroll_loops

    flatten(entry)
    simplify(entry)
    structure(entry)
    simplify(entry)
    raise_loops(entry)
    reroll_loops(entry, makes_loops=False)
    flatten(entry)
    simplify(entry)
    structure_for_masks(entry)


def _has_only_ragged_loops(entry: kernel.FuncOp) -> bool:
    ops = list(walk(entry))
    loops = [op for op in ops if isinstance(op, scf.WhileOp)]
    if len(ops) > _MOST_OPS or not any(map(_looks_unrolled, loops)):
        return False
    if any(has(op, kernel.Convergent) or op.dialect_name() == "vectorise" for op in ops):
        return False
    varying = varying_values(ops)
    loads = (op for op in ops if isinstance(op, kernel.LoadOp) and op.address in varying)
    loaded = forward_slice(value for op in loads for value in op.results)
    return all(condition_of(op) in loaded for op in loops if is_innermost(op))


def _looks_unrolled(loop: scf.WhileOp) -> bool:
    """Whether it loads several times through one pointer."""
    pointers = [op.address for op in walk(loop) if isinstance(op, kernel.LoadOp)]
    return len(set(pointers)) < len(pointers)
