"""The pipelines to the CPU: the general path, which may be checked, and the vector path."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import markers
from ...ir.symbols import entries
from ...support.errors import CompileError
from ...transforms.cpu.check import Instrument
from ...transforms.cpu.expand import ExpandPtx
from ...transforms.cpu.fission import SplitPhases
from ...transforms.cpu.fission.dispatch import ResolveIndirectCalls
from ...transforms.cpu.reconverge import Reconverge
from ...transforms.cpu.vectorise import VectoriseEntries
from ...transforms.legalise.builtins import LowerBuiltins
from ...transforms.legalise.constructors import LowerCtorDtor
from ...transforms.legalise.custom_ops import LowerCustomOps
from ...transforms.legalise.flatten import Flatten
from ...transforms.legalise.from_gpu import ConvertGpuToKernel
from ...transforms.legalise.memrefs import LowerMemrefs
from ...transforms.legalise.verify_types import VerifyTypes
from ..llvm.no_unroll import LowerNoUnroll
from ..llvm.target_mark import check_target
from ..to_llvm import conversions_to_llvm, refuse_unconverted
from . import host
from .context import BindContext
from .relax_atomics import RelaxAtomics


def _around(middle: Sequence[ModulePass]) -> list[ModulePass]:
    """`middle` turns the code of one thread into that of a whole block."""
    return [
        ConvertGpuToKernel(),
        LowerCustomOps("cpu"),
        VerifyTypes(),
        LowerCtorDtor(),
        Flatten(),
        LowerMemrefs(),
        LowerBuiltins(),
        *middle,
        RelaxAtomics(),
        BindContext(),
        LowerNoUnroll(),
        *conversions_to_llvm("cpu"),
    ]


def cpu_pipeline(*, check: bool = False, vectorise: bool = False) -> list[ModulePass]:
    """The passes that lower a module for the CPU, before it is handed to LLVM.

    Args:
        check: Whether the code is for a checked run.
        vectorise: Whether to take the vector path, which refuses some kernels. A launch tries
            that path first, unless it is checked.
    """
    if check and vectorise:
        raise CompileError("a checked run takes the general path, so it cannot be vectorised")
    if vectorise:
        return vector_pipeline()
    checks = [Instrument()] if check else []
    expanding = [ExpandPtx(checked=check), Flatten(), Reconverge()]
    return _around([*expanding, *checks, ResolveIndirectCalls(), SplitPhases()])


def vector_pipeline(grid_width: int | None = None) -> list[ModulePass]:
    vectorise = VectoriseEntries(
        register_bits=host.register_bits(), grid_width=grid_width, avx512=host.has_avx512()
    )
    return _around([ResolveIndirectCalls(), vectorise])


def steps_for(module: ModuleOp, steps: Sequence[ModulePass]) -> Sequence[ModulePass]:
    """The steps that a module still needs. Code for whole blocks must not be expanded again."""
    check_target(module, "cpu")
    kernels = entries(module)
    runs_blocks = bool(kernels) and all(entry.per_block for entry in kernels)
    if not runs_blocks and markers.CPU_LAYOUT not in module.attributes:
        return steps
    checks = [step for step in steps if isinstance(step, Instrument)]
    return [*checks, *steps[steps.index(RelaxAtomics()) :]]


@dataclass(frozen=True)
class ConvertKernelToCpu(ModulePass):
    """Runs the CPU's whole general pipeline, and refuses what is then not in the llvm dialect."""

    name = "convert-kernel-to-cpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in steps_for(op, cpu_pipeline()):
            step.apply(ctx, op)
        refuse_unconverted(op, "cpu")
