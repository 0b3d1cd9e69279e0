"""A launch that resembles the one before it skips checks, but must see all that has changed."""

import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from xptx.runtime import KernelFault, LaunchError, load, program
from xptx.runtime.cpu import relaunch
from xptx.runtime.cpu.workers import Pool, core_count

pytestmark = pytest.mark.cuda_extra

SOURCE = """
struct Pair { int a; short b; };
__global__ void add(int* out, int n, Pair pair) {
  out[blockIdx.x * blockDim.x + threadIdx.x] += n + pair.a * pair.b;
  if (n == 99) __trap();
}
__global__ void clear(int* out) { out[blockIdx.x * blockDim.x + threadIdx.x] = 0; }"""
PAIR = np.dtype([("a", "i4"), ("b", "i2")], align=True)
NO_PAIR = np.zeros((), PAIR)[()]


@pytest.fixture
def launched():
    """A kernel that has run once with the sizes (2, 4), and the array that now holds ones."""
    kernel, out = load(SOURCE)["add"], np.zeros(8, "i4")
    kernel.launch(2, 4, out, 1, NO_PAIR)
    return kernel, out


def test_other_values_of_the_same_types_need_no_full_check(launched, monkeypatch):
    kernel, out = launched
    monkeypatch.delattr(program, "check_launch")
    other, pairs = np.zeros(8, "i4"), np.array([(2, 3)], PAIR)
    view = pairs[0]
    kernel.launch(2, 4, other, np.int32(-10), view)
    pairs["b"] = 100
    kernel.launch(2, 4, out, 1, view)
    assert (other.tolist(), out.tolist()) == ([-4] * 8, [202] * 8)


def test_a_struct_that_has_changed_in_place():
    kernel, out, pairs = load(SOURCE)["add"], np.zeros(1, "i4"), np.array([(2, 3)], PAIR)
    view = pairs[0]
    kernel.launch(1, 1, out, 0, view)
    pairs["a"] = 10
    kernel.launch(1, 1, out, 0, view)
    assert out == 36


@pytest.mark.parametrize(("of", "dtype"), [("int", "i4"), ("S", [("a", "i4")])])
def test_an_array_that_is_passed_by_value_and_changes_in_place(of, dtype):
    source = f"struct S {{ int a; }}; __global__ void k(int* out, {of} n) {{ *out = *(int*)&n; }}"
    kernel, out, value = load(source)["k"], np.zeros(1, "i4"), np.zeros((), dtype)
    for number in range(4):
        value[...] = number
        kernel.launch(1, 1, out, value)
        assert out == number


def test_an_array_that_has_moved(launched):
    kernel, out = launched
    out.resize(1 << 20, refcheck=False)
    out.resize(8, refcheck=False)
    kernel.launch(2, 4, out, 1, NO_PAIR)
    assert out.tolist() == [2] * 8


def test_the_same_array_with_other_memory():
    kernel, out = load(SOURCE)["clear"], np.ones(8, "i4")
    for _ in range(3):
        kernel.launch(2, 4, out)
    out.resize(1 << 20, refcheck=False)
    out[:] = 1
    kernel.launch(2, 4, out)
    assert out[:8].tolist() == [0] * 8


def test_the_same_array_when_it_is_read_only_or_of_another_type():
    kernel, out = load(SOURCE)["clear"], np.ones(8, "i4")
    kernel.launch(2, 4, out)
    out[:], out.flags.writeable = 1, False
    with pytest.raises(KernelFault, match="read-only"):
        kernel.launch(2, 4, out)
    out.flags.writeable, out.dtype = True, np.dtype("f4")
    with pytest.warns(UserWarning, match="holds float32"):
        kernel.launch(2, 4, out)


def test_the_same_array_in_another_shape():
    source = """kernel.func @k(%out: memref<?x?xindex>) {
      %zero = arith.constant 0 : index
      %rows = memref.dim %out, %zero : memref<?x?xindex>
      memref.store %rows, %out[%zero, %zero] : memref<?x?xindex>
      kernel.return
    }"""
    kernel, out = load(source)["k"], np.zeros((2, 6), "i8")
    for rows in (2, 3, 4):
        out.shape = rows, -1
        kernel.launch(1, 1, out)
        assert out[0, 0] == rows


def test_sizes_that_have_changed_in_place():
    kernel, out, grid = load(SOURCE)["add"], np.zeros(3, "i4"), [1]
    for grid[0] in (1, 2, 3):
        kernel.launch(grid, 1, out, 1, NO_PAIR)
    assert out.tolist() == [3, 2, 1]


def test_kernels_that_take_turns():
    kernels, out = load(SOURCE), np.zeros(1 << 16, "i4")
    for _ in range(3):
        kernels["add"].launch(1 << 10, 64, out, 1, NO_PAIR)
        kernels["clear"].launch(1 << 10, 32, out)
    assert out.tolist() == [0] * (1 << 15) + [3] * (1 << 15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({0: 2.0}, "grid is an integer"),
        ({2: np.zeros(16, "i4")[::2]}, "not contiguous"),
        ({2: np.zeros(8, ">i4")}, "big-endian"),
        ({3: 2**32}, "does not fit"),
        ({3: 1.0}, "takes an integer"),
        ({3: np.ones(2, "i4")}, "not an array"),
        ({5: 0}, "takes 3 arguments"),
    ],
)
def test_a_wrong_launch_after_a_right_one(launched, change, message):
    kernel, out = launched
    with pytest.raises(LaunchError, match=message):
        kernel.launch(*(dict(enumerate((2, 4, out, 1, NO_PAIR))) | change).values())
    assert out.tolist() == [1] * 8


def test_an_array_that_has_become_read_only(launched):
    kernel, out = launched
    out.flags.writeable = False
    with pytest.raises(KernelFault, match="read-only"):
        kernel.launch(2, 4, out, 1, NO_PAIR)
    assert out.tolist() == [1] * 8


def test_an_array_of_another_type_warns_each_time(launched):
    kernel, out = launched
    for _ in range(2):
        with pytest.warns(UserWarning, match="holds float32"):
            kernel.launch(2, 4, out.view("f4"), 1, NO_PAIR)


def test_a_fault_names_the_kernel_and_the_next_launch_runs(launched):
    kernel, out = launched
    with pytest.raises(KernelFault) as caught:
        kernel.launch(2, 4, out.copy(), 99, NO_PAIR)
    kernel.launch(2, 4, out, 1, NO_PAIR)
    assert (caught.value.kernel, out.tolist()) == (kernel.name, [2] * 8)


def test_no_array_is_kept_and_a_closed_program_refuses():
    with load(SOURCE) as kernels:
        kernel, out = kernels["clear"], np.ones(1 << 16, "i4")
        for _ in range(2):
            kernel.launch(1 << 10, 64, out)
        reference, out = weakref.ref(out), out.copy()
        assert reference() is None
    with pytest.raises(LaunchError, match="closed"):
        kernel.launch(1 << 10, 64, out)


@pytest.mark.skipif(core_count() < 2 or not os.path.isdir("/proc/self/task"), reason="needs Linux")
def test_workers_that_were_sent_to_another_core_keep_all_cores():
    kernel, out, cores = load(SOURCE)["add"], np.zeros(1 << 20, "i4"), os.sched_getaffinity(0)
    kernel.launch(1 << 12, 256, out, 1, NO_PAIR)
    try:
        for core in [*sorted(cores)[:2]] * 10:
            os.sched_setaffinity(0, {core})
            kernel.launch(1 << 12, 256, out, 1, NO_PAIR)
    finally:
        os.sched_setaffinity(0, cores)
    assert (out == 21).all()
    assert all(os.sched_getaffinity(int(each)) == cores for each in os.listdir("/proc/self/task"))


def test_a_program_that_is_closed_during_a_launch_refuses_the_next(monkeypatch):
    kernels, out, real = load(SOURCE), np.ones(4, "i4"), relaunch.keep
    monkeypatch.setattr(relaunch, "keep", lambda *given: kernels.close() or real(*given))
    kernels["clear"].launch(1, 4, out)
    with pytest.raises(LaunchError, match="closed"):
        kernels["clear"].launch(1, 4, out)


@pytest.mark.skipif(core_count() < 2, reason="there is one core")
def test_short_launches_of_another_thread_do_not_leave_a_long_one_on_one_core(monkeypatch):
    source = """__global__ void k(unsigned* out, int trips) {
      for (int i = 0; i < trips; i++) out[blockIdx.x] = out[blockIdx.x] * out[blockIdx.x] + 1;
    }"""
    kernel, out, teams, real = load(source)["k"], np.zeros(2, "u4"), [], Pool.offer
    with ThreadPoolExecutor(1) as pool:
        for _ in range(20):
            pool.submit(kernel.launch, 1, 1, out, 0).result()
    monkeypatch.setattr(Pool, "offer", lambda *given: teams.append(given[1]) or real(*given))
    kernel.launch(2, 1, out, 3)
    assert (teams, out.tolist()) == ([2], [5, 5])
