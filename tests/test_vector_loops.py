"""The loops that the vector path rolls up, unrolls or splits, against NumPy."""

import os
import re

import numpy as np
import pytest
from vector_support import before_a_hole, compiled, llvm_text

from support import transformed
from xptx.lowering.cpu import host
from xptx.runtime import KernelFault

pytestmark = pytest.mark.cuda_extra
needs_holes = pytest.mark.skipif(os.name != "posix", reason="it protects pages")

UNROLLED = """__global__ void k(unsigned* data, unsigned* out) {{
  __shared__ unsigned tile[64];
  unsigned t = threadIdx.x, a = t, b = 1, early = 0;
  #pragma unroll
  for (int i = 0; i < {trips}; ++i) {{
    tile[t] = data[t + 64 * i] + 3 * i;
    __syncthreads();
    unsigned sum = a * b + tile[63 - t];
    a = b, b = sum;
    if (i == {kept}) early = sum;
    __syncthreads();
  }}
  out[t] = a ^ b ^ early;
}}"""


@pytest.mark.parametrize("kept", [-1, 41])
def test_unrolled_code_becomes_a_loop_again(kept):
    source = UNROLLED.format(trips=100, kept=kept)
    data = np.random.default_rng(0).integers(0, 2**32, (100, 64), "u4")
    a, b, early = np.arange(64, dtype="u4"), np.ones(64, "u4"), 0
    for i, row in enumerate(data):
        a, b = b, a * b + row[::-1] + np.uint32(3 * i)
        early = b if i == kept else early
    compiled(source, 64).launch(1, 64, data, out := np.zeros(64, "u4"))
    assert out.tolist() == (a ^ b ^ early).tolist()
    vectorised = str(transformed(source, "kernel-specialise{block=64},kernel-vectorise"))
    assert vectorised.count("kernel.store") < 100


@pytest.mark.parametrize(
    ("of", "dtype", "block", "bits"),
    [
        ("int", "i4", 256, 512),
        ("int", "i4", 100, 256),
        ("short", "i2", 64, 512),
        ("double", "f8", 128, 256),
        ("int", "i4", 6, 128),
    ],
)
def test_a_block_scans_and_reduces_in_an_unrolled_loop(of, dtype, block, bits, monkeypatch, capfd):
    monkeypatch.setattr(host, "register_bits", lambda: bits)
    source = f"""__global__ void k({of}* data, {of}* totals) {{
      __shared__ {of} memory[300];
      {of}* sums = memory + 3;
      int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
      sums[t] = data[i];
      for (int gap = 1; gap < blockDim.x; gap *= 2) {{
        __syncthreads();
        {of} earlier = t >= gap ? sums[t - gap] : 0;
        __syncthreads();
        sums[t] += earlier;
      }}
      data[i] = sums[t];
      for (int left = blockDim.x; left > 1; left = (left + 1) / 2) {{
        __syncthreads();
        if (t < left / 2) sums[t] += sums[t + (left + 1) / 2];
      }}
      if (t == 0) totals[blockIdx.x] = sums[0];
    }}"""
    assert "realigned" in llvm_text(source, block)
    data = np.random.default_rng(0).integers(-3, 4, (5, block)).astype(dtype)
    expected = data.cumsum(axis=1)
    compiled(source, block).launch(5, block, data, totals := np.zeros(5, dtype))
    assert (data.tolist(), totals.tolist()) == (expected.tolist(), expected.sum(axis=1).tolist())
    assert not capfd.readouterr().err  # LLVM warns of a loop that it could not unroll.


@pytest.mark.parametrize(
    ("start", "loop", "gaps"),
    [
        (
            "if (t >= n) return;",
            "int gap = 32; gap > 0; gap /= blockDim.x / 32",
            (32, 16, 8, 4, 2, 1),
        ),
        ("", "int gap = 1, end = blockDim.x; gap < end; gap *= 2, end /= 2", (1, 2, 4)),
    ],
)
def test_llvm_is_not_asked_to_unroll_what_it_cannot_count(start, loop, gaps, capfd):
    source = f"""__global__ void k(int* data, int n) {{
      __shared__ int sums[64];
      int t = threadIdx.x;
      sums[t] = data[t];
      {start}
      for ({loop}) {{
        __syncthreads();
        if (t < gap) sums[t] += sums[t + gap];
      }}
      data[t] = sums[t];
    }}"""
    data = np.arange(64, dtype="i4") ** 2
    expected = data.copy()
    for gap in gaps:
        expected[:gap] += expected[gap : 2 * gap]
    compiled(source, 64).launch(1, 64, data, 50)
    assert (data.tolist(), capfd.readouterr().err) == (expected.tolist(), "")


@needs_holes
def test_the_next_tile_is_prefetched_but_never_read():
    source = """__global__ void k(float* a, float* b, float* c, int n) {
      __shared__ float left[8][8], right[8][8];
      int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 8 + y, column = blockIdx.x * 8 + x;
      float sum = 0, *own = b + y * n + column;
      for (int base = 0; base < n; base += 8, own += 8 * n) {
        left[y][x] = a[row * n + base + x];
        right[y][x] = *own;
        __syncthreads();
        for (int i = 0; i < 8; ++i) sum += left[y][i] * right[i][x];
        __syncthreads();
      }
      c[row * n + column] = sum + (own - b);
    }"""
    n = 24
    a, b = (before_a_hole(n * n, "f4").reshape(n, n) for _ in range(2))
    a[:], b[:] = np.random.default_rng(0).integers(-9, 9, (2, n, n))
    compiled(source, (8, 8)).launch((3, 3), (8, 8), a, b, c := np.zeros((n, n), "f4"), n)
    rows, columns = np.indices((n, n))
    assert c.tolist() == (a @ b + (n + rows % 8) * n + columns).tolist()


SPARSE = """__global__ void k(int* starts, int* columns, int* x, int* out, int mask) {
  int row = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
  for (int k = starts[row]; k < starts[row + 1]; ++k) sum = 3 * sum + x[columns[INDEX]];
  out[row] = sum;
}"""


@needs_holes
def test_the_loops_of_a_ragged_row_become_one():
    source, rng = SPARSE.replace("INDEX", "k"), np.random.default_rng(0)
    steps = np.append(rng.integers(-2, 12, 126), [70_000, 3])  # A row may end before it starts.
    starts = np.append(9, 9 + steps.cumsum()).astype("i4")
    columns, x = before_a_hole(starts[-1], "i4"), rng.integers(0, 99, 50, "i4")
    columns[:] = rng.integers(0, 50, columns.size)
    expected = [0] * 128
    for row in range(128):
        for term in x[columns[starts[row] : starts[row + 1]]].tolist():
            expected[row] = (3 * expected[row] + term) % 2**32
    compiled(source, 64).launch(2, 64, starts, columns, x, out := np.zeros(128, "i4"), 0)
    assert out.view("u4").tolist() == expected
    # One scalar loop for rows that are short, and one that polls for the others.
    assert len(re.findall(r"mul i32 %\w+, 3\n", llvm_text(source, 64))) == 2


def test_a_timeout_stops_a_long_ragged_row():
    source = SPARSE.replace("INDEX", "k & mask").replace("  for", "  #pragma unroll 1\n  for")
    starts, zeros = np.array([-(2**31), 2**31 - 1] * 33, "i4"), np.zeros(64, "i4")
    with pytest.raises(KernelFault, match="timeout"):
        compiled(source, 64).launch(1, 64, starts, zeros, zeros, zeros.copy(), 63, timeout=0.05)


@pytest.mark.parametrize("of", ["int", "unsigned"])
def test_a_gang_is_split_by_the_rows_of_a_flat_index(of):
    source = f"""__global__ void k(int* a, int* b, int* out, {of} first, {of} n, int depth) {{
      for (int t = threadIdx.x; t < 300; t += blockDim.x) {{
        {of} i = first + t, row = i / n, plane = i / (n + 9);
        if (t % 7 == 3) continue;
        int sum = plane, column = i % n;
        for (int k = 0; k < depth; ++k) sum += a[row + k + 200] * b[column + k + 200];
        out[t] = sum;
      }}
    }}"""
    assert re.search(r"icmp sge i32 %\w+, 16\n", llvm_text(source, 128))
    kernel, t = compiled(source, 128), np.arange(300)
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 700), "i4")
    for n in (1, 3, 15, 16, 17, 56, 64, 200):
        for first in (0, 77, -150)[: 3 if of == "int" else 2]:
            i = first + t
            row, plane, column = np.fix(i / n), np.fix(i / (n + 9)), np.fmod(i, n)
            terms = (a[row.astype(int) + k + 200] * b[column + k + 200] for k in range(5))
            kernel.launch(1, 128, a, b, out := np.zeros(300, "i4"), first, n, 5)
            assert out.tolist() == np.where(t % 7 == 3, 0, plane + sum(terms)).tolist()


def test_a_search_with_a_stack_runs_lane_by_lane():
    source = """__global__ void k(int* out) {
      int stack[16], depth = 0, leaves = 0;
      stack[depth++] = threadIdx.x % 13;
      while (depth) {
        int n = stack[--depth];
        if (n < 2) leaves += n;
        else stack[depth++] = n - 1, stack[depth++] = n - 2;
      }
      out[threadIdx.x] = leaves;
    }"""
    assert "masked.gather" not in llvm_text(source, 100)
    compiled(source, 100).launch(1, 100, out := np.zeros(100, "i4"))
    fibonacci = np.array([0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144])
    assert out.tolist() == fibonacci[np.arange(100) % 13].tolist()


@pytest.mark.parametrize("team", [16, 32])
def test_each_team_of_threads_sums_a_row_in_a_gang_of_its_own(team):
    source = f"""__global__ void k(int* starts, int* x, int* out) {{
      int i = blockIdx.x * blockDim.x + threadIdx.x, row = i / {team}, sum = 0;
      for (int k = starts[row] + i % {team}; k < starts[row + 1]; k += {team}) sum += x[k];
      out[i] = sum;
    }}"""
    rng, rows = np.random.default_rng(0), 256 // team
    starts = np.append(0, rng.integers(0, 200, rows).cumsum()).astype("i4")
    x, out = rng.integers(-99, 99, starts[-1], "i4"), np.zeros((rows, team), "i4")
    (kernel := compiled(source, 128)).launch(2, 128, starts, x, out)
    assert kernel.path.lanes <= team
    assert out.tolist() == [
        [row[n::team].sum() for n in range(team)] for row in np.split(x, starts[1:-1])
    ]


@pytest.mark.parametrize("block", [(128,), (100,), (8, 16)])
def test_the_last_lanes_of_a_loop_that_divides_end_one_by_one(block):
    source = """__global__ void k(int* out, int first) {
      int t = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x, n = first + t, d = 2;
      bool is_odd = false;
      if (t % 5 == 4) return;
      for (; d * d <= n && n % d; ++d) is_odd ^= n / d & 1;
      out[t] = is_odd ? -d : d;
    }"""

    def expected(n):
        d = next(d for d in range(2, n) if d * d > n or n % d == 0)
        return -d if sum(n // each for each in range(2, d)) % 2 else d

    out = np.zeros(4 * np.prod(block), "i4")
    compiled(source, block).launch(4, block, out, 10_000)
    assert "sdiv i32" in llvm_text(source, block)
    assert out.tolist() == [0 if t % 5 == 4 else expected(10_000 + t) for t in range(out.size)]
