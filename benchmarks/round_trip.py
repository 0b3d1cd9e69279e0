"""Takes nvcc's PTX through xptx, and compares the code and the compile time with nvcc's own.

Each figure is xptx's over nvcc's. Instructions and registers are static counts, from one ptxas.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

from machine_code import (
    EXAMPLES,
    KERNELS,
    Row,
    counts,
    nvcc_ptx,
    print_table,
    spill_note,
    xptx_ptx,
)

SOURCES = [*sorted(KERNELS.glob("*.cu")), EXAMPLES / "matmul.cu"]


def timed(compile_ptx: Callable[[], str]) -> tuple[str, float]:
    """The PTX, and the best of three times."""
    ptx, times = "", list[float]()
    for _ in range(3):
        start = time.perf_counter()
        ptx = compile_ptx()
        times.append(time.perf_counter() - start)
    return ptx, min(times)


def compare(source: Path, pipeline: str) -> Row:
    their_ptx, their_time = timed(lambda: nvcc_ptx(source))
    our_ptx, our_time = timed(lambda: xptx_ptx(their_ptx, pipeline))
    ours, theirs = counts(our_ptx), counts(their_ptx)
    return Row(source.stem, [*ours.over(theirs), our_time / their_time], spill_note(ours, theirs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, default=SOURCES, metavar="FILE.cu")
    parser.add_argument("-p", "--passes", default="")
    options = parser.parse_args()
    rows = (compare(source, options.passes) for source in options.sources)
    print_table(("instructions", "registers", "compile time"), rows)


if __name__ == "__main__":
    main()
