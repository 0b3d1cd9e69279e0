"""Lets a process fork while other threads compile. It loads no xDSL.

A child has only the thread that forked, so whatever the others held stays held: our locks, those of
LLVM and NVRTC, and Python's own for imports and cached properties. So a fork does three things:

- It waits for the compilations in progress, but only for a while, since a pass may itself be
  waiting for the fork.
- It waits without limit for the locks around native code.
- It resets our other locks in the child.
"""

import os
import threading
import time
from collections.abc import Generator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from weakref import WeakSet

from .collecting import rarely_collecting

_PATIENCE_SECONDS = 5
_POLL_SECONDS = 0.002

Lock = AbstractContextManager[object]

_reset_in_child: WeakSet[Any] = WeakSet()
_native_locks: list[Lock] = []
_compiling_threads: set[int] = set()
_gate = threading.RLock()
"""A fork holds it, so that no new compilation starts."""
_forking = threading.local()


def new_lock() -> Lock:
    """A re-entrant lock that is free in a child. What it guards must be valid at every moment."""
    lock = threading.RLock()
    _reset_in_child.add(lock)
    return lock


def new_native_lock() -> Lock:
    """A re-entrant lock that a fork waits for. Its holder takes no other lock of this module."""
    lock = threading.RLock()
    _native_locks.insert(0, lock)
    return lock


def wait_at_fork_for(lock: Lock) -> None:
    """Makes a fork wait for a library's own lock. It takes that after ours, as other code does."""
    _native_locks.append(lock)


@contextmanager
def compiling() -> Generator[None]:
    """Work that neither a fork nor the garbage collector should interrupt.

    It nests, and also serves as a decorator.
    """
    thread = threading.get_ident()
    if thread in _compiling_threads:
        yield
        return
    try:
        with _gate:
            _compiling_threads.add(thread)
        with rarely_collecting():
            yield
    finally:
        _compiling_threads.discard(thread)


def _before() -> None:
    held = _forking.held = ExitStack()
    held.enter_context(_gate)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while _compiling_threads - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    for lock in tuple(_native_locks):
        held.enter_context(lock)


def _after_in_child() -> None:
    _forking.held.close()
    _compiling_threads.intersection_update({threading.get_ident()})
    for lock in _reset_in_child:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before,
        after_in_parent=lambda: _forking.held.close(),
        after_in_child=_after_in_child,
    )
