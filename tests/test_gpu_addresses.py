"""Addresses that the lowering to PTX derives from each other must be those that were asked for."""

import itertools

import numpy as np
import pytest

from xptx.frontend import read
from xptx.lowering import to_ptx
from xptx.runtime import load


@pytest.mark.parametrize("width", [8, 16])
def test_a_narrow_index_wraps_around_before_it_is_widened(width):
    ptx = to_ptx(
        read(f"""kernel.func @k(%table: memref<65536xi32>, %out: memref<2xi32>, %i: i{width}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %middle = arith.constant 32768 : index
      %five = arith.constant 5 : i{width}
      %j = arith.addi %i, %five : i{width}
      %wide_i = arith.index_cast %i : i{width} to index
      %wide_j = arith.index_cast %j : i{width} to index
      %at_i = arith.addi %wide_i, %middle : index
      %at_j = arith.addi %wide_j, %middle : index
      %first = memref.load %table[%at_i] : memref<65536xi32>
      %second = memref.load %table[%at_j] : memref<65536xi32>
      memref.store %first, %out[%c0] : memref<2xi32>
      memref.store %second, %out[%c1] : memref<2xi32>
      kernel.return
    }}""")
    )
    table, out = np.arange(-32768, 32768 + 8, dtype="i4"), np.zeros(2, "i4")
    top = 2 ** (width - 1) - 1
    load(ptx)["k"].launch(1, 1, table, out, top)
    assert out.tolist() == [top, -top + 3]


@pytest.mark.parametrize("seed", range(3))
def test_elements_that_lie_rows_and_planes_apart(seed):
    rng = np.random.default_rng(seed)
    steps = rng.permutation(list(itertools.product(range(3), repeat=3)))[:14].tolist()
    lines = [f"%c{n} = arith.constant {n} : index" for n in range(14)]
    for axis in "xyz":
        lines.append(f"%{axis} = kernel.global_id {axis}")
        lines += [f"%{axis}{n} = arith.addi %{axis}, %c{n} : index" for n in range(3)]
    for n, (z, y, x) in enumerate(steps):
        lines.append(f"%v{n} = memref.load %a[%z{z}, %y{y}, %x{x}] : memref<?x?x?xi32>")
        lines.append(f"memref.store %v{n}, %out[%c{n}, %z, %y, %x] : memref<14x?x?x?xi32>")
    head = "kernel.func @k(%a: memref<?x?x?xi32>, %out: memref<14x?x?x?xi32>) {"
    ptx = to_ptx(read("\n".join((head, *lines, "kernel.return", "}"))))
    a, out = rng.integers(0, 2**31, (6, 8, 12), "i4"), np.zeros((14, 4, 6, 10), "i4")
    load(ptx)["k"].launch((2, 3, 2), (5, 2, 2), a, *a.shape, out, *out.shape[1:])
    assert (out == [a[z : z + 4, y : y + 6, x : x + 10] for z, y, x in steps]).all()
