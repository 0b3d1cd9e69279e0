"""Runs a kernel's native code for one launch, with its blocks spread over the cores.

Each thread *claims* a few consecutive blocks at a time from a shared counter, as under OpenMP's
dynamic schedule. Native code cannot be interrupted, and the calling thread must notice Ctrl-C and
the timeout. So it runs blocks itself only if no block can take long, or if it has neither to
notice. It then also runs a short launch alone, which would be over before a worker had woken.

In a cooperative launch each block has a thread of its own, which gives up its core while it waits.
"""

import ctypes
import struct
import threading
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
from .workers import Job, Pool, ThreadMemory

_GUARD = SCRATCH_ALIGNMENT
"""Bytes around shared memory, where a small overrun harms nothing. Vector code counts on them."""
_LONGEST_WAIT = 0.25
"""Some systems only deliver Ctrl-C between waits."""
_WAKING_SECONDS = 60e-6
"""About how long a worker takes to wake."""
_OPS_BETWEEN_CHECKS = 1 << 26
"""The caller looks for signals and at the time after about this many ops of its threads."""
_CLAIMS_PER_THREAD, _CLAIMS_IF_SHORT = 32, 4
_LARGEST_CLAIM = 4096
UNLIMITED_CLAIMS = -1

_CONTEXT = struct.Struct(f"{Slot.BLOCK_ID:d}q{8 * (Slot.GRID_WORKSPACE - Slot.BLOCK_ID)}xq")
# Looking up an enum's member would take a noticeable part of a short launch.
_STOP, _FAULT, _NEXT_BLOCK = map(int, (Control.STOP, Control.FAULT, Control.NEXT_BLOCK))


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
        layout, words, self._new_state = code.layout, pool.words, launch.new_profiler_state
        shared_end = _GUARD + layout.shared_bytes + launch.shared_bytes
        self._local_start = align_up(shared_end, SCRATCH_ALIGNMENT) + _GUARD
        for_block, for_each_thread = layout.local_bytes
        self.local_size = for_block + for_each_thread * prod(launch.block)
        words[_STOP] = words[_FAULT] = words[_NEXT_BLOCK] = 0
        self.workspace = 0
        if launch.is_cooperative:
            self.workspace = pool.control.address + 8 * Control.WORKSPACE
            words[Control.WORKSPACE] = 0
        arguments = _pack(pool, launch, code.offsets) if launch.arguments else 0
        # The words that are the same in every context, in the order of `Slot`.
        self._common = (
            pool.control.address,
            arguments,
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


def run(code: Code, launch: Launch, constants: tuple[int, int]) -> None:
    """Returns when all blocks have run. Raises the first `KernelFault`."""
    if launch.is_cooperative:
        return _run_together(code, launch, constants)
    if code.optimise is not None:
        return _run_quick_code(code, launch, constants)
    layout, blocks = code.layout, prod(launch.grid)
    most_ops = layout.most_ops
    may_be_long = most_ops is None
    caller_runs_blocks = not may_be_long or (launch.timeout is None and not _gets_signals())
    is_short = blocks == 1 or (
        blocks * code.block_seconds < _WAKING_SECONDS and not (may_be_long and layout.may_spin)
    )
    cores = 1 if is_short else min(workers.core_count(), blocks)
    if is_short:
        claim = _claim(layout, blocks, _CLAIMS_IF_SHORT if may_be_long else 1)
    else:
        claim = _claim(layout, blocks, _CLAIMS_PER_THREAD * cores)

    pool = workers.take_pool()
    words = pool.words
    memory = LaunchMemory(code, launch, constants, pool, claim)
    jobs: list[Job] = []

    def start_workers(count: int) -> None:
        for worker in pool.workers(count):
            context = memory.context_for(worker, UNLIMITED_CLAIMS)
            jobs.append(Job(code.run_grid, context, kept_alive=(pool, launch, code)))
            worker.jobs.put(jobs[-1])

    start = perf_counter()
    deadline = start + (launch.timeout or inf)
    in_time = True
    try:
        if cores > caller_runs_blocks:
            start_workers(cores - caller_runs_blocks)
        if caller_runs_blocks:
            if most_ops is not None:
                claims = _OPS_BETWEEN_CHECKS // (most_ops * prod(launch.block) * claim) + 1
            else:
                claims = 1 if is_short else UNLIMITED_CLAIMS
            context = memory.context_for(pool.caller, claims)
            while not code.run_grid(context) and words[_NEXT_BLOCK] < blocks and in_time:
                in_time = (now := perf_counter()) < deadline
                if is_short and now - start > _WAKING_SECONDS:  # Its loops are longer this time.
                    is_short, cores = False, min(workers.core_count(), blocks)
                    start_workers(cores - 1)
            code.block_seconds = (perf_counter() - start) * cores / blocks
        if jobs and in_time:
            in_time = _wait(jobs, deadline, first_must_run=not caller_runs_blocks)
    finally:
        if jobs:
            words[_STOP] = 1
            _wait(jobs, inf, first_must_run=False)
        fault = _fault_of(words, layout, launch)
        workers.return_pool(pool)
    if fault or not in_time:
        raise fault or _timed_out(launch)
    return None


def _claim(layout: Layout, blocks: int, claims: int) -> int:
    """The blocks in each of about so many claims."""
    if layout.may_spin:  # A block may wait for its neighbour, which must not be queued behind it.
        return 1
    return min(-(-blocks // claims), _LARGEST_CLAIM)


def _gets_signals() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _run_quick_code(code: Code, launch: Launch, constants: tuple[int, int]) -> None:
    """If the launch is long, the caller optimises the code, and later claims run the new one."""
    pool, blocks = workers.take_pool(), prod(launch.grid)
    team, words = pool.workers(min(workers.core_count(), blocks)), pool.words
    claim = _claim(code.layout, blocks, _CLAIMS_PER_THREAD * len(team))
    memory = LaunchMemory(code, launch, constants, pool, claim)

    def run_claims(worker: ThreadMemory, context: int) -> None:
        while not code.run_grid(context) and words[_NEXT_BLOCK] < blocks and not words[_STOP]:
            if code.optimise is None:
                worker.context.bytes.cast("q")[Slot.MOST_CLAIMS] = UNLIMITED_CLAIMS

    def optimise() -> None:
        if code.optimise is not None and words[_NEXT_BLOCK] < blocks:
            code.optimise()

    kept_alive, start = (pool, launch, code), perf_counter()
    jobs = [
        Job(partial(run_claims, each), memory.context_for(each, 1), kept_alive) for each in team
    ]
    fault = run_jobs(pool, jobs, code, launch, start + (launch.timeout or inf), optimise)
    code.quick_seconds += perf_counter() - start
    if fault:
        raise fault


def _run_together(code: Code, launch: Launch, constants: tuple[int, int]) -> None:
    pool = workers.take_pool()
    memory = LaunchMemory(code, launch, constants, pool, claim=1)
    team = pool.workers(prod(launch.grid))
    kept_alive = (pool, launch, code)
    jobs = [Job(code.run_grid, memory.context_for(each, claims=1), kept_alive) for each in team]
    if fault := run_jobs(pool, jobs, code, launch, perf_counter() + (launch.timeout or inf)):
        raise fault


def run_jobs(
    pool: Pool,
    jobs: Sequence[Job],
    code: Code,
    launch: Launch,
    deadline: float,
    watch: Callable[[], None] = lambda: None,
) -> KernelFault | None:
    """Runs each job on a worker, and returns the pool. `watch` is called now and then."""
    try:
        for worker, job in zip(pool.workers(len(jobs)), jobs, strict=True):
            worker.jobs.put(job)
        in_time = all(_wait_for(job, deadline, watch) for job in jobs)
    finally:
        pool.words[_STOP] = 1
        _wait(jobs, inf, first_must_run=False)
        fault = _fault_of(pool.words, code.layout, launch)
        workers.return_pool(pool)
    return fault or (None if in_time else _timed_out(launch))


def run_rows(
    code: Code, launch: Launch, constants: tuple[int, int], rows: Iterable[range], deadline: float
) -> None:
    """Runs only the blocks with these linear ids, in order, on one worker."""
    pool = workers.take_pool()
    words, (worker,) = pool.words, pool.workers(1)
    context = LaunchMemory(code, launch, constants, pool, claim=1).context_for(worker, claims=1)

    def run_each(context: int) -> None:
        for row in rows:
            words[_NEXT_BLOCK] = row.start
            worker.context.bytes.cast("q")[Slot.BLOCKS_PER_CLAIM] = len(row)
            code.run_grid(context)

    jobs = [Job(run_each, context, kept_alive=(pool, launch, code))]
    if fault := run_jobs(pool, jobs, code, launch, deadline):
        raise fault


def _timed_out(launch: Launch) -> KernelFault:
    message = f"{launch.signature.name} was stopped after {launch.timeout:g} seconds"
    return KernelFault("timeout", message, launch.signature.position)


def _wait(jobs: Sequence[Job], deadline: float, first_must_run: bool) -> bool:
    """Whether all jobs have ended by the deadline.

    One thread must run until no block is left: the first job's, or else the caller, who has done
    so already. After that, the jobs that have not begun are withdrawn.
    """
    for job in jobs:
        if not (first_must_run and job is jobs[0]):
            job.withdraw()
        if not _wait_for(job, deadline):
            return False
    return True


def _wait_for(job: Job, deadline: float, watch: Callable[[], None] = lambda: None) -> bool:
    while not job.wait(min(_LONGEST_WAIT, deadline - perf_counter())):
        if perf_counter() >= deadline:
            return False
        watch()
    return True


def _pack(pool: Pool, launch: Launch, offsets: Sequence[int]) -> int:
    """Writes the arguments to the pool's buffer, and gives its address."""
    address = pool.arguments.reserve(offsets[-1])
    data = pool.arguments.bytes
    if launch.is_in_words:
        struct.pack_into(f"{len(launch.arguments)}Q", data, 0, *launch.arguments)
        return address
    parameters, words = launch.signature.parameters, data.cast("Q")
    for parameter, argument, offset in zip(parameters, launch.arguments, offsets, strict=False):
        if parameter.kind in ("struct", "memref") or parameter.size > 8:
            raw = b"".join(encode(parameter, argument))
            data[offset : offset + len(raw)] = raw
        else:
            words[offset // 8] = argument if isinstance(argument, int) else argument.address
    return address


def _fault_of(control: Sequence[int], layout: Layout, launch: Launch) -> KernelFault | None:
    """The fault that native code has recorded in the control words, if any."""
    if not control[_FAULT]:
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
