"""Keeps Python's garbage collector from going over the IR again and again. It loads no xDSL."""

import gc
from collections.abc import Generator
from contextlib import contextmanager

_THRESHOLD = 200_000
"""New objects between collections. IR is many small objects that live long."""


def collect_rarely() -> None:
    """For a process that is xptx's own."""
    gc.set_threshold(_THRESHOLD, 50, 1000)


@contextmanager
def rarely_collecting() -> Generator[None]:
    """It leaves alone a threshold that is higher or off, or that is set meanwhile."""
    usual, *older = gc.get_threshold()
    is_raised = 0 < usual < _THRESHOLD
    try:
        if is_raised:
            gc.set_threshold(_THRESHOLD, *older)
        yield
    finally:
        if is_raised and gc.get_threshold()[0] == _THRESHOLD:
            gc.set_threshold(usual, *gc.get_threshold()[1:])
