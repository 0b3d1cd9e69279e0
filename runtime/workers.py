"""The operating-system threads that run blocks. They stay between launches."""

import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ..lowering.abi import SCRATCH_ALIGNMENT


def core_count() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def aligned_zeros(size: int, alignment: int) -> np.ndarray[Any, np.dtype[np.uint8]]:
    """Zeroed bytes. The system gives them pages only as they are touched."""
    raw = np.zeros(size + alignment, np.uint8)
    start = -raw.ctypes.data % alignment
    return raw[start : start + size]


class Worker:
    """A thread with memory of its own. Whoever took it from `idle` starts it and waits for it."""

    def __init__(self):
        self._memory = aligned_zeros(0, 1)
        self._address = 0
        self._task: Callable[[], object] | None = None
        self._started = threading.Lock()
        self._started.acquire()
        self._done = threading.Event()
        self._done.set()
        threading.Thread(target=self._serve, name="xptx worker", daemon=True).start()

    def memory(self, size: int) -> int:
        """The address of at least `size` bytes, which hold whatever an earlier launch left."""
        if size > len(self._memory) or not self._address:
            self._memory = aligned_zeros(size, SCRATCH_ALIGNMENT)
            self._address = self._memory.ctypes.data
        return self._address

    def start(self, task: Callable[[], object]) -> None:
        self._task = task
        self._done.clear()
        self._started.release()

    def wait(self, seconds: float | None = None) -> bool:
        """Whether its task has ended within that time. A signal interrupts the wait."""
        return self._done.wait(seconds)

    def _serve(self) -> None:
        while self._started.acquire():
            try:
                assert self._task is not None
                self._task()
            finally:
                self._task = None
                self._done.set()


_idle: list[Worker] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def take(count: int) -> list[Worker]:
    """Workers that no other launch is using."""
    taken: list[Worker] = []
    while len(taken) < count:
        try:
            taken.append(_idle.pop())
        except IndexError:
            taken.append(Worker())
    return taken


def give_back(workers: list[Worker]) -> None:
    _idle.extend(reversed(workers))
