"""What a program asks of the device that it runs on."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from .arguments import Launch
from .cpu.paths import CpuPath
from .description import Variable
from .errors import FaultLog
from .variants import Variant

if TYPE_CHECKING:
    from .cpu.relaunch import Relaunch
    from .profile.recording import Recorded

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


class Outcome(NamedTuple):
    """How a launch ran, and what it counted if its code is profiled.

    `keep` takes the caller's sizes and arguments, and gives what can repeat the launch.
    """

    seconds: float
    path: CpuPath | None = None
    recorded: "Recorded | None" = None
    keep: "Callable[[Sequence[object], Sequence[object]], Relaunch | None] | None" = None


class Device(Protocol):
    """The CPU or a GPU, with one program's code and variables on it."""

    most_shared_bytes: int
    log: FaultLog

    def launch(self, variant: Variant, launch: Launch) -> Outcome:
        """Builds the variant if this is its first launch, runs it, and waits for its end."""
        ...

    def prepare(self, variant: Variant, launch: Launch) -> None:
        """Builds the code that the launch would run. Its arguments do not matter."""
        ...

    def address(self, variable: Variable) -> int:
        """Where the variable lies in the device's memory."""
        ...

    def read(self, variable: Variable) -> Bytes:
        """The variable's memory, or a read-only copy of it."""
        ...

    def write(self, variable: Variable, data: bytes) -> None: ...

    def can_run(self) -> bool:
        """False once the device has failed for good, or while a kernel runs on past its timeout."""
        ...

    def close(self) -> None: ...
