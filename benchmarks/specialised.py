"""Specialises nvcc's PTX on the block's size and on every number, and compares the code.

The first two figures are over nvcc's code for the source with those constants written in. The third
is instructions over those of nvcc's generic code. All are static counts, from one ptxas. The result
of each specialised kernel is checked on the CPU.
"""

import re
import tempfile
from pathlib import Path

import numpy as np
from gpu_cases import Kernel, check, chosen_kernels
from machine_code import ARCH, Row, counts, nvcc_ptx, print_table, spill_note, xptx_ptx

from xptx.runtime import load


def with_constants(kernel: Kernel) -> str:
    """The source, with all that specialising tells xptx at the start of the kernel's body."""
    text, block = kernel.source.read_text(), (*kernel.case.block, 1, 1)[:3]
    head = re.search(rf"KERNEL {kernel.name}\(([^)]*)\) {{", text)
    assert head is not None
    parameters = re.findall(r"(\w+)(?:,|$)", head[1])
    facts = [f"{parameters[at]} = {number};" for at, number in kernel.numbers.items()]
    facts.append(f"const dim3 blockDim{block};")
    facts += [f"__builtin_assume(threadIdx.{a} < {n});" for a, n in zip("xyz", block, strict=True)]
    bounded = head[0].replace("KERNEL", f"KERNEL __launch_bounds__({np.prod(block)})")
    return text.replace(head[0], " ".join((bounded, *facts)))


def compare(kernel: Kernel) -> Row:
    name, source, case = kernel
    generic = kernel.generic_ptx(ARCH)
    specialised = xptx_ptx(generic, kernel.specialisation)
    assert case.expected is not None
    result = np.zeros(case.expected.shape, case.expected.dtype)
    load(specialised)[name].launch(case.grid, case.block, result, *case.inputs)
    check(f"{name}, specialised,", result, case.expected)
    with tempfile.TemporaryDirectory() as work:
        (written_in := Path(work, source.name)).write_text(with_constants(kernel))
        theirs = counts(nvcc_ptx(written_in, "-I", source.parent), name)
    ours = counts(specialised, name)
    figures = [*ours.over(theirs), ours.instructions / counts(generic, name).instructions]
    return Row(name, figures, spill_note(ours, theirs))


def main() -> None:
    rows = map(compare, chosen_kernels(__doc__))
    print_table(("instructions", "registers", "over generic"), rows)


if __name__ == "__main__":
    main()
