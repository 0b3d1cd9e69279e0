"""What the tools share: reporting errors, and writing files safely."""

import os
import stat
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path

from ..runtime.errors import DeviceError, KernelFault, LaunchError, PassMismatch
from ..support.collecting import collect_rarely
from ..support.errors import CompileError, Position
from ..support.names import NoSuchName

_RECURSION_LIMIT = 10_000
"""xDSL recurses on the nesting of regions, some seven frames for each."""


def write_file(path: str, data: bytes) -> None:
    """Replaces a file in one step, so that a failure leaves the old one as it was."""
    target = Path(os.path.realpath(path))
    try:
        if target.exists() and not target.is_file():
            Path(path).write_bytes(data)
            return
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".xptx-") as work:
            new = Path(work, "output")
            new.write_bytes(data)
            if target.exists():
                new.chmod(stat.S_IMODE(target.stat().st_mode))
            new.replace(target)
    except OSError as error:
        raise CompileError(f"cannot write: {error.strerror}", Position(path)) from None


def _show_users_frames(cause: BaseException | None) -> None:
    """Whoever wrote a pass that crashed wants to see where, but not the frames that called it."""
    if cause is None or isinstance(cause, CompileError):
        return
    walked = list(traceback.walk_tb(cause.__traceback__))
    is_ours = [f.f_globals.get("__name__", "").startswith(("xptx.", "xdsl.")) for f, _ in walked]
    if not all(is_ours):
        frames = traceback.StackSummary.extract(iter(walked[is_ours.index(False) :]))
        print("".join(frames.format()), end="", file=sys.stderr)


def run_command(name: str, command: Callable[[], None]) -> int:
    """Gives the exit status. What the user can mend is a message, never a traceback."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    collect_rarely()

    def show_warning(message: object, *_: object) -> None:
        print(f"{name}: warning: {message}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            command()
        sys.stdout.flush()
    except (CompileError, KernelFault) as error:
        _show_users_frames(error.__cause__)
        print(error if error.position else f"{name}: {error}", file=sys.stderr)
        for note in getattr(error, "__notes__", ()):
            print(note, file=sys.stderr)
    except (LaunchError, DeviceError, NoSuchName, PassMismatch) as error:
        print(f"{name}: error: {error}", file=sys.stderr)
    except RecursionError:
        print(f"{name}: error: the input is nested too deeply", file=sys.stderr)
    except MemoryError:
        print(f"{name}: error: out of memory", file=sys.stderr)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    return 1
