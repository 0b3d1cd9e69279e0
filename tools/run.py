"""`xptx-run`: launches a kernel once, and prints or saves its arrays."""

import argparse
import sys
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from ..dialects.names import resolve_kernel_name
from ..runtime import LaunchError, load
from .command import add_cuda_arguments, run_command, write_file
from .run_arguments import FORMS, parse_argument


def _sizes(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(size) for size in text.replace("x", ",").split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected sizes such as 8 or 16,16, not '{text}'"
        ) from None


def _saving(text: str) -> tuple[int, str]:
    position, _, path = text.partition("=")
    if not position.isdecimal() or not path:
        raise argparse.ArgumentTypeError(f"expected POSITION=FILE, such as 2=out.npy, not '{text}'")
    return int(position), path


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="xptx-run",
        description="Launches a kernel once. By default, prints the arrays that it changed.",
        epilog=f"forms of --arg:\n{FORMS}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("file", nargs="?", default="-", help="a .mlir, .ptx or .cu file; by default standard input")
    add("--kernel", help="the kernel's name, unless there is only one")
    add("--grid", type=_sizes, default=(1,), help="blocks, such as 8 or 4,4 (default 1)")
    add("--block", type=_sizes, default=(1,), help="threads in a block, likewise")
    add("--shared-bytes", type=int, default=0, metavar="N", help="dynamic shared memory")
    add("--arg", action="append", default=[], help="the next argument; see below")
    add("-p", "--passes", default="", metavar="PIPELINE", help="passes to run first")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--no-vectorise", action="store_true", help="take the general path on the CPU")
    add("--explain", action="store_true", help="say which path the CPU took, and why")
    add("--timeout", type=float, metavar="SECONDS", help="stop a kernel that runs longer")
    add("--seed", type=int, default=0, help="for random arrays (default 0)")
    add(
        "--print",
        type=int,
        action="append",
        default=[],
        metavar="POSITION",
        help="print this array in full",
    )
    add(
        "--save",
        type=_saving,
        action="append",
        default=[],
        metavar="POSITION=FILE",
        help="save this array as .npy",
    )
    add_cuda_arguments(parser)
    return parser


def _run(options: argparse.Namespace) -> None:
    random = np.random.default_rng(abs(options.seed))
    arguments: list[Any] = []
    for position, text in enumerate(options.arg):
        try:
            arguments.append(parse_argument(text, random))
        except ValueError as error:
            raise LaunchError(f"--arg {text} (parameter {position}): {error}") from None
    arrays: dict[int, np.ndarray[Any, Any]] = {
        position: array for position, array in enumerate(arguments) if isinstance(array, np.ndarray)
    }
    for position in (*options.print, *(position for position, _ in options.save)):
        if position not in arrays:
            raise LaunchError(
                f"argument {position} is not an array, so it cannot be printed or saved"
            )
    is_chosen = options.print or options.save
    before = {} if is_chosen else {position: array.tobytes() for position, array in arrays.items()}

    with load(
        _source(options.file),
        passes=options.passes,
        device=options.device,
        vectorise=not options.no_vectorise,
        include_dirs=options.include_dirs,
        defines=options.defines,
    ) as program:
        kernel = program[options.kernel or resolve_kernel_name(None, list(program))]
        kernel.launch(
            options.grid,
            options.block,
            *arguments,
            shared_bytes=options.shared_bytes,
            timeout=options.timeout,
        )
    if options.explain:
        how = f"took {kernel.path}" if kernel.path else "ran on the GPU"
        print(f"{kernel.name} {how}", file=sys.stderr)

    for position in options.print or [p for p, old in before.items() if arrays[p].tobytes() != old]:
        threshold = sys.maxsize if options.print else 1000
        shown = np.array2string(
            arrays[position], 100, threshold=threshold, floatmode="unique", suppress_small=True
        )
        print(f"arg {position}:{chr(10) if chr(10) in shown else ' '}{shown}")
    for position, path in options.save:
        np.save(data := BytesIO(), arrays[position])
        write_file(path, data.getvalue())


def _source(file: str) -> Any:
    if file != "-":
        return Path(file)
    from ..frontend.source import Source

    return Source.from_stream("<stdin>", sys.stdin.buffer)


def _attach_values(arguments: Sequence[str]) -> list[str]:
    """`--arg -1e3` as `--arg=-1e3`, which argparse would otherwise take for an option."""
    words = iter(arguments)
    return [f"--arg={next(words, '')}" if word == "--arg" else word for word in words]


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(_attach_values(sys.argv[1:] if arguments is None else arguments))
    return run_command("xptx-run", lambda: _run(options))


if __name__ == "__main__":
    sys.exit(main())
