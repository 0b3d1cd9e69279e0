"""Passes from kernel IR to kernel IR, their patterns, and the function pass manager.

A name is imported when it is first used, so that a pipeline only loads the passes that it runs.
"""

from typing import TYPE_CHECKING

from ..dialects.lazy import lazy_names

if TYPE_CHECKING:
    from ..dialects.builder import Builder
    from ..dialects.rewriting import Rewriter, apply_patterns
    from .call_specialisation import SpecialiseCallsPattern
    from .constructors import LowerCtorDtor
    from .eliminate_barriers import EliminateBarriers
    from .fission import Fission
    from .flatten import Flatten
    from .from_gpu import ConvertGpuToKernel
    from .inline import Inline
    from .manager import Analyses, FunctionPass, FunctionPassManager, PassError
    from .probes import add_buffer, add_to_counter
    from .simplify import Simplify
    from .specialise import Binding, Specialise, SpecialiseEntryPattern
    from .split_barriers import SplitBarriers, SplitBarriersPattern
    from .structure import Structure, StructurePattern
    from .vectorise import Vectorise

__all__ = [
    "Analyses",
    "Binding",
    "Builder",
    "ConvertGpuToKernel",
    "EliminateBarriers",
    "Fission",
    "Flatten",
    "FunctionPass",
    "FunctionPassManager",
    "Inline",
    "LowerCtorDtor",
    "PassError",
    "Rewriter",
    "Simplify",
    "Specialise",
    "SpecialiseCallsPattern",
    "SpecialiseEntryPattern",
    "SplitBarriers",
    "SplitBarriersPattern",
    "Structure",
    "StructurePattern",
    "Vectorise",
    "add_buffer",
    "add_to_counter",
    "apply_patterns",
]

_HOMES = {
    "..dialects.builder": "Builder",
    "..dialects.rewriting": "Rewriter apply_patterns",
    ".call_specialisation": "SpecialiseCallsPattern",
    ".constructors": "LowerCtorDtor",
    ".eliminate_barriers": "EliminateBarriers",
    ".fission": "Fission",
    ".flatten": "Flatten",
    ".from_gpu": "ConvertGpuToKernel",
    ".inline": "Inline",
    ".manager": "Analyses FunctionPass FunctionPassManager PassError",
    ".probes": "add_buffer add_to_counter",
    ".simplify": "Simplify",
    ".specialise": "Binding Specialise SpecialiseEntryPattern",
    ".split_barriers": "SplitBarriers SplitBarriersPattern",
    ".structure": "Structure StructurePattern",
    ".vectorise": "Vectorise",
}

__getattr__ = lazy_names(__name__, _HOMES)
