"""Times checked runs beside Oclgrind's with --data-races, and measures the checker's memory.

Neither time includes compiling: xptx's is of a second launch, and from Oclgrind's the time of a
launch with one block is taken off.
"""

import multiprocessing
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xptx.runtime import load

SOURCE = Path(__file__).parent / "cpu_kernels" / "kernels.cu"


class Launch(NamedTuple):
    """Two arrays of ones go in, and each element of the output comes out as `result`."""

    grid: tuple[int, int]
    block: tuple[int, int]
    outputs: int
    inputs: int
    n: int
    result: int


def reduction(blocks: int) -> Launch:
    return Launch((blocks, 1), (256, 1), blocks, blocks * 512, blocks * 512, 512)


def product(blocks: int) -> Launch:
    n = 64 * blocks
    return Launch((blocks, blocks), (16, 16), n * n, n * n, n, n)


CASES: dict[str, tuple[Callable[[int], Launch], int, int]] = {
    "dot_product": (reduction, 512, 8192),
    "product_tiled": (product, 3, 12),
}
"""The launch of each kernel, its size for timing, and its size for memory."""


def prepared(name: str, launch: Launch) -> tuple[Callable[[], None], int]:
    """A function that runs the launch with checks, and the bytes of its arrays."""
    kernel, least = load(SOURCE, check=True)[name], CASES[name][0](1)
    arrays = [np.ones(size, "f4") for size in (launch.outputs, launch.inputs, launch.inputs)]
    kernel.launch(least.grid, least.block, *arrays, least.n)

    def run() -> None:
        kernel.launch(launch.grid, launch.block, *arrays, launch.n)
        assert (arrays[0] == launch.result).all()

    return run, sum(array.nbytes for array in arrays)


def best_time(action: Callable[[], object]) -> float:
    times: list[float] = []
    for _ in range(3):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def oclgrind_time(name: str, launch: Launch) -> float:
    threads = np.multiply(launch.grid, launch.block)
    lines = ["kernels.cl", name, *(f"{x} {y} 1" for x, y in (threads, launch.block))]
    sizes = (launch.outputs, launch.inputs, launch.inputs)
    lines += [*(f"<size={4 * size} float fill=1>" for size in sizes), f"<size=4 int> {launch.n}"]
    prelude = SOURCE.with_name("prelude.h").read_text()
    with tempfile.TemporaryDirectory() as work:
        Path(work, "kernels.cl").write_text(
            SOURCE.read_text().replace('#include "prelude.h"', prelude)
        )
        Path(work, "launch.sim").write_text("\n".join(lines) + "\n")

        def run() -> None:
            command = ["oclgrind-kernel", "--data-races", "launch.sim"]
            done = subprocess.run(command, cwd=work, capture_output=True, text=True, check=True)
            assert not done.stderr.strip(), done.stderr

        return best_time(run)


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def memory_ratio(name: str) -> float:
    """How far a launch raises the peak memory of a new process, over the size of its arrays."""
    make, _, size = CASES[name]
    run, touched = prepared(name, make(size))
    before = peak_bytes()
    run()
    return (peak_bytes() - before) / touched


def main() -> None:
    if shutil.which("oclgrind-kernel") is None:
        sys.exit("this needs Oclgrind")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        memory = dict(zip(CASES, pool.map(memory_ratio, CASES, 1), strict=True))
    print(f"{'':16}{'xptx, ms':>10}{'Oclgrind':>10}{'memory':>10}")
    for name, (make, size, _) in CASES.items():
        ours = best_time(prepared(name, make(size))[0])
        theirs = oclgrind_time(name, make(size)) - oclgrind_time(name, make(1))
        print(f"{name:16}{ours * 1e3:10.1f}{theirs / ours:9.0f}x{memory[name]:9.1f}x", flush=True)


if __name__ == "__main__":
    main()
