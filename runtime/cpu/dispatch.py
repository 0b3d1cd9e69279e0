"""Spreads the blocks of a plain launch over the cores.

Each thread *claims* a few consecutive blocks at a time from a shared counter, as under OpenMP's
dynamic schedule. Native code cannot be interrupted, and the calling thread must notice Ctrl-C and
the timeout. So it runs blocks itself only if no block can take long, or if it has neither to
notice. It then also runs a short launch alone, which would be over before a worker had woken.

After a pause the caches are cold, and each line of Python here takes about a microsecond.
"""

import ctypes
import threading
from math import inf, prod
from time import perf_counter
from typing import Any, NamedTuple, cast

from ...lowering.cpu.abi import Control
from ..arguments import Launch
from . import native, workers
from .native import CLAIMS_PER_THREAD, UNLIMITED_CLAIMS, Code, LaunchMemory, blocks_per_claim
from .workers import Pool

_WAKING_SECONDS = 60e-6
"""About how long a worker takes to wake."""
_OPS_BETWEEN_CHECKS = 1 << 25
"""The caller looks for signals and at the time after about this many ops."""
_CLAIMS_IF_SHORT = 4
# Looking up an enum's member would take a noticeable part of a short launch.
_FAULT, _NEXT_BLOCK = int(Control.FAULT), int(Control.NEXT_BLOCK)


def run(code: Code, launch: Launch, constants: tuple[int, int]) -> "Dispatch | None":
    """Returns when all blocks have run. Raises the first `KernelFault`.

    Returns:
        What can run the launch again with other arguments, if it was a plain one.
    """
    if launch.is_cooperative:
        return native.run_together(code, launch, constants)
    if code.optimise is not None:
        return native.run_quick_code(code, launch, constants)
    dispatch = Dispatch(code, launch, constants)
    dispatch.run(native.pack(launch, code.offsets), launch)
    return dispatch


class _Schedule(NamedTuple):
    """Who runs the blocks of a launch.

    Attributes:
        workers: How many are offered the launch at its start.
        claim: The blocks in a claim.
        own_claims: The claims that the caller makes at a time, or 0 if it only waits.
    """

    workers: int
    claim: int
    own_claims: int


class Dispatch:
    """Runs launches that differ only in their arguments."""

    def __init__(self, code: Code, launch: Launch, constants: tuple[int, int]):
        layout = code.layout
        self.offsets = code.offsets
        self._code, self._constants = code, constants
        self._launch = launch._replace(arguments=())
        self._function = ctypes.cast(cast(Any, code.run_grid), ctypes.c_void_p).value or 0
        self._blocks = prod(launch.grid)
        self._may_be_long = layout.most_ops is None
        self._may_wait = self._may_be_long and layout.may_spin
        self._schedules: dict[tuple[bool, bool], _Schedule] = {}

    def _schedule(self, is_short: bool, must_watch: bool) -> _Schedule:
        layout, blocks = self._code.layout, self._blocks
        cores = 1 if is_short else min(workers.core_count(), blocks)
        if is_short:
            claim = blocks_per_claim(layout, blocks, _CLAIMS_IF_SHORT if self._may_be_long else 1)
        else:
            claim = blocks_per_claim(layout, blocks, CLAIMS_PER_THREAD * cores)
        if must_watch:
            return _Schedule(cores, claim, 0)
        if layout.most_ops is None:
            return _Schedule(cores - 1, claim, 1 if is_short else UNLIMITED_CLAIMS)
        gangs = -(-prod(self._launch.block) // layout.lanes)
        claims = _OPS_BETWEEN_CHECKS // (layout.most_ops * gangs * claim) + 1
        return _Schedule(cores - 1, claim, claims)

    def _fill(self, pool: Pool, schedule: _Schedule, team: int, own_claims: int = 0) -> None:
        """Writes the contexts of so many workers, and with `own_claims` the caller's too."""
        memory = LaunchMemory(self._code, self._launch, self._constants, pool, schedule.claim)
        for worker in pool.workers(team):
            memory.context_for(worker, UNLIMITED_CLAIMS)
        if own_claims:
            memory.context_for(pool.caller, own_claims)

    def run(self, arguments: bytes | bytearray, owners: object) -> float:
        """Takes the packed arguments and what keeps their memory alive. Gives the seconds."""
        code, blocks, timeout = self._code, self._blocks, self._launch.timeout
        must_watch = self._may_be_long and (timeout is not None or _gets_signals())
        may_run_alone = not (must_watch or self._may_wait)
        is_short = blocks == 1 or (may_run_alone and blocks * code.block_seconds < _WAKING_SECONDS)
        key = is_short, must_watch
        if (schedule := self._schedules.get(key)) is None:
            schedule = self._schedules[key] = self._schedule(*key)
        team, _, own_claims = schedule

        pool = workers.take_pool(code.handover)
        words = pool.words
        if pool.filled_for is not schedule:
            self._fill(pool, schedule, team, own_claims)
            pool.filled_for = schedule
        pool.prepare(arguments, (code, owners))
        start = perf_counter()
        deadline, in_time, has_ended = start + (timeout or inf), True, False
        try:
            if team:
                pool.offer(team, self._function, int(must_watch))
            if own_claims:
                context = pool.caller.context.address
                while not code.run_grid(context) and words[_NEXT_BLOCK] < blocks and in_time:
                    in_time = (now := perf_counter()) < deadline
                    if is_short and now - start > _WAKING_SECONDS:  # Its loops are longer now.
                        helpers = min(workers.core_count(), blocks) - 1
                        self._fill(pool, schedule, helpers)
                        is_short, team = False, helpers
                        pool.offer(team, self._function, 0)
                code.block_seconds = (perf_counter() - start) * (team + 1) / blocks
            has_ended = in_time and (not team or native.wait(pool, team, int(must_watch), deadline))
        finally:
            if not has_ended:
                native.stop(pool, team)
            fault = native.fault_of(words, code.layout, self._launch) if words[_FAULT] else None
            workers.return_pool(pool)
        if fault or not has_ended:
            raise fault or native.timed_out(self._launch)
        return perf_counter() - start


def _gets_signals() -> bool:
    return threading.get_ident() == threading.main_thread().ident
