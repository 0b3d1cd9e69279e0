"""The server's end of the connection to one thread of the program. See `native/channel.c`."""

import os
import select
import socket
import struct
from collections.abc import Sequence
from time import perf_counter

_RETURN, _READ, _WRITE, _READ_STRING, _GATHER, _CALL, _PRINT, _MAP, _OPEN = range(9)
_COMMAND = struct.Struct("5Q")
_REQUEST = struct.Struct("2I")
_BUFFER_BYTES = 1 << 16
_SPIN_SECONDS = 100e-6

CALL_HAS_RETURNED = (1 << 32) - 1
"""In the place of a function's number, with the result of a `call` as the argument."""


class Channel:
    """Each method raises `EOFError` or an `OSError` once the thread has gone.

    What needs no answer is only sent with the next thing that does.
    """

    def __init__(self, connection: socket.socket):
        self._socket = connection
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)
        self._unsent: list[bytes] = []

    def next_request(self) -> tuple[int, bytes]:
        """A function's number and its packed arguments. Nothing follows them until we answer."""
        self._flush_and_wait()
        data = self._socket.recv(_BUFFER_BYTES)
        if len(data) < _REQUEST.size:
            data += self._receive(_REQUEST.size - len(data))
        function, size = _REQUEST.unpack_from(data)
        if len(data) < _REQUEST.size + size:
            data += self._receive(_REQUEST.size + size - len(data))
        return function, data[_REQUEST.size :]

    def finish(self, error: int, is_sticky: bool) -> None:
        self._unsent.append(_COMMAND.pack(_RETURN, error, is_sticky, 0, 0))

    def read(self, address: int, size: int) -> bytes:
        if not size:
            return b""
        self._unsent.append(_COMMAND.pack(_READ, address, size, 1, 0))
        self._flush_and_wait()
        return self._receive(size)

    def read_rows(self, target: memoryview, address: int, rows: int, pitch: int) -> None:
        """Fills `target` with rows of equal size, which lie `pitch` bytes apart."""
        self._unsent.append(_COMMAND.pack(_READ, address, len(target) // rows, rows, pitch))
        self._flush_and_wait()
        self._receive_into(target)

    def write(self, address: int, data: bytes) -> None:
        self._unsent += (_COMMAND.pack(_WRITE, address, len(data), 1, 0), data)

    def write_rows(self, source: memoryview, address: int, rows: int, pitch: int) -> None:
        self._unsent.append(_COMMAND.pack(_WRITE, address, len(source) // rows, rows, pitch))
        if len(source) <= _BUFFER_BYTES:
            self._unsent.append(bytes(source))
        else:
            self._flush()
            self._socket.sendall(source)

    def string(self, address: int) -> bytes:
        self._unsent.append(_COMMAND.pack(_READ_STRING, address, 0, 0, 0))
        self._flush_and_wait()
        return self._receive(int.from_bytes(self._receive(8), "little"))

    def gather(self, pointers: int, sizes: Sequence[int], offset: int) -> bytes:
        """The values that an array of pointers leads to, without gaps between them.

        Unless it is 0, `offset` is that of the array's address among the call's arguments. Later
        calls with the same first argument may then bring the values along, after their arguments.
        """
        command = _COMMAND.pack(_GATHER, pointers, len(sizes), offset, 0)
        self._unsent += (command, struct.pack(f"{len(sizes)}H", *sizes))
        self._flush_and_wait()
        return self._receive(sum(sizes))

    def call(self, function: int, *words: int) -> None:
        """Starts a function of the program. It may make requests before `CALL_HAS_RETURNED`."""
        padded = (*words, 0, 0, 0)[:3]
        self._unsent += (_COMMAND.pack(_CALL, function, 0, 0, 0), struct.pack("3Q", *padded))

    def print(self, text: bytes) -> None:
        """Writes to the program's `stdout`, after what it has printed there itself."""
        self._unsent += (_COMMAND.pack(_PRINT, 0, len(text), 0, 0), text)

    def open(self, path: str) -> int:
        """Opens a file in the program, and gives its descriptor there or -1."""
        name = os.fsencode(path) + b"\0"
        self._unsent += (_COMMAND.pack(_OPEN, 0, len(name), 0, 0), name)
        self._flush_and_wait()
        return int.from_bytes(self._receive(4), "little", signed=True)

    def map_host_memory(self, address: int, size: int) -> None:
        """Waits until that is done, since another thread may get an address there right after."""
        self._unsent.append(_COMMAND.pack(_MAP, address, size, 0, 0))
        self.read(address, 1)

    def _flush(self) -> None:
        if self._unsent:
            self._socket.sendall(b"".join(self._unsent))
            self._unsent.clear()

    def _flush_and_wait(self) -> None:
        """Most answers come sooner than a sleeping thread would wake."""
        self._flush()
        deadline, poll = perf_counter() + _SPIN_SECONDS, self._poll.poll
        while not poll(0) and perf_counter() < deadline:
            os.sched_yield()

    def _receive(self, size: int) -> bytes:
        data = self._socket.recv(size, socket.MSG_WAITALL)
        if len(data) < size:
            rest = bytearray(size - len(data))
            self._receive_into(memoryview(rest))
            data += rest
        return data

    def _receive_into(self, target: memoryview) -> None:
        while target:
            if not (count := self._socket.recv_into(target, 0, socket.MSG_WAITALL)):
                raise EOFError
            target = target[count:]
