"""Chooses the number of lanes in a gang.

More lanes share the scalar work and hide latency, until their vectors no longer fit in registers.
"""

from ...dialects import kernel
from ...dialects.kernel.functions import launch_bound
from ...dialects.kernel.ids import WARP_SIZE
from ...dialects.rewriting import walk
from .gangs import Gangs


def choose_gangs(entry: kernel.FuncOp, register_bits: int, lanes: int | None) -> Gangs:
    """With `lanes`, a gang has at most that many, unless it must be a warp."""
    block, ops = launch_bound(entry, "block"), list(walk(entry))
    # Older code leaves it to `volatile` to keep the lanes of a warp in step.
    volatile = (op for op in ops if isinstance(op, kernel.LoadOp | kernel.StoreOp) and op.order)
    if any(volatile) or any(isinstance(op, kernel.WarpOp) for op in ops):
        return Gangs.of_warps(block)
    register = register_bits // 32
    return Gangs.fitting(block, register, lanes or min(4 * register, WARP_SIZE))
