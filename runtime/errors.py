"""What can go wrong once a kernel is to run."""

from ..dialects.errors import Position


class LaunchError(ValueError, TypeError):
    """A launch's sizes or arguments do not fit its kernel. Nothing has run."""


class DeviceError(RuntimeError):
    """There is no such device, or its driver reported a failure."""


class KernelFault(RuntimeError):
    """A kernel ended badly. What it had written until then stays written.

    Attributes:
        kind: `assert`, `trap`, `deadlock`, `stack-overflow` or `timeout`; from a GPU also
            `out-of-bounds` or `misaligned`.
        position: The file, line and column of the op, where known.
        block: The block's id along x, y and z, where known.
        thread: The thread's id within it, where known.
    """

    def __init__(
        self,
        kind: str,
        message: str,
        position: Position | None = None,
        block: tuple[int, ...] | None = None,
        thread: tuple[int, ...] | None = None,
    ):
        super().__init__(kind, message, position, block, thread)
        self.kind = kind
        self.message = message
        self.position = position
        self.block = block
        self.thread = thread

    def __str__(self) -> str:
        place = f"{self.position}: " if self.position else ""
        who = f" in block {self.block}, thread {self.thread}" if self.block else ""
        return f"{place}error: {self.kind}{who}: {self.message}"
