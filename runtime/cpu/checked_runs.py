"""Runs a checked launch, on one core unless it is cooperative."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, prod
from time import perf_counter

from ...lowering.cpu.abi import Checks, Control, Slot
from ...lowering.cpu.checker.records import State
from ...support.names import variable_name
from ..allocations import Allocation, argument_allocations
from ..arguments import Launch
from ..errors import KernelFault
from . import checker as checking
from . import native, workers
from .checker import Checker
from .native import Code


def run_checked(
    code: Code,
    launch: Launch,
    constants: tuple[int, int],
    new_checker: Callable[[], Checker],
    allocations: Sequence[Allocation],
) -> tuple[list[KernelFault], Exception | None]:
    """Runs a launch on one worker. `allocations` are the variables and `launch(memory=...)`.

    In a cooperative launch each block has a worker and a checker of its own.

    It gives the faults that it went on after, and any error that ended it. That is not raised,
    since its traceback would keep the checker's memory alive.
    """
    checks = code.layout.checks
    assert checks is not None
    pool, memory = native.prepare(code, launch, constants)
    common = [*argument_allocations(launch, pool.arguments.address, code.offsets)]
    if launch.is_cooperative:
        allocations = [
            *allocations,
            Allocation(memory.workspace, 8, "global", "the grid's barrier"),
        ]
    team = pool.workers(prod(launch.grid) if launch.is_cooperative else 1)
    checkers, jobs = [new_checker() for _ in team], list[Callable[[], object]]()
    for worker, checker in zip(team, checkers, strict=True):
        # A block that may wait for an earlier one must not run before it.
        order = None if launch.is_cooperative or checks.may_wait else checker.shuffle_blocks()
        run = code.run_grid if order is None else partial(_run_in_order, code, pool, order)
        claims = 1 if launch.is_cooperative or order is not None else native.UNLIMITED_CLAIMS
        context = memory.context_for(worker, claims, checker.state.ctypes.data)
        shared, local = memory.bases(worker)
        checker.watch(
            [*common, *_shared_allocations(checks, shared, launch.shared_bytes), *allocations],
            Allocation(local, memory.local_size, "local", "local memory"),
            pool.control.address,
        )
        jobs.append(partial(run, context))
    pool.kept_alive = pool.kept_alive, checkers
    contexts = [worker.context.bytes.cast("q") for worker in team]
    deadline = perf_counter() + (launch.timeout or inf)
    watch = _Standstill(checkers, team).look if launch.is_cooperative else lambda: None
    fault = native.run_jobs(pool, jobs, code, launch, deadline, watch)
    survived, errors = list[KernelFault](), list[Exception]()
    for checker, context in zip(checkers, contexts, strict=True):
        block = tuple(context[Slot.BLOCK_ID :][:3]) if launch.is_cooperative else None
        survived += checker.survived(block)
        errors += filter(None, [checker.error(block)])
    return survived, min(errors, key=lambda each: getattr(each, "block", ())[::-1], default=fault)


def _run_in_order(code: Code, pool: workers.Pool, order: Sequence[int], context: int) -> None:
    for block in order:
        pool.words[Control.NEXT_BLOCK] = block
        if code.run_grid(context) or pool.words[Control.STOP]:
            return


class _Standstill:
    """Lets the checkers of a cooperative launch report a deadlock, once all blocks only wait."""

    def __init__(self, checkers: Sequence[Checker], team: Sequence[workers.Worker]):
        self._blocks = list(zip(checkers, team, strict=True))
        self._times: list[int] = []
        self._since = perf_counter()
        for checker in checkers:
            checker.state[State.PATIENCE] = -1

    def look(self) -> None:
        states = [checker.state for checker, worker in self._blocks if worker.job]
        times = [int(state[State.NOW]) for state in states]
        is_waiting = all(state[State.STUCK_SINCE] and state[State.QUIET_ROUNDS] for state in states)
        if times != self._times or not is_waiting:
            self._times, self._since = times, perf_counter()
        elif perf_counter() - self._since > checking.PATIENCE_SECONDS:
            for state in states:
                state[State.PATIENCE] = 0


def _shared_allocations(checks: Checks, base: int, dynamic_size: int) -> list[Allocation]:
    allocations: list[Allocation] = []
    for symbol, offset, size in checks.shared:
        name = variable_name(symbol)
        title = f"the shared variable '{name}'"
        if size is None:
            title, size = f"the dynamic shared variable '{name}'", dynamic_size
        allocations.append(Allocation(base + offset, size, "shared", title, name, (symbol,)))
    return allocations
