"""Runs a sample of a launch's blocks on the CPU."""

from collections.abc import Sequence
from math import inf, prod
from time import perf_counter

from ..allocations import Allocation, array_allocations, extra_allocations
from ..arguments import Launch
from ..arrays import Array
from ..cpu import dispatch, native
from ..errors import LaunchError
from .isolation import isolated
from .recording import Recorded, Recording
from .samples import Box, Part, leading_sample, spread_sample, whole

_FEW_BLOCKS, _FEW_THAT_MAY_WAIT = 32, 256
"""A grid of at most so many blocks is run whole."""


def run_sample(
    code: native.Code, launch: Launch, constants: tuple[int, int], variables: Sequence[Allocation]
) -> list[Part]:
    layout, name = code.layout, launch.signature.name
    if layout.checks is not None or (counters := layout.counters) is None:
        raise LaunchError(f"{name}: a kernel that has been through kernel-check has no estimate")
    if any(isinstance(given, Array) and given.on_device for given in launch.arguments):
        raise LaunchError(f"{name}: an estimate runs on the CPU, but an array is on a GPU")
    with isolated(launch, variables) as safe:
        deadline = perf_counter() + (launch.timeout or inf)
        allocations = [*array_allocations(safe), *extra_allocations(safe.memory), *variables]

        def run(box: Box | None) -> Recorded:
            recording = Recording(counters, allocations)
            counted = safe._replace(new_profiler_state=recording.new_state)
            if box is None:
                dispatch.run(code, counted, constants)
            else:
                native.run_rows(code, counted, constants, box.rows(launch.grid), deadline)
            return recording.finish()

        if prod(launch.grid) <= (_FEW_THAT_MAY_WAIT if layout.may_spin else _FEW_BLOCKS):
            return whole(launch.grid, run(None))
        return (leading_sample if layout.may_spin else spread_sample)(launch.grid, run)
