"""A kernel's native code and its memory, and the launches in which the workers also run Python.

In a cooperative launch each block has a thread of its own, which gives up its core while it waits.
"""

import ctypes
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf, prod
from time import perf_counter

from ...lowering.cpu.abi import SCRATCH_ALIGNMENT, Control, Layout, Slot
from ...support import bounds
from ...support.alignment import align_up
from ...support.errors import Position
from ..arguments import Launch, coordinates, encode
from ..errors import KernelFault
from . import workers
from .workers import Handover, Pool, ThreadMemory

_GUARD = SCRATCH_ALIGNMENT
"""Bytes around shared memory, where a small overrun harms nothing. Vector code counts on them."""
_LONGEST_WAIT = 0.25
"""Some systems only deliver Ctrl-C between waits."""
CLAIMS_PER_THREAD = 32
_LARGEST_CLAIM = 4096
UNLIMITED_CLAIMS = -1

_CONTEXT = struct.Struct(f"{Slot.BLOCK_ID:d}q{8 * (Slot.GRID_WORKSPACE - Slot.BLOCK_ID)}xq")


@dataclass
class Code:
    """A kernel's linked native code.

    Attributes:
        offsets: Where each argument goes.
        variables: The address of the table of variables.
        owners: What keeps the code and that table in memory.
        block_seconds: What a block took in the last launch.
        optimise: None unless this is *quick code*, which LLVM has hardly optimised. Calling it
            puts the optimised code in its place, even while blocks run.
        quick_seconds: For how long quick code has run.
    """

    run_grid: Callable[[int], int]
    layout: Layout
    offsets: Sequence[int]
    variables: int
    owners: object
    handover: Handover
    block_seconds: float = inf
    optimise: Callable[[], None] | None = None
    quick_seconds: float = 0.0


class LaunchMemory:
    """Lays out a launch's arguments and each block's memory, and fills the threads' contexts."""

    __slots__ = ("_common", "_local_start", "_new_state", "local_size", "workspace")

    def __init__(
        self, code: Code, launch: Launch, constants: tuple[int, int], pool: Pool, claim: int
    ):
        """`constants` are the address and size of constant memory. `claim` counts blocks."""
        layout, self._new_state = code.layout, launch.new_profiler_state
        shared_end = _GUARD + layout.shared_bytes + launch.shared_bytes
        self._local_start = align_up(shared_end, SCRATCH_ALIGNMENT) + _GUARD
        for_block, for_each_thread = layout.local_bytes
        self.local_size = for_block + for_each_thread * prod(launch.block)
        self.workspace = (
            pool.control.address + 8 * Control.WORKSPACE if launch.is_cooperative else 0
        )
        pool.filled_for = None
        # The words that are the same in every context, in the order of `Slot`.
        self._common = (
            pool.control.address,
            pool.arguments.reserve(code.offsets[-1]),
            code.variables,
            *constants,
            *launch.grid,
            *launch.block,
            launch.shared_bytes,
            claim,
            self.local_size,
        )

    def bases(self, thread: ThreadMemory) -> tuple[int, int]:
        """The addresses of a thread's shared memory and of its local memory."""
        scratch, size = thread.scratch, self._local_start + self.local_size
        if size > scratch.size:  # A masked load is very slow beside a page that was never touched.
            ctypes.memset(scratch.reserve(size), 0, self._local_start)
        memory = scratch.address
        return memory + _GUARD, memory + self._local_start

    def context_for(self, thread: ThreadMemory, claims: int, checker: int = 0) -> int:
        """Fills a thread's context, and gives its address. A call returns after `claims` claims."""
        shared, local = self.bases(thread)
        own = (local, shared, claims, checker, self.workspace)
        _CONTEXT.pack_into(thread.context.bytes, 0, *self._common, *own)
        if self._new_state is not None:
            thread.context.bytes.cast("Q")[Slot.PROFILER] = self._new_state()
        return thread.context.address


def prepare(
    code: Code, launch: Launch, constants: tuple[int, int], claim: int = 1
) -> tuple[Pool, LaunchMemory]:
    """A pool that has the launch's arguments, for `run_jobs`."""
    pool = workers.take_pool(code.handover)
    memory = LaunchMemory(code, launch, constants, pool, claim)
    pool.prepare(pack(launch, code.offsets), (code, launch))
    return pool, memory


def blocks_per_claim(layout: Layout, blocks: int, claims: int) -> int:
    """The blocks in each of about so many claims."""
    if layout.may_spin:  # A block may wait for its neighbour, which must not be queued behind it.
        return 1
    return min(-(-blocks // claims), _LARGEST_CLAIM)


def run_quick_code(code: Code, launch: Launch, constants: tuple[int, int]) -> None:
    """If the launch is long, the caller optimises the code, and later claims run the new one."""
    blocks = prod(launch.grid)
    cores = min(workers.core_count(), blocks)
    claim = blocks_per_claim(code.layout, blocks, CLAIMS_PER_THREAD * cores)
    pool, memory = prepare(code, launch, constants, claim)
    words = pool.words

    def run_claims(worker: ThreadMemory, context: int) -> None:
        while (
            not code.run_grid(context)
            and words[Control.NEXT_BLOCK] < blocks
            and not words[Control.STOP]
        ):
            if code.optimise is None:
                worker.context.bytes.cast("q")[Slot.MOST_CLAIMS] = UNLIMITED_CLAIMS

    def optimise() -> None:
        if code.optimise is not None and words[Control.NEXT_BLOCK] < blocks:
            code.optimise()

    start = perf_counter()
    jobs = [partial(run_claims, each, memory.context_for(each, 1)) for each in pool.workers(cores)]
    fault = run_jobs(pool, jobs, code, launch, start + (launch.timeout or inf), optimise)
    code.quick_seconds += perf_counter() - start
    if fault:
        raise fault


def run_together(code: Code, launch: Launch, constants: tuple[int, int]) -> None:
    pool, memory = prepare(code, launch, constants)
    team = pool.workers(prod(launch.grid))
    jobs = [partial(code.run_grid, memory.context_for(each, claims=1)) for each in team]
    if fault := run_jobs(pool, jobs, code, launch, perf_counter() + (launch.timeout or inf)):
        raise fault


def run_jobs(
    pool: Pool,
    jobs: Sequence[Callable[[], object]],
    code: Code,
    launch: Launch,
    deadline: float,
    watch: Callable[[], None] = lambda: None,
) -> KernelFault | None:
    """Runs each job on a worker, and returns the pool. `watch` is called now and then."""
    for worker, job in zip(pool.workers(len(jobs)), jobs, strict=True):
        worker.job = job
    try:
        pool.offer(len(jobs), 0, sharers=1)
        in_time = wait(pool, len(jobs), len(jobs), deadline, watch)
    finally:
        stop(pool, len(jobs))
        for worker in pool.workers(len(jobs)):
            worker.job = None
        fault = fault_of(pool.words, code.layout, launch)
        workers.return_pool(pool)
    return fault or (None if in_time else timed_out(launch))


def run_rows(
    code: Code, launch: Launch, constants: tuple[int, int], rows: Iterable[range], deadline: float
) -> None:
    """Runs only the blocks with these linear ids, in order, on one worker."""
    pool, memory = prepare(code, launch, constants)
    words, (worker,) = pool.words, pool.workers(1)
    context = memory.context_for(worker, claims=1)

    def run_each() -> None:
        for row in rows:
            words[Control.NEXT_BLOCK] = row.start
            worker.context.bytes.cast("q")[Slot.BLOCKS_PER_CLAIM] = len(row)
            code.run_grid(context)

    if fault := run_jobs(pool, [run_each], code, launch, deadline):
        raise fault


def timed_out(launch: Launch) -> KernelFault:
    message = f"{launch.signature.name} was stopped after {launch.timeout:g} seconds"
    return KernelFault("timeout", message, launch.signature.position)


def wait(
    pool: Pool, team: int, needed: int, deadline: float, watch: Callable[[], None] = lambda: None
) -> bool:
    """Whether the first `team` workers have ended by the deadline.

    The first `needed` of them must run. After that, the work that has not begun is withdrawn.
    """
    while True:
        seconds = min(max(deadline - perf_counter(), 0), _LONGEST_WAIT)
        if pool.collect(pool.first_seat, team, needed, int(1e6 * seconds)):
            return True
        if perf_counter() >= deadline:
            return False
        watch()


def stop(pool: Pool, team: int) -> None:
    pool.words[Control.STOP] = 1
    wait(pool, team, 0, inf)


def pack(launch: Launch, offsets: Sequence[int]) -> bytearray:
    """The arguments as the code reads them."""
    data = bytearray(offsets[-1])
    if launch.is_in_words:
        struct.pack_into(f"{len(launch.arguments)}Q", data, 0, *launch.arguments)
        return data
    parameters = launch.signature.parameters
    for parameter, argument, offset in zip(parameters, launch.arguments, offsets, strict=False):
        raw = b"".join(encode(parameter, argument))
        data[offset : offset + len(raw)] = raw
    return data


def fault_of(control: Sequence[int], layout: Layout, launch: Launch) -> KernelFault | None:
    """The fault that native code has recorded in the control words, if any."""
    if not control[Control.FAULT]:
        return None
    site = layout.faults[control[Control.FAULT] - 1]
    block = tuple(control[Control.FAULT_BLOCK :][:3])
    thread = coordinates(control[Control.FAULT_THREAD], launch.block)
    message, position = site.message, site.position
    if site.kind == bounds.KIND:
        fault = KernelFault(site.kind, message, position, block, thread)
        fault.offset, fault.size = control[Control.FAULT_DETAILS :][:2]  # Until it is explained.
        return fault
    # CUDA's `assert` gives the text of its condition, and its own file and line.
    text, file, line = control[Control.FAULT_DETAILS :][:3]
    if text:
        message += f": {ctypes.string_at(text).decode(errors='replace')}"
    if file and (position is None or position.line != line):
        position = Position(ctypes.string_at(file).decode(errors="replace"), line)
    return KernelFault(site.kind, message, position, block, thread)
