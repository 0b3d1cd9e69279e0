"""`kernel-simplify`: folding, common subexpressions, dead code and CFG clean-up.

It never copies or moves an op with effects, never merges two convergent ops, and keeps every loop
that it cannot prove to end. So it cannot change which threads meet at a barrier, and a spin
loop stays a spin loop.
"""

from dataclasses import dataclass

from ...dialects import kernel
from ..manager import Analyses, FunctionPass
from .blocks import tidy_blocks
from .dead_code import erase_dead_code
from .propagation import propagate_constants
from .subexpressions import merge_subexpressions


def simplify(function: kernel.Function) -> bool:
    changed = False
    while any([step(function) for step in _STEPS]):  # noqa: C419 - every step runs in each round
        changed = True
    return changed


_STEPS = (propagate_constants, tidy_blocks, merge_subexpressions, erase_dead_code)


@dataclass(frozen=True)
class Simplify(FunctionPass):
    """Folds constants and branches, and removes repeated and dead code."""

    name = "kernel-simplify"

    def run(self, function: kernel.Function, analyses: Analyses) -> bool:
        return simplify(function)
