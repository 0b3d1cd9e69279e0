"""A kernel that LLVM is slow to optimise starts on quick code, and switches when that pays."""

import numpy as np
import pytest

from xptx.lowering.cpu import host
from xptx.runtime import KernelFault, load
from xptx.runtime.cpu import device, native
from xptx.transforms.cpu.vectorise import costs

SOURCE = """kernel.func @k(%counts: memref<?xi32>, %trips: index) {
  %zero = arith.constant 0 : index
  %step = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %i = kernel.global_id x
  scf.for %trip = %zero to %trips step %step {
    %old = kernel.atomic add %one to %counts[%i] : i32 -> memref<?xi32>
  }
  kernel.return }"""


@pytest.fixture
def builds(monkeypatch):
    """Whether each object file so far was built quickly."""
    monkeypatch.setattr(costs, "_MOST_WEIGHT_WAITED_FOR", -1)
    monkeypatch.setattr(device, "_MOST_QUICK_SECONDS", 1e9)
    monkeypatch.setattr(native, "_LONGEST_WAIT", 60)
    found, real = [], host.compile_object
    monkeypatch.setattr(
        host, "compile_object", lambda text, quickly: found.append(quickly) or real(text, quickly)
    )
    return found


def counted(kernel, blocks, trips):
    kernel.launch(blocks, 32, counts := np.zeros(32 * blocks, "i4"), trips)
    return set(counts.tolist())


def test_code_is_optimised_once_it_has_run_for_long_enough(builds, monkeypatch):
    kernel = load(SOURCE)["k"]
    assert (counted(kernel, 5, 3), counted(kernel, 1, 2), builds) == ({3}, {2}, [True])
    monkeypatch.setattr(device, "_MOST_QUICK_SECONDS", 0)
    assert (counted(kernel, 5, 3), counted(kernel, 1, 2), builds) == ({3}, {2}, [True, False])


def test_a_long_launch_switches_and_runs_each_block_once(builds, monkeypatch):
    monkeypatch.setattr(native, "_LONGEST_WAIT", 0.001)
    assert (counted(load(SOURCE)["k"], 4000, 500), builds) == ({500}, [True, False])


def test_compiling_ahead_optimises_and_the_cache_keeps_that(builds, monkeypatch, tmp_path):
    monkeypatch.setenv("XPTX_CACHE_DIR", str(tmp_path))
    load(SOURCE)["k"].compile(1, 32)
    assert builds == [False]
    assert (counted(load(SOURCE)["k"], 5, 3), builds) == ({3}, [False])


def test_a_timeout_stops_quick_code(builds):
    with pytest.raises(KernelFault, match="timeout"):
        load(SOURCE)["k"].launch(9, 32, np.zeros(9 * 32, "i4"), 2**60, timeout=0.05)
    assert builds == [True]
