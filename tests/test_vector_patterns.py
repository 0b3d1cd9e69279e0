"""The vector path's faster forms of accesses, against NumPy."""

import os
from itertools import product

import numpy as np
import pytest
from vector_support import before_a_hole, compiled, llvm_text

from xptx.lowering.cpu import host

pytestmark = pytest.mark.cuda_extra
TYPES = {"char": "i1", "short": "i2", "int": "i4", "long long": "i8"}


@pytest.mark.skipif(os.name != "posix", reason="it protects pages")
@pytest.mark.parametrize(
    ("of", "fields", "pitch", "bits"),
    [
        ("char", 3, 3, 256),
        ("char", 2, "pitch", 512),
        ("short", 5, 7, 512),
        ("int", 3, 3, 512),
        ("int", 3, 6, 256),
        ("int", 1, 8, 512),
        ("int", 1, 2, 512),
        ("short", 3, -5, 512),
        ("long long", 2, 5, 512),
        ("int", 7, "pitch", 256),
        ("int", 4, "pitch", 512),
        ("int", 2, -2, 128),
        ("long long", 3, 40, 256),
    ],
)
def test_a_thread_moves_neighbouring_values(of, fields, pitch, bits, monkeypatch):
    monkeypatch.setattr(host, "register_bits", lambda: bits)
    source = f"""__global__ void k({of}* in, {of}* out, int n, int pitch, int first) {{
      int t = threadIdx.x, at = first + t * {pitch};
      if (t >= n) return;
      {of} own[{fields}];
      for (int i = 0; i < {fields}; ++i) own[i] = in[at + i];
      for (int i = {fields} - 1; i >= 0; --i) out[at + i] = own[{fields} - 1 - i] + i;
    }}"""
    kernel, step = compiled(source, 64), 11 if pitch == "pitch" else pitch
    for n in (64, 37):
        starts = np.arange(n)[:: np.sign(step)] * abs(step)
        data, out = (before_a_hole(starts.max() + fields, TYPES[of]) for _ in range(2))
        data[:], places = np.arange(data.size) % 101, starts[:, None] + np.arange(fields)
        expected = np.zeros_like(out)
        expected[places] = data[places][:, ::-1] + np.arange(fields)
        kernel.launch(1, 64, data, out, n, step, int(starts[0]))
        assert (kernel.path.name, out.tolist()) == ("vector", expected.tolist())


def test_accesses_are_not_merged_across_one_that_may_overlap():
    source = """__global__ void k(int* a, int* b) {
      int at = 4 * threadIdx.x, first = a[at];
      b[at + 1] = first + 1;
      b[at + 2] = a[at + 1] + 1;
      a[at + 2] *= 2;
      b[at + 3] = a[at + 2] + 1;
    }"""
    data = np.arange(256, dtype="i4") * 10
    first = data[::4].copy()
    compiled(source, 64).launch(1, 64, data, data)
    expected = np.stack([first, first + 1, 2 * first + 4, 2 * first + 5], axis=1)
    assert data.tolist() == expected.ravel().tolist()


def test_indices_in_a_few_runs():
    source = """__global__ void k(int* in, int* out, int shift, int n, int step) {
      int t = threadIdx.x;
      if (t % step == 0) out[(t + shift) % n + t / n * n] = in[min(max(t - shift, 0), n - 1)];
    }"""
    kernel, data = compiled(source, 128), np.arange(1, 129, dtype="i4")
    for shift, n, step in ((0, 128, 1), (1, 128, 1), (2, 64, 3), (70, 128, 1), (5, 8, 2)):
        kernel.launch(1, 128, data, out := np.zeros(128, "i4"), shift, n, step)
        t, expected = np.arange(0, 128, step), np.zeros(128, "i4")
        expected[(t + shift) % n + t // n * n] = data[np.clip(t - shift, 0, n - 1)]
        assert out.tolist() == expected.tolist()


@pytest.mark.skipif(os.name != "posix", reason="it protects pages")
@pytest.mark.parametrize("bits", [256, 512])
def test_indices_that_stay_near_each_other(bits, monkeypatch):
    monkeypatch.setattr(host, "register_bits", lambda: bits)
    source = """__global__ void k(float* in, float* out, int up, int over, int gap) {
      __shared__ float tile[512];
      int t = threadIdx.x, at = (t << up) * 15 / over - (t & gap - 1);
      for (int i = t; i < 512; i += 128) tile[i] = -i;
      __syncthreads();
      out[t] = in[at], out[t + 128] = tile[at];
    }"""
    kernel, t = compiled(source, 128), np.arange(128)
    for up, over, gap in ((0, 30, 1), (1, 15, 4), (1, 15, 16), (1, 15, 1), (0, 7, 1), (0, 5, 2)):
        at = (t << up) * 15 // over - (t & gap - 1)
        data = before_a_hole(at.max() + 1, "f4")
        data[:] = np.arange(data.size)
        kernel.launch(1, 128, data, out := np.zeros(256, "f4"), up, over, gap)
        assert out.tolist() == [*at, *-at]


def test_rows_of_a_block_share_a_gang():
    source = """__global__ void k(float* a, float* b, float* c, int n) {
      int x = blockIdx.x * 8 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
      if (x >= n || y >= n) return;
      float sum = 0;
      for (int i = 0; i < n; ++i) sum += a[y * n + i] * b[i * n + x];
      c[y * n + x] = sum;
    }"""
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 21, 21)).astype("f4")
    kernel = compiled(source, (8, 8))
    kernel.launch((3, 3), (8, 8), a, b, c := np.zeros_like(a), 21)
    assert (kernel.path.lanes > 8, c.tolist()) == (True, (a @ b).tolist())


@pytest.mark.parametrize(("of", "block"), [("int", 128), ("short", 64), ("long long", 16)])
def test_lanes_that_trade_places_need_no_gather(of, block):
    source = f"""__global__ void k({of}* data, int n) {{
      __shared__ {of} keys[128];
      int t = threadIdx.x;
      keys[t] = data[t];
      #pragma unroll
      for (int gap = 1; gap < {block}; gap = 3 * gap + 2) {{
        __syncthreads();
        {of} other = keys[t ^ gap];
        __syncthreads();
        if (t < n && other % 3) keys[t ^ gap] = other + t;
      }}
      __syncthreads();
      data[t] = keys[t];
    }}"""
    assert "varying" not in llvm_text(source, block)
    data, t = np.random.default_rng(0).integers(0, 99, block).astype(TYPES[of]), np.arange(block)
    expected, n = data.copy(), block - 5
    for gap in (each for each in (1, 5, 17, 53) if each < block):
        other = expected[t ^ gap]
        stores = (t < n) & (other % 3 != 0)
        expected[(t ^ gap)[stores]] = (other + t)[stores]
    compiled(source, block).launch(1, block, data, n)
    assert data.tolist() == expected.tolist()


def test_an_exchange_of_a_shifted_index_is_not_taken_for_one_of_the_lanes():
    source = """__global__ void k(int* data) {
      __shared__ int keys[128];
      int t = threadIdx.x;
      keys[t] = data[t], keys[t + 64] = data[t + 64];
      __syncthreads();
      data[t] = keys[(t + 3) ^ 5] - keys[(t ^ 6) + 7];
    }"""
    data, t = np.arange(128, dtype="i4") ** 2, np.arange(64)
    expected = data[(t + 3) ^ 5] - data[(t ^ 6) + 7]
    compiled(source, 64).launch(1, 64, data)
    assert data[:64].tolist() == expected.tolist()


@pytest.mark.parametrize("pitch", [31, 128, -128, 129])
def test_some_lanes_walk_a_column_of_shared_memory(pitch):
    source = f"""__global__ void k(int* data, int first) {{
      __shared__ int table[3 * 129];
      int t = threadIdx.x, at = (t - first) * {pitch} + {2 * 128 * (pitch < 0)};
      for (int i = t; i < 3 * 129; i += 64) table[i] = i;
      __syncthreads();
      if (t >= first && t < first + 3) table[at] += 1000;
      __syncthreads();
      for (int i = t; i < 3 * 129; i += 64) data[i] = table[i];
    }}"""
    expected = np.arange(3 * 129) + 1000 * np.isin(range(3 * 129), abs(pitch) * np.arange(3))
    kernel = compiled(source, 64)
    for first in (0, 30, 61):
        kernel.launch(1, 64, data := np.zeros(3 * 129, "i4"), first)
        assert data.tolist() == expected.tolist()


@pytest.mark.skipif(os.name != "posix", reason="it protects pages")
def test_pairs_move_together_in_the_runs_of_a_butterfly():
    source = """__global__ void k(int* in, int* out, int span, int n) {
      int t = threadIdx.x, at = 2 * t - (t & (span - 1));
      if (t >= n) return;
      int real = in[2 * at], imaginary = in[2 * at + 1];
      out[2 * at] = imaginary, out[2 * at + 1] = -real;
    }"""
    assert "2xi32" in llvm_text(source, 128)
    kernel = compiled(source, 128)
    for span, n in product((1, 8, 16, 32, 128), (128, 75)):
        at = 2 * np.arange(n) - np.arange(n) % span
        data, out = (before_a_hole(2 * at[-1] + 2, "i4").reshape(-1, 2) for _ in range(2))
        data.flat, expected = np.arange(data.size), np.zeros_like(out)
        expected[at] = data[at, ::-1] * [1, -1]
        kernel.launch(1, 128, data, out, span, n)
        assert out.tolist() == expected.tolist()


@pytest.mark.skipif(os.name != "posix", reason="it protects pages")
@pytest.mark.parametrize(("of", "pitch"), [("char", 1), ("char", 3), ("short", 1), ("short", 2)])
def test_narrow_values_are_looked_up_in_a_table_at_any_address(of, pitch, monkeypatch):
    monkeypatch.setattr(host, "register_bits", lambda: 512)
    source = f"""__global__ void k({of}* middle, int* at, int* out) {{
      int t = threadIdx.x;
      if (t % 7) out[t] = middle[{pitch}ll * at[t]];
    }}"""
    kernel, rng = compiled(source, 128), np.random.default_rng(0)
    size, at = np.dtype(TYPES[of]).itemsize, rng.permutation(128).astype("i4") - 64
    for spare in range(4):
        memory = before_a_hole((127 * pitch + 1) * size + spare, "u1")
        memory[:] = rng.integers(0, 256, memory.size)
        table = memory[: memory.size - spare].view(TYPES[of])
        kernel.launch(1, 128, table[64 * pitch :].ctypes.data, at, out := np.zeros(128, "i4"))
        assert np.array_equal(out, np.where(np.arange(128) % 7, table[pitch * (at + 64)], 0))


@pytest.mark.parametrize("block", [(16, 16), (8, 8), (4, 6)], ids=str)
def test_one_thread_of_each_row_loads_the_halo(block):
    """The loop makes a gang take several rows."""
    width, height = block
    source = f"""__global__ void k(int* out, const int* in, int n, int trips) {{
      __shared__ int tile[{height}][{width} + 2];
      int x = threadIdx.x, y = threadIdx.y, i = y * n + blockIdx.x * {width} + x;
      int own = tile[y][x + 1] = in[i];
      if (x == 0) tile[y][0] = blockIdx.x ? in[i - 1] : -y;
      if (y % 3 && x == {width} - 1) tile[y][x + 2] = own;
      if (y % 3 == 0 && x == y % {width}) tile[y][{width} + 1] = 7;
      __syncthreads();
      int sum = 0;
      for (int k = 0; k < trips; ++k) sum = 3 * sum + tile[y][x + k % 3];
      out[i] = sum;
    }}"""
    kernel, rows = compiled(source, block), np.arange(height)
    given = np.random.default_rng(0).integers(99, size=(height, 2 * width), dtype="i4")
    kernel.launch(2, block, out := np.zeros_like(given), given, 2 * width, 3)
    assert kernel.path.lanes > width
    for part, left in ((slice(width), -rows), (slice(width, None), given[:, width - 1])):
        right = np.where(rows % 3, given[:, part][:, -1], 7)
        tile = np.column_stack([left, given[:, part], right])
        assert np.array_equal(out[:, part], 9 * tile[:, :-2] + 3 * tile[:, 1:-1] + tile[:, 2:])
