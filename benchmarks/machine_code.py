"""What the benchmarks on PTX share: the two compilers, static counts from ptxas, and a table."""

import re
import struct
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from cuda.pathfinder import find_nvidia_binary_utility

from xptx.dialects.context import make_context
from xptx.frontend import read
from xptx.lowering import to_ptx
from xptx.transforms.registry import parse_pipeline

KERNELS = Path(__file__).parent / "kernels"
EXAMPLES = Path(__file__).parent.parent / "examples"
ARCH = "sm_80"
_FREE_REGISTERS = 32
_NOP = 0x918
_IS_CODE = 4
_SECTION = np.dtype(
    {
        "names": ["flags", "at", "size"],
        "formats": ["<u8"] * 3,
        "offsets": [8, 24, 32],
        "itemsize": 64,
    }
)


class Counts(NamedTuple):
    instructions: int
    registers: int
    spilled_bytes: int

    def over(self, other: "Counts") -> list[float]:
        """Instructions and registers. Fewer than 32 gain no occupancy, so they count as 32."""
        registers = max(self.registers, _FREE_REGISTERS) / max(other.registers, _FREE_REGISTERS)
        return [self.instructions / other.instructions, registers]


def _nvidia(tool: str, arch: str, *arguments: str | Path) -> tuple[bytes, str]:
    """The file that a tool writes, and its log."""
    with tempfile.TemporaryDirectory() as work:
        output = Path(work, "output")
        command = [find_nvidia_binary_utility(tool) or tool, f"-arch={arch}", *arguments]
        done = subprocess.run([*command, "-o", output], capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{tool} failed:\n{done.stderr}")
        return output.read_bytes(), done.stderr


def nvcc_ptx(source: Path, *flags: str | Path, arch: str = ARCH) -> str:
    return _nvidia("nvcc", arch, "-ptx", *flags, source)[0].decode()


def xptx_ptx(source: str | Path, pipeline: str = "", arch: str = ARCH) -> str:
    module = read(source)
    for each in parse_pipeline(pipeline):
        each.apply(make_context(), module)
    return to_ptx(module, arch)


def _instructions(cubin: bytes) -> int:
    """An instruction has 16 bytes, with its opcode in the low 12 bits. NOPs are padding."""
    table, count = struct.unpack_from("<40xQ12xH", cubin)
    sections = np.frombuffer(cubin, _SECTION, count, table)
    code = b"".join(
        cubin[at : at + size] for flags, at, size in sections.tolist() if flags & _IS_CODE
    )
    return sum(word & 0xFFF != _NOP for (word,) in struct.iter_unpack("<H14x", code))


def counts(ptx: str, kernel: str | None = None) -> Counts:
    """Of one kernel, or else of all."""
    with tempfile.TemporaryDirectory() as work:
        (path := Path(work, "input.ptx")).write_text(ptx)
        cubin, log = _nvidia("ptxas", ARCH, "-v", *(["-e", kernel] if kernel else []), path)
    registers = map(int, re.findall(r"Used (\d+) registers", log))
    spills = map(int, re.findall(r"(\d+) bytes spill stores", log))
    return Counts(_instructions(cubin), max(registers), sum(spills))


def spill_note(ours: Counts, theirs: Counts) -> str:
    more = ours.spilled_bytes - theirs.spilled_bytes
    return f"spills {more} bytes more" if more > 0 else ""


class Row(NamedTuple):
    name: str
    figures: Sequence[float]
    note: str = ""


def print_table(titles: Sequence[str], rows: Iterable[Row]) -> None:
    """Prints each row as it comes, and then the geometric mean of each column."""

    def show(row: Row) -> Sequence[float]:
        figures = " ".join(f"{figure:>14.2f}" for figure in row.figures)
        print(f"{row.name:<20} {figures}  {row.note}".rstrip(), flush=True)
        return row.figures

    print(" " * 20, *(f"{title:>14}" for title in titles))
    columns = zip(*map(show, rows), strict=True)
    show(Row("geometric mean", [geometric_mean(column) for column in columns]))
