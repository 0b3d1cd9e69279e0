"""Runs a kernel's native code for one launch, with its blocks spread over the cores.

Native code cannot be interrupted, so the caller only takes part if no block can run for long.
It then also runs a launch alone that would be over before a worker has woken.
"""

import ctypes
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, prod
from time import perf_counter

from ..dialects.errors import Position
from ..lowering.abi import SCRATCH_ALIGNMENT, Control, Layout, Slot
from . import workers
from .arguments import Launch, encode
from .arrays import Array
from .errors import KernelFault
from .workers import Crew, Job, Seat

_GUARD = SCRATCH_ALIGNMENT
"""Bytes around shared memory, where a small overrun harms nothing."""
_LONGEST_WAIT = 0.25
"""Some systems only deliver Ctrl-C between waits."""
_WAKING_SECONDS = 60e-6
_OPS_BETWEEN_CHECKS = 1 << 26
"""The caller looks for signals and at the time after about this many ops of its threads."""
_CLAIMS_PER_THREAD = 32
_LARGEST_CLAIM = 4096

_CONTEXT = struct.Struct(f"{Slot.BLOCK_ID:d}q")
_STOP, _FAULT, _NEXT_BLOCK = map(int, (Control.STOP, Control.FAULT, Control.NEXT_BLOCK))


@dataclass
class Code:
    """Attributes:
    offsets: Where each argument goes.
    variables: The address of the table of variables.
    owners: What keeps the code and that table in memory.
    block_seconds: What a block took in the last launch.
    """

    run_grid: Callable[[int], int]
    layout: Layout
    offsets: Sequence[int]
    variables: int
    owners: object
    block_seconds: float = inf


def run(code: Code, launch: Launch, constants: tuple[int, int]) -> None:
    """`constants` are the address and the size of constant memory."""
    _, grid, block, shared_bytes, arguments, timeout = launch
    layout, blocks, threads = code.layout, prod(grid), prod(block)
    most_ops = layout.most_ops
    is_short = blocks == 1 or blocks * code.block_seconds < _WAKING_SECONDS
    cores = 1 if is_short else min(workers.core_count(), blocks)
    if layout.may_spin:  # A block may wait for its neighbour, which must not be queued behind it.
        claim = 1
    else:
        claim = min(
            blocks if is_short else blocks // (_CLAIMS_PER_THREAD * cores) + 1, _LARGEST_CLAIM
        )
    shared_end = _GUARD + layout.shared_bytes + shared_bytes
    local_start = shared_end + -shared_end % SCRATCH_ALIGNMENT + _GUARD
    local_size = layout.local_bytes[0] + layout.local_bytes[1] * threads
    crew = workers.take_crew()
    words, jobs = crew.words, list[Job]()
    words[_STOP] = words[_FAULT] = words[_NEXT_BLOCK] = 0
    addresses = (
        crew.control.address,
        _pack(crew, launch, code.offsets) if arguments else 0,
        code.variables,
    )
    common = addresses + constants + grid + block + (shared_bytes, claim, local_size)
    start = perf_counter()
    deadline, in_time = start + (timeout or inf), True
    try:
        for worker in crew.workers(cores - (most_ops is not None)):
            context = _seat(worker, common, local_start, local_size, -1)
            jobs.append(Job(code.run_grid, context, (crew, launch, code)))
            worker.jobs.put(jobs[-1])
        if most_ops is not None:
            claims = _OPS_BETWEEN_CHECKS // (most_ops * threads * claim) + 1
            context = _seat(crew.caller, common, local_start, local_size, claims)
            while not code.run_grid(context) and words[_NEXT_BLOCK] < blocks and in_time:
                in_time = perf_counter() < deadline
            code.block_seconds = (perf_counter() - start) * cores / blocks
        if jobs and in_time:
            in_time = _wait(jobs, deadline, are_needed=most_ops is None)
    finally:
        if jobs:
            words[_STOP] = 1
            _wait(jobs, inf, are_needed=False)
        fault = _fault(words, layout, launch) if words[_FAULT] else None
        workers.give_back(crew)
    if fault is not None:
        raise fault
    if not in_time:
        message = f"{launch.signature.name} was stopped after {timeout:g} seconds"
        raise KernelFault("timeout", message, launch.signature.position)


def _seat(seat: Seat, common: Sequence[int], local_start: int, local_size: int, claims: int) -> int:
    """Fills a thread's context, and gives its address."""
    memory = seat.scratch.reserve(local_start + local_size)
    _CONTEXT.pack_into(
        seat.context.bytes, 0, *common, memory + local_start, memory + _GUARD, claims
    )
    return seat.context.address


def _wait(jobs: Sequence[Job], deadline: float, are_needed: bool) -> bool:
    """Once one thread has found no block left, the jobs that have not begun are withdrawn."""
    for job in jobs:
        if not are_needed or job is not jobs[0]:
            job.run(is_wanted=False)
        while not job.wait(min(_LONGEST_WAIT, deadline - perf_counter())):
            if perf_counter() >= deadline:
                return False
    return True


def _pack(crew: Crew, launch: Launch, offsets: Sequence[int]) -> int:
    address, data = crew.arguments.reserve(offsets[-1]), crew.arguments.bytes
    parameters = launch.signature.parameters
    for parameter, argument, offset in zip(parameters, launch.arguments, offsets, strict=False):
        raw = b"".join(
            encode(parameter, argument, argument.address if type(argument) is Array else 0)
        )
        data[offset : offset + len(raw)] = raw
    return address


def _fault(control: Sequence[int], layout: Layout, launch: Launch) -> KernelFault:
    site = layout.faults[control[Control.FAULT] - 1]
    block = tuple(control[Control.FAULT_BLOCK :][:3])
    linear, (width, height, _) = control[Control.FAULT_THREAD], launch.block
    thread = (linear % width, linear // width % height, linear // (width * height))
    message, position = site.message, site.position
    text, file, line = control[Control.FAULT_DETAILS :][:3]
    if text:
        message += f": {ctypes.string_at(text).decode(errors='replace')}"
    if file and (position is None or position.line != line):
        position = Position(ctypes.string_at(file).decode(errors="replace"), line)
    return KernelFault(site.kind, message, position, block, thread)
