"""Measures how the time and memory of `xptx-opt` grow when a generated kernel grows tenfold.

Each run is a process of its own. Time is CPU time, and memory is the peak resident size. What an
empty kernel costs is taken off both, so that starting up cannot flatter a ratio. LLVM runs in a
helper process, and is shown apart.
"""

import argparse
import atexit
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from scaling_shapes import SHAPES, Shape

PASSES = "kernel-specialise{block=64},kernel-structure,kernel-split-barriers"
ROUTES = {"ptx-ir": ("ptx", "mlir"), "ptx-ptx": ("ptx", "ptx"), "ir-ir": ("mlir", "mlir")}
MIB_PER_UNIT = 2**-20 if sys.platform == "darwin" else 2**-10


class Cost(NamedTuple):
    seconds: float
    mib: float
    llvm_seconds: float
    llvm_mib: float
    llvm_was_stopped: bool = False


def run_and_report(report: str, llvm_limit: str, *arguments: str) -> None:
    """Is `xptx-opt`, and writes its cost to a file once its helper has ended."""

    def write_report() -> None:
        own, llvm = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        costs = [(u.ru_utime + u.ru_stime, u.ru_maxrss * MIB_PER_UNIT) for u in (own, llvm)]
        Path(report).write_text(json.dumps([*costs[0], *costs[1]]))

    atexit.register(write_report)
    from xptx.lowering import nvptx
    from xptx.tools.opt import main

    if arguments[-1] == "ptx":
        # The helper inherits the limit on CPU time; this process then lifts its own.
        limits = resource.getrlimit(resource.RLIMIT_CPU)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (int(llvm_limit), limits[1]))
        nvptx.start()
        resource.setrlimit(resource.RLIMIT_CPU, limits)
    sys.exit(main(arguments))


class Bench:
    def __init__(self, work: Path, llvm_limit: int):
        self._work, self._llvm_limit = work, llvm_limit

    def cost(self, shape: Shape, n: int, route: str, repeats: int) -> Cost:
        """The median of each figure. IR as input is what the three passes make of the PTX."""
        language, target = ROUTES[route]
        source = self._work / "kernel.ptx"
        source.write_text(shape.ptx(n))
        if language == "mlir":
            self._run(source, source := source.with_suffix(".mlir"), "mlir")
        runs = [self._run(source, self._work / "output", target) for _ in range(repeats)]
        return Cost(*map(median_low, zip(*runs, strict=True)))

    def _run(self, source: Path, output: Path, target: str) -> Cost:
        report = self._work / "report.json"
        command = [sys.executable, __file__, "--child", report, str(self._llvm_limit)]
        done = subprocess.run(
            [*command, source, "-p", PASSES, "-o", output, "-t", target],
            capture_output=True,
            text=True,
            env={**os.environ, "XPTX_CACHE_DIR": "off"},
        )
        was_stopped = f"ended with status -{signal.SIGXCPU}" in done.stderr
        if done.returncode and not was_stopped:
            sys.exit(done.stderr or f"xptx-opt ended with status {done.returncode}")
        return Cost(*json.loads(report.read_text()), llvm_was_stopped=was_stopped)


def growth(empty: float, small: float, large: float, unit: str, is_least: bool = False) -> str:
    more = ">" if is_least else ""
    ratio = f"{more}{(large - empty) / (small - empty):.1f}x" if small > empty else "-"
    return f"{f'{more}{large - empty:.1f} {unit}':>11} {ratio:>7}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--route", action="append", choices=ROUTES, help="by default all")
    parser.add_argument("--divide", type=int, default=1, help="make all kernels this much smaller")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each kernel")
    parser.add_argument("--llvm-limit", type=int, default=60, metavar="SECONDS")
    options = parser.parse_args()
    if unknown := set(options.shapes) - set(SHAPES):
        parser.error(f"there is no shape {', '.join(sorted(unknown))}")
    titles = (f"{title:>19}" for title in ("time", "memory", "LLVM's time", "LLVM's memory"))
    print(f"{'':<24}", *titles)
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(Path(work), options.llvm_limit)
        for route in options.route or ROUTES:
            empty = bench.cost(SHAPES["chain"], 0, route, 3)
            for name in options.shapes or SHAPES:
                n = SHAPES[name].largest // options.divide // 10
                small, large = (
                    bench.cost(SHAPES[name], k * n, route, options.repeats) for k in (1, 10)
                )
                rows = zip(empty, small, large, ("s", "MiB") * 2, strict=False)
                cells = [
                    growth(*row, is_least=index > 1 and large.llvm_was_stopped)
                    for index, row in enumerate(rows)
                ]
                shown = cells if route == "ptx-ptx" else cells[:2]
                print(f"{name:<16}{route:<8}", *shown, flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        run_and_report(*sys.argv[2:])
    else:
        main()
