"""Runs a command in a child process, so that someone is left to explain a crash."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

_CRASHES = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGABRT", "SIGFPE", "SIGTRAP")


def supervised(command: Callable[[], int], advice: str) -> int:
    """Gives the command's exit status. Where there is no `fork`, it only runs the command."""
    if not hasattr(os, "fork"):
        return command()
    watched, held = os.pipe()
    signal.pthread_sigmask(signal.SIG_BLOCK, interrupts := {signal.SIGINT, signal.SIGUSR1})
    child = os.fork()
    # A terminal interrupts both processes and `kill` only the first, so the first passes it on.
    if child:
        signal.signal(signal.SIGINT, lambda _number, _frame: os.kill(child, signal.SIGUSR1))
    else:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGUSR1, signal.default_int_handler)
        os.close(held)
        threading.Thread(target=_end_with_parent, args=(watched,), daemon=True).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, interrupts)
    if not child:
        return command()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if status >= 0:
        return status
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    ending = f"crashed with {name}; {advice}" if name in _CRASHES else f"was ended by {name}"
    print(f"xptx-run: error: the run {ending}", file=sys.stderr)
    return 128 - status


def _end_with_parent(pipe: int) -> NoReturn:
    os.read(pipe, 1)
    os._exit(1)
