"""The process that serves one process of the command, with a thread for each of its threads."""

import ctypes
import json
import os
import select
import socket
import struct
import sys
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ...support.collecting import collect_rarely
from ...support.names import plain_name
from ..errors import DeviceError
from . import api
from .calls import Caller, Interface
from .channel import Channel
from .libraries import PRELOADED
from .machine import Machine
from .modules import Module
from .session import Session
from .settings import Settings
from .summary import Summary

_REGISTERED = api
_STACK_BYTES = 64 << 20
"""xDSL recurses on the nesting of regions."""
_RECURSION_LIMIT = 10_000
_NEAR = 1 << 32


class Server:
    """`lifeline` becomes readable when the command has ended. The summary goes to `reports`."""

    def __init__(self, settings: Settings, folder: Path, lifeline: int, reports: int):
        self._settings, self._folder = settings, folder
        self._lifeline, self._reports = lifeline, reports
        self._summary = Summary()
        self._session: Session | None = None
        self._ending = threading.Lock()

    def serve(self, control: socket.socket) -> NoReturn:
        """The program sends the file for host memory, and then a socket for each of its threads."""
        host_file = self._next_descriptor(control)
        first = self._next_descriptor(control)  # Many processes never make a call.
        try:
            interface, session = self._start(control, host_file)
        except DeviceError as error:
            self._summary.error(error)
            self._end()
        descriptor = first
        while True:
            channel = Channel(socket.socket(fileno=descriptor))
            caller = Caller(session, interface, channel)
            threading.Thread(target=_serve_thread, args=(caller,), daemon=True).start()
            descriptor = self._next_descriptor(control)

    def _next_descriptor(self, control: socket.socket) -> int:
        ready, _, _ = select.select([control, self._lifeline], [], [])
        with suppress(OSError):
            if control in ready and (descriptors := socket.recv_fds(control, 1, 1)[1]):
                return descriptors[0]
        return self._end()

    def _start(self, control: socket.socket, host_file: int) -> tuple[Interface, Session]:
        sys.setrecursionlimit(_RECURSION_LIMIT)
        collect_rarely()
        threading.stack_size(_STACK_BYTES)
        warnings.showwarning = self._show_warning
        if self._settings.device == "cpu":
            machine = Machine(self._settings, host_file)
            self._on_crash = ctypes.CFUNCTYPE(None, ctypes.c_size_t)(self._explain_crash)
            ctypes.CDLL(str(self._folder / "lib" / PRELOADED)).xptx_on_crash(self._on_crash)
        else:
            from .gpu import GpuMachine

            machine = GpuMachine(host_file)
        (process,) = struct.unpack(
            "i", control.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4)
        )
        self._session = Session(self._settings, machine, process, self._summary)
        return Interface(self._folder), self._session

    def _show_warning(self, message: object, *_: object) -> None:
        self._summary.warn(message)

    def _explain_crash(self, address: int) -> NoReturn:
        """Runs on the thread that has crashed. The program's calls then all fail."""
        self._ending.acquire()
        session = self._session
        assert session is not None
        where = f"the address {address:#x}, which is in no allocation"
        nearest = session.memory.at_or_before(address)
        if nearest and address - nearest.start < _NEAR:
            where += f"; it is at offset {address - nearest.start} of {nearest.title}"
        if session.running is None:
            self._summary.error(f"xptx crashed at {where}")
        else:
            advice = "--check names the line" if not self._settings.check else "look at its printf"
            advice += ". Kernels cannot reach the host's own memory unless it is registered"
            self._summary.error(f"{plain_name(session.running)} used {where}; {advice}")
        self._report()

    def _end(self) -> NoReturn:
        self._ending.acquire()
        if self._session and self._session.lock.acquire(timeout=0.1):  # A kernel may never end.
            with suppress(DeviceError):
                for module in Module.all():
                    for unit in module.opened_units():
                        unit.add_counters()
        self._report()

    def _report(self) -> NoReturn:
        os.write(self._reports, json.dumps(self._summary.to_data()).encode() + b"\n")
        with suppress(OSError, ValueError):
            print(end="", file=sys.__stdout__, flush=True)  # What a pass has printed.
        os._exit(0)


def _serve_thread(caller: Caller) -> None:
    with suppress(EOFError, ConnectionError):
        caller.serve()
