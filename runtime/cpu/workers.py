"""The operating-system threads that run blocks, and their memory. Both stay between launches."""

import ctypes
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from ...lowering.cpu.abi import (
    ACQUIRE,
    ARGUMENT_BYTES,
    COLLECT,
    OFFER,
    RELEASE,
    SCRATCH_ALIGNMENT,
    SERVE,
    Control,
    Seat,
    Slot,
)

_NO_CONTROL = bytes(8 * Control.COUNT)
_WORD = ctypes.c_int64
_new_lock = ctypes.PYFUNCTYPE(_WORD)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, _WORD, _WORD, ctypes.c_int)((ACQUIRE, ctypes.pythonapi))
_release = ctypes.PYFUNCTYPE(None, _WORD)((RELEASE, ctypes.pythonapi))
LOCK_FUNCTIONS = {ACQUIRE: _acquire, RELEASE: _release}


def core_count() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def aligned_zeros(size: int, alignment: int) -> np.ndarray[Any, np.dtype[np.uint8]]:
    """Zeroed bytes. The system gives them pages only as they are touched."""
    raw = np.zeros(size + alignment, np.uint8)
    start = -raw.ctypes.data % alignment
    return raw[start : start + size]


class GrowingBuffer:
    """Aligned bytes that grow on demand. They hold whatever an earlier launch left."""

    def __init__(self, size: int):
        self.size = -1
        self.reserve(size)

    def reserve(self, size: int) -> int:
        """The address of at least `size` bytes."""
        if size > self.size:
            array = aligned_zeros(max(size, 1), SCRATCH_ALIGNMENT)
            self.address, self.bytes = array.ctypes.data, array.data
            self.size = size
        return self.address


class ThreadMemory:
    """What an operating-system thread needs to run blocks.

    Attributes:
        context: The words that native code is called with. See `Slot`.
        scratch: The shared and the local memory of one block.
    """

    def __init__(self):
        self.context = GrowingBuffer(8 * Slot.COUNT)
        self.scratch = GrowingBuffer(0)


class Handover:
    """The native functions that `abi` describes, from their addresses."""

    def __init__(self, addresses: Mapping[str, int]):
        self.serve, self.offer, self.collect = (
            ctypes.CFUNCTYPE(_WORD, *[_WORD] * count)(addresses[name])
            for name, count in ((SERVE, 1), (OFFER, 4), (COLLECT, 4))
        )


class Worker(ThreadMemory):
    """A thread that runs what it is offered until the process ends.

    Attributes:
        job: What it calls if it is offered no native function. It is None once that has ended.
    """

    def __init__(self):
        super().__init__()
        self.job: Callable[[], object] | None = None
        self.seat = (_WORD * Seat.COUNT)()
        self.seat[Seat.CONTEXT], self.seat[Seat.CORE] = self.context.address, -1
        self.thread_id = 0
        for word in (Seat.OFFERED, Seat.DONE):
            self.seat[word] = _new_lock()
            _acquire(self.seat[word], 0, 0)


class Pool:
    """The threads and the memory that one launch at a time runs on.

    Attributes:
        control: The memory that all its threads share. `words` is a view of it; see `Control`.
        arguments: The kernel's packed arguments.
        caller: For the thread that launches, which may run blocks too.
        first_seat: The address of the first worker's seat, if there is one.
        filled_for: Stands for the launches that the threads' contexts suit, if any.
        kept_alive: Holds a launch's memory, in case a second Ctrl-C ends the caller's wait.
    """

    def __init__(self, handover: Handover):
        self.control = GrowingBuffer(8 * Control.COUNT)
        self.words = self.control.bytes.cast("q")
        self.arguments = GrowingBuffer(ARGUMENT_BYTES)
        self.caller = ThreadMemory()
        self.first_seat = 0
        self.filled_for: object = None
        self.kept_alive: object = None
        self.collect = handover.collect
        self._handover = handover
        self._workers: list[Worker] = []

    def prepare(self, arguments: bytes | bytearray, kept_alive: object) -> None:
        """Resets the control for a launch with these packed arguments, which must have room."""
        self.control.bytes[:] = _NO_CONTROL
        self.arguments.bytes[: len(arguments)] = arguments
        self.kept_alive = kept_alive

    def workers(self, count: int) -> list[Worker]:
        while len(self._workers) < count:
            worker = Worker()
            thread = threading.Thread(None, self._serve, "xptx worker", [worker], daemon=True)
            thread.start()
            worker.thread_id = thread.native_id or 0
            if self._workers:
                self._workers[-1].seat[Seat.NEXT] = ctypes.addressof(worker.seat)
            else:
                self.first_seat = ctypes.addressof(worker.seat)
            self._workers.append(worker)
        return self._workers[:count]

    def offer(self, team: int, function: int, sharers: int) -> None:
        """Wakes the first `team` workers, of which `sharers` may stay on the caller's core.

        Linux tends to wake a thread on the core where it slept, even if that is busy and another
        is idle. It would then wait there for some milliseconds.
        """
        core = self._handover.offer(self.first_seat, team, function, sharers)
        if core < 0:
            return
        moved = [each for each in self._workers[:team] if not each.seat[Seat.IS_OWED]][sharers:]
        with ExitStack() as restoring:
            for worker in moved:
                with suppress(OSError):  # It may have no other core.
                    allowed = os.sched_getaffinity(worker.thread_id)
                    restoring.callback(os.sched_setaffinity, worker.thread_id, allowed)
                    os.sched_setaffinity(worker.thread_id, allowed - {core})
            self._handover.offer(self.first_seat, team, function, team)

    def _serve(self, worker: Worker) -> None:
        while True:
            self._handover.serve(ctypes.addressof(worker.seat))
            try:
                assert worker.job is not None
                worker.job()
            finally:
                worker.job = None
                _release(worker.seat[Seat.DONE])


_idle: list[Pool] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def take_pool(handover: Handover) -> Pool:
    """An idle pool or a new one, which is the caller's alone until `return_pool`."""
    try:
        return _idle.pop()
    except IndexError:
        return Pool(handover)


def return_pool(pool: Pool) -> None:
    pool.kept_alive = None
    _idle.append(pool)
