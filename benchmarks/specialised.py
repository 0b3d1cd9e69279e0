"""Specialises nvcc's PTX on the block's size and on every number, and compares the code.

The first two figures are over nvcc's code for the source with those constants written in. The third
is instructions over those of nvcc's generic code. All are static counts, from one ptxas. The result
of each specialised kernel is checked on the CPU.
"""

import re
import tempfile
from pathlib import Path

import numpy as np
from gpu_cases import Binding, Kernel, check, chosen_kernels
from machine_code import Row, counts, nvcc_ptx, print_table, spill_note, xptx_ptx

from xptx.runtime import load

TITLES = "instructions", "registers", "over generic"


def alone(binding: Binding) -> str:
    """The source without its other kernels."""
    prelude, *kernels = re.split(r"(?m)^(?=KERNEL )", binding.source.read_text())
    return prelude + next(text for text in kernels if text.startswith(f"KERNEL {binding.name}("))


def with_constants(binding: Binding) -> str:
    """The same, with all that specialising tells xptx at the start of the kernel's body."""
    text, block = alone(binding), (*binding.block, 1, 1)[:3]
    head = re.search(rf"KERNEL {binding.name}\(([^)]*)\) {{", text)
    assert head is not None
    parameters = re.findall(r"(\w+)(?:,|$)", head[1])
    facts = [f"{parameters[at]} = {number};" for at, number in binding.numbers.items()]
    facts.append(f"const dim3 blockDim{block};")
    facts += [f"__builtin_assume(threadIdx.{a} < {n});" for a, n in zip("xyz", block, strict=True)]
    bounded = head[0].replace("KERNEL", f"KERNEL __launch_bounds__({np.prod(block)})")
    return text.replace(head[0], " ".join((bounded, *facts)))


def compiled(text: str, beside: Path) -> str:
    with tempfile.TemporaryDirectory() as work:
        (source := Path(work, beside.name)).write_text(text)
        return nvcc_ptx(source, "-I", beside.parent)


def compare(binding: Binding) -> tuple[Row, str]:
    """The figures, and xptx's PTX."""
    generic = compiled(alone(binding), binding.source)
    specialised = xptx_ptx(generic, binding.specialisation)
    ours, theirs = counts(specialised), counts(compiled(with_constants(binding), binding.source))
    figures = [*ours.over(theirs), ours.instructions / counts(generic).instructions]
    return Row(binding.name, figures, spill_note(ours, theirs)), specialised


def checked(kernel: Kernel) -> Row:
    name, _, case = kernel
    row, specialised = compare(kernel.binding)
    assert case.expected is not None
    result = np.zeros(case.expected.shape, case.expected.dtype)
    load(specialised)[name].launch(case.grid, case.block, result, *case.inputs)
    check(f"{name}, specialised,", result, case.expected)
    return row


def main() -> None:
    print_table(TITLES, map(checked, chosen_kernels(__doc__)))


if __name__ == "__main__":
    main()
