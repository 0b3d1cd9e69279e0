"""The steps of the conversion, in order."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.ir import Operation

from ...analysis import verify
from ...dialects.location import error_at
from ...dialects.rewriting import apply_patterns, walk
from ...dialects.symbols import Symbols
from .affine import AffineRules
from .arithmetic import ArithmeticRules
from .functions import FunctionRules
from .ids import IdRules
from .memory import MemoryRules
from .modules import merge_modules
from .reductions import BlockReductionRules, WarpReductionRules
from .shuffles import ShuffleRules
from .spaces import erase_spaces

_DIALECTS = ("arith", "cf", "func", "kernel", "math", "memref", "ptx", "scf", "ub")
_LAST = ("gpu.subgroup_reduce", "gpu.subgroup_broadcast")
"""These ask which lanes reach them, so all control flow must have its final form."""


def convert(module: ModuleOp, gpu_modules: Sequence[Operation]) -> None:
    merge_modules(module, gpu_modules)
    apply_patterns(module, FunctionRules())
    symbols = Symbols(module)
    apply_patterns(
        module,
        IdRules(),
        ShuffleRules(),
        BlockReductionRules(symbols),
        MemoryRules(),
        ArithmeticRules(symbols),
        AffineRules(),
    )
    _refuse_the_rest(module)
    erase_spaces(module)
    apply_patterns(module, WarpReductionRules(module))
    verify(module)


def _refuse_the_rest(module: ModuleOp) -> None:
    for op in walk(module):
        if isinstance(op, UnregisteredOp):
            name = op.op_name.data
        elif (name := op.name) in _LAST or name.partition(".")[0] in _DIALECTS:
            continue
        is_lowered = name.startswith(("llvm.", "nvvm.", "rocdl."))
        advice = "; stop MLIR's pipeline before it lowers to that dialect" * is_lowered
        raise error_at(op, f"{name} is not supported in a gpu.module{advice}")
