"""The contract between compiled CPU code and the runtime. It loads no xDSL.

A kernel has two entry points, which both return 0, or 1 after a fault:

    i32 run_block(context *, i64 block)   runs the block with that linear id, for `run_grid`
    i32 run_grid(context *)               claims blocks in order and runs them; see `MOST_CLAIMS`

Each worker has its own *context*, and the workers of a launch share its *control*. Both are
arrays of 64-bit words. The code holds no address: it finds variables through a table.

The workers get their work through three more functions, whose values are all 64-bit words:

    serve(seat)                     runs what is offered, and returns if that is Python's to run
    offer(seat, count, function, sharers)
                                    gives `function` to so many workers, from that seat on. If more
                                    than `sharers` of them sleep on the caller's core, it leaves
                                    those for another call, and returns that core. Else -1
    collect(seat, count, needed, microseconds)
                                    whether they have ended in time. Only the first `needed`
                                    must run; the others' work is withdrawn unless it has begun
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from ...support.counts import Counters
from ...support.errors import Position
from ...support.parameters import Parameter

SCRATCH_ALIGNMENT = 1 << 16
ARGUMENT_BYTES = 1 << 15
"""The arguments have at least this much memory to themselves, as on a GPU."""

MAX_SHARED_BYTES = 227 * 1024
"""The most that any GPU gives to a block."""

SERVE, OFFER, COLLECT = "xptx.serve", "xptx.offer", "xptx.collect"
ACQUIRE, RELEASE = "PyThread_acquire_lock_timed", "PyThread_release_lock"
"""Python's functions for plain locks. They work on every system, and in any thread."""


class Slot(IntEnum):
    """The words of a context. Those for sizes and ids are followed by the ones for y and z."""

    CONTROL = 0
    ARGUMENTS = 1
    """The parameters' values, at `argument_offsets`."""
    VARIABLES = 2
    """The address of each of `Layout.variables`."""
    CONSTANT_BASE = 3
    CONSTANT_SIZE = 4
    GRID = 5
    BLOCK = 8
    DYNAMIC_SHARED_SIZE = 11
    BLOCKS_PER_CLAIM = 12
    LOCAL_SIZE = 13
    LOCAL_BASE = 14
    SHARED_BASE = 15
    MOST_CLAIMS = 16
    """`run_grid` returns after this many, or with -1 only when no block is left."""
    CHECKER = 17
    """The state of a checked run."""
    BLOCK_ID = 18
    """Written by `run_block`."""
    PROFILER = 21
    """The worker's own state in a profiled run."""
    GRID_WORKSPACE = 22
    """The address of `Control.WORKSPACE` if the launch is cooperative, and else 0."""
    COUNT = 24


class Control(IntEnum):
    """The words of a launch's control. The counter has a cache line to itself."""

    STOP = 0
    """Loops poll it. Anyone may set it."""
    FAULT = 1
    """One more than the index in `Layout.faults` of the first fault, or 0."""
    FAULT_BLOCK = 2
    FAULT_THREAD = 5
    FAULT_DETAILS = 6
    NEXT_BLOCK = 24
    WORKSPACE = 32
    """Where cooperative groups keep a grid's barrier."""
    COUNT = 40


class Seat(IntEnum):
    """The words through which one worker gets its work."""

    OFFERED = 0
    DONE = 1
    """These two are locks."""
    NEXT = 2
    """The next worker's seat."""
    CONTEXT = 3
    FUNCTION = 4
    """What to call with the context, or 0 if Python has the work."""
    IS_OWED = 5
    """Whether work has been offered, and not yet collected."""
    CORE = 6
    """Where the worker last began to wait, or -1."""
    POLLS = 7
    """How often it looks for more work before it sleeps."""
    COUNT = 8


@dataclass(frozen=True)
class FaultSite:
    kind: str
    message: str
    position: Position | None


@dataclass(frozen=True)
class Checks:
    """What the checker's numbers mean in checked code.

    Attributes:
        places: The positions of the ops.
        origins: The position of a parameter, or the name of a variable.
        shared: The name, offset and size of each shared variable. A dynamic one has no size.
        may_wait: Whether a loop may poll what another block writes.
    """

    places: tuple[Position | None, ...]
    origins: tuple[int | str | None, ...]
    shared: tuple[tuple[str, int, int | None], ...]
    uses_heap: bool
    has_copies: bool = False
    has_invariant_loads: bool = False
    may_wait: bool = True


@dataclass(frozen=True)
class Layout:
    """What the runtime must know about compiled code.

    Attributes:
        shared_bytes: The static shared memory. The dynamic part starts there.
        local_bytes: The block's local memory, as a fixed part and a part for each thread.
        may_spin: Whether a block may wait for another.
        most_ops: About how many ops a thread runs at most, or None if it loops or calls the host.
        lanes: How many threads run as one vector.
        checks: None unless the code is checked.
        counters: None unless it is profiled.
        general_parts: For each part of vector code that runs thread by thread, the reason.
    """

    variables: tuple[str, ...]
    shared_bytes: int
    local_bytes: tuple[int, int]
    faults: tuple[FaultSite, ...]
    may_spin: bool
    most_ops: int | None
    lanes: int
    checks: Checks | None
    counters: Counters | None = None
    general_parts: tuple[str, ...] = ()


def argument_offsets(parameters: Sequence[Parameter]) -> list[int]:
    """Where each argument starts, and then where the last one ends.

    A memref is its address and then its dynamic sizes. Anything but a struct takes 8 bytes.
    """
    offsets: list[int] = []
    end = 0
    for parameter in parameters:
        offsets.append(end + -end % max(parameter.alignment, 8))
        words = 1 + parameter.shape.count(None)
        end = offsets[-1] + (parameter.size if parameter.kind == "struct" else 8 * words)
    return [*offsets, end]


def function_address(name: str) -> int:
    """The number that stands for a function's address: aligned, and outside any real memory."""
    digest = hashlib.sha256(name.encode(errors="replace")).digest()
    return 0x7F << 56 | int.from_bytes(digest[:7], "little") & ~15
