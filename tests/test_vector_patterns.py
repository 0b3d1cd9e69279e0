"""The vector path's faster forms of accesses, arithmetic and unrolled code, against NumPy."""

import ctypes
import mmap
import os

import numpy as np
import pytest

from support import transformed
from xptx.lowering.cpu import host
from xptx.runtime import load
from xptx.transforms.cpu.vectorise import streaming

pytestmark = pytest.mark.cuda_extra
PAGE = mmap.PAGESIZE
TYPES = {"char": "i1", "short": "i2", "int": "i4", "long long": "i8"}


def compiled(source, block):
    kernel = load(source)["k"]
    kernel.compile(1, block)
    return kernel


def before_a_hole(count, dtype):
    """An array after whose end no byte can be touched."""
    size = -(-int(count) * np.dtype(dtype).itemsize // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, size + PAGE), "u1")
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), PAGE, 0) == 0
    return memory[:size].view(dtype)[-count:]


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


def test_a_large_launch_streams_its_output_at_any_alignment(monkeypatch):
    monkeypatch.setattr(streaming, "_LEAST_BYTES", 1 << 16)
    source = """__global__ void k(int* out, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) out[i] = i;
    }"""
    passes = "kernel-specialise{block=256},kernel-vectorise"
    assert "kernel.streaming" in str(transformed(source, passes))
    assert "kernel.streaming" not in str(transformed(source.replace("= i;", "+= i;"), passes))
    kernel, n = compiled(source, 256), 50_003
    for start in (0, 1, 4):
        out = np.zeros(n + 8, "i4")
        kernel.launch(n // 256 + 1, 256, out[start:], n)
        assert np.array_equal(out, np.pad(np.arange(n), (start, 8 - start)))


@pytest.mark.parametrize(("of", "dtype"), [("int", "i4"), ("unsigned", "u4")])
def test_division_is_exact_next_to_each_multiple(of, dtype):
    source = f"""__global__ void k({of}* x, {of}* out, {of} by) {{
      int t = threadIdx.x;
      out[t] = x[t] / by, out[t + 256] = x[t] % by;
    }}"""
    kernel, limits = compiled(source, 256), np.iinfo(dtype)
    for by in (1, 3, 7, 49, 641, 65537, limits.max // 3, limits.max, limits.min or 2**31, -1, -7):
        by = int(np.int64(by).astype(dtype))
        near = np.linspace(limits.min, limits.max, 64).astype("i8") // by * by
        x = np.clip(near[:, None] + [-1, 0, 1, 2], limits.min, limits.max).ravel()
        kernel.launch(
            1, 256, x.astype(dtype), out := np.zeros(512, dtype), np.dtype(dtype).type(by)
        )
        quotients = abs(x) // abs(by) * np.sign(x) * np.sign(by)
        assert out.tolist() == np.append(quotients, x - quotients * by).astype(dtype).tolist()


@pytest.mark.parametrize("call", ["expf(x)", "exp2f(x)", "flushed(x)"])
def test_powers_have_the_same_bits_on_both_paths(call):
    source = f"""__device__ float flushed(float x) {{
      asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
      return x;
    }}
    __global__ void k(float* data) {{
      float& x = data[blockIdx.x * 64 + threadIdx.x];
      x = {call};
    }}"""
    edges = np.array([-160, -149.5, -126, -125.5, 0, 0.5, 127.5, 128, np.inf, -np.inf], "f4")
    beside = (edges.view("i4")[:, None] + np.arange(-32, 32)).astype("i4").view("f4").ravel()
    x = np.append(np.linspace(-170, 170, 64 * 500, dtype="f4"), beside)
    results = [x.copy(), x.copy()]
    for vectorise, data in zip((True, False), results, strict=True):
        load(source, vectorise=vectorise)["k"].launch(x.size // 64, 64, data)
    is_number = ~np.isnan(x)
    assert np.array_equal(*(each.view("i4")[is_number] for each in results))
    with np.errstate(all="ignore"):
        exact = (np.exp if call == "expf(x)" else np.exp2)(x.astype("f8")).astype("f4")
    np.testing.assert_allclose(results[0], exact, rtol=3e-7, atol=2.0**-126)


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


@pytest.mark.parametrize("block", [4, 8, 16, 32, 64, 128])
def test_halves_widen_in_gangs_of_every_width(block, monkeypatch):
    monkeypatch.setattr(host, "register_bits", lambda: 512)
    source = """#include <cuda_fp16.h>
    __global__ void k(__half* in, float* out) { out[threadIdx.x] = in[threadIdx.x]; }"""
    data, out = np.linspace(-3, 7, block, dtype="f2"), np.zeros(block, "f4")
    kernel = compiled(source, block)
    kernel.launch(1, block, data, out)
    assert (kernel.path.name, out.tolist()) == ("vector", data.astype("f4").tolist())
