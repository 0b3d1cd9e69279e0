"""Takes nvcc's PTX through xptx, and compares the code and the compile time with nvcc's own.

Each figure is xptx's over nvcc's. Instructions and registers are static counts, from one ptxas.
"""

import argparse
import re
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from cuda.pathfinder import find_nvidia_binary_utility

from xptx.dialects.context import make_context
from xptx.frontend import read
from xptx.lowering import to_ptx
from xptx.transforms.registry import parse_pipeline

HERE = Path(__file__).parent
KERNELS = [*sorted(HERE.glob("kernels/*.cu")), HERE.parent / "examples" / "matmul.cu"]
ARCH = "sm_80"
NOP = 0x918
SECTION = np.dtype(
    {
        "names": ["flags", "at", "size"],
        "formats": ["<u8"] * 3,
        "offsets": [8, 24, 32],
        "itemsize": 64,
    }
)
IS_CODE = 4


def nvidia(tool: str, *arguments: str | Path) -> str:
    command = [find_nvidia_binary_utility(tool) or tool, f"-arch={ARCH}", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stderr


def instructions(cubin: bytes) -> int:
    """An instruction has 16 bytes, with its opcode in the low 12 bits. NOPs are padding."""
    table, count = struct.unpack_from("<40xQ12xH", cubin)
    sections = np.frombuffer(cubin, SECTION, count, table)
    code = b"".join(
        cubin[at : at + size] for flags, at, size in sections.tolist() if flags & IS_CODE
    )
    return sum(word & 0xFFF != NOP for (word,) in struct.iter_unpack("<H14x", code))


def assembled(ptx: Path) -> tuple[int, int]:
    """Instructions and registers. Fewer than 32 registers gain no occupancy, so count as 32."""
    cubin = ptx.with_suffix(".cubin")
    log = nvidia("ptxas", "-v", ptx, "-o", cubin)
    registers = map(int, re.findall(r"Used (\d+) registers", log))
    return instructions(cubin.read_bytes()), max(32, *registers)


def best_time(action: Callable[[], object]) -> float:
    times: list[float] = []
    for _ in range(3):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def ratios(source: Path, pipeline: str, work: Path) -> list[float]:
    theirs, ours = work / "nvcc.ptx", work / "xptx.ptx"

    def round_trip() -> None:
        module = read(theirs)
        for each in parse_pipeline(pipeline):
            each.apply(make_context(), module)
        ours.write_text(to_ptx(module, ARCH))

    their_time = best_time(lambda: nvidia("nvcc", "-ptx", source, "-o", theirs))
    our_time = best_time(round_trip)
    pairs = zip((*assembled(ours), our_time), (*assembled(theirs), their_time), strict=True)
    return [our / their for our, their in pairs]


def print_row(name: str, figures: list[float]) -> None:
    print(f"{name:<20}", *(f"{figure:>12.2f}" for figure in figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, default=KERNELS, metavar="FILE.cu")
    parser.add_argument("-p", "--passes", default="")
    options = parser.parse_args()
    print(" " * 20, *(f"{title:>12}" for title in ("instructions", "registers", "compile time")))
    rows: list[list[float]] = []
    with tempfile.TemporaryDirectory() as work:
        for source in options.sources:
            rows.append(ratios(source, options.passes, Path(work)))
            print_row(source.stem, rows[-1])
    print_row("geometric mean", [geometric_mean(column) for column in zip(*rows, strict=True)])


if __name__ == "__main__":
    main()
