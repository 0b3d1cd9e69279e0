"""Times kernels on the CPU: xptx's two paths, and each OpenCL runtime that is given or installed.

Each contender has a process of its own. They take turns, and each one's result is checked.
"""

import argparse
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from cpu_cases import CASES, SOURCE, Case, opencl_source
from more_cases import MORE, MORE_SOURCE
from selection import add_names
from timing import seconds_of
from untuned_cases import UNTUNED, UNTUNED_SOURCE

TUNED = CASES | MORE
ROUNDS = 9
SHORTEST_ROUND = 0.01
"""A launch is repeated until a round has taken this many seconds."""

Launch = Callable[[], object]


def source_of(name: str) -> Path:
    return UNTUNED_SOURCE if name in UNTUNED else MORE_SOURCE if name in MORE else SOURCE


def on_xptx(name: str, case: Case, arguments: list[Any], vectorise: bool) -> tuple[str, Launch]:
    from xptx.runtime import load

    kernel = load(source_of(name), vectorise=vectorise)[name]
    label = "xptx" if vectorise else "general"
    return label, lambda: kernel.launch(case.grid, case.block, *arguments)


def on_opencl(name: str, case: Case, arguments: list[Any]) -> tuple[str, Launch]:
    import pyopencl as cl

    warnings.simplefilter("ignore", cl.CompilerWarning)
    devices = (device for platform in cl.get_platforms() for device in platform.get_devices())
    device = next(each for each in devices if each.type & cl.device_type.CPU)
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    kernel = cl.Kernel(cl.Program(context, opencl_source(source_of(name))).build(), name)
    values = [
        cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=each) if np.ndim(each) else each
        for each in arguments
    ]
    size = tuple(np.multiply(case.grid, case.block).tolist())
    label = "PoCL" if "PoCL" in device.platform.version else device.platform.name.split("(")[0]
    return label, lambda: kernel(queue, size, case.block, *values).wait()


def serve(runtime: str, name: str) -> None:
    """Prints its label, and then the best time of a round for each line that it reads."""
    case = (TUNED | UNTUNED)[name](np.random.default_rng(0))
    arguments = case.arguments()
    if runtime == "opencl":
        label, launch = on_opencl(name, case, arguments)
    else:
        label, launch = on_xptx(name, case, arguments, runtime == "vector")
    launch()
    if case.expected is not None:
        np.testing.assert_allclose(arguments[0], case.expected, rtol=1e-5)
    print(label, flush=True)
    for _ in sys.stdin:
        times: list[float] = []
        while sum(times) < SHORTEST_ROUND:
            times.append(seconds_of(launch))
        print(min(times), flush=True)


def race(contenders: list[tuple[str, str]], name: str) -> list[tuple[str, float]]:
    """The label and the best time of each contender."""
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes = [
            stack.enter_context(
                subprocess.Popen([python, __file__, "--serve", runtime, name], **pipes)
            )
            for python, runtime in contenders
        ]
        labels = [process.stdout.readline().strip() for process in processes]
        if not all(labels):
            sys.exit(f"{name}: a contender failed")
        best = [float("inf")] * len(processes)
        for _ in range(ROUNDS):
            for index, process in enumerate(processes):
                time.sleep(0.03)  # The last contender's threads may still be spinning.
                print(file=process.stdin, flush=True)
                best[index] = min(best[index], float(process.stdout.readline()))
    return list(zip(labels, best, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_names(parser, "kernel", TUNED | UNTUNED)
    parser.add_argument(
        "--opencl",
        action="append",
        default=[sys.executable] if find_spec("pyopencl") else [],
        metavar="PYTHON",
        help="a Python that has NumPy, pyopencl and a runtime for the CPU",
    )
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.serve, *options.names)
        return
    contenders = [(sys.executable, "vector"), (sys.executable, "general")]
    contenders += [(python, "opencl") for python in options.opencl]
    for title, cases in (("tuned", TUNED), ("untuned", UNTUNED)):
        if names := [name for name in options.names if name in cases]:
            print_table(title, names, contenders)


def print_table(title: str, names: list[str], contenders: list[tuple[str, str]]) -> None:
    ratios: list[list[float]] = []
    for name in names:
        (_, ours), *others = race(contenders, name)
        times = [seconds for _, seconds in others]
        labels = [label for label, _ in others]
        if len(times) > 2:
            times.append(min(times[1:]))
            labels.append("best OpenCL")
        if name == names[0]:
            print(f"{title:16}{'xptx, ms':>10}", *(f"{label:>12}" for label in labels))
        row = [seconds / ours for seconds in times]
        if name != "empty":
            ratios.append(row)
        print(f"{name:16}{ours * 1e3:10.3f}", *(f"{ratio:11.2f}x" for ratio in row), flush=True)
    if ratios:
        means = map(geometric_mean, zip(*ratios, strict=True))
        print(f"{'mean, not empty':26}", *(f"{mean:11.2f}x" for mean in means))


if __name__ == "__main__":
    main()
