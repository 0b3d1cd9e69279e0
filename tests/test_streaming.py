"""Stores that bypass the caches, and keep their last few words for the next gang or block."""

import numpy as np
import pytest
from vector_support import compiled, llvm_text

from xptx.lowering.cpu import host
from xptx.runtime import KernelFault
from xptx.runtime.cpu.workers import aligned_zeros
from xptx.transforms.cpu.vectorise import streaming

pytestmark = pytest.mark.cuda_extra
THREADS = 50_003


@pytest.fixture(autouse=True)
def _small_launches_stream(monkeypatch):
    monkeypatch.setattr(streaming, "_LEAST_BYTES", 1 << 14)


def source_of(body, of="int"):
    return f"""__global__ void k({of}* out, {of}* other, int n) {{
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) {{ {body} }}
    }}"""


def launch(kernel, *arrays):
    kernel.launch(THREADS // 256 + 1, 256, *arrays, THREADS)


@pytest.mark.parametrize(
    ("of", "dtype", "value", "count", "bits"),
    [
        ("int", "i4", "i", 1, 512),
        ("int", "i4", "i", 1, 256),
        ("int", "i4", "i", 1, 128),
        ("short", "i2", "i", 1, 256),
        ("double", "f8", "i", 1, 512),
        ("int4", "i4", "make_int4(4 * i, 4 * i + 1, 4 * i + 2, 4 * i + 3)", 4, 256),
    ],
)
def test_any_alignment(of, dtype, value, count, bits, monkeypatch):
    real = host.register_bits()
    monkeypatch.setattr(host, "register_bits", lambda: min(bits, real))
    monkeypatch.setattr(host, "has_avx512", lambda: False)
    source = source_of(f"out[i] = {value};", of)
    assert "nontemporal" in llvm_text(source, 256)
    kernel, expected = compiled(source, 256), np.arange(count * THREADS).astype(dtype)
    for start in range(33):
        out = np.zeros(expected.size + 40, dtype)
        launch(kernel, out[start:], out)
        assert np.array_equal(out, np.pad(expected, (start, 40 - start)))


def test_two_stores_and_gaps_between_the_runs():
    source = source_of("if (i % 1000 < 400) out[i] = i; else if (i % 1000 < 900) other[i + 1] = i;")
    i, (out, other) = np.arange(THREADS), np.zeros((2, THREADS + 1), "i4")
    launch(compiled(source, 256), out, other)
    assert np.array_equal(out[:-1], np.where(i % 1000 < 400, i, 0))
    assert np.array_equal(other[1:], np.where((i % 1000 >= 400) & (i % 1000 < 900), i, 0))


@pytest.mark.parametrize(
    ("body", "factor"),
    [("out[i] = i; other[i] = 2 * i;", 2), ("out[i] = i; out[i] = 3 * other[i];", 3)],
)
def test_arguments_that_are_one_array(body, factor):
    out = np.zeros(THREADS + 3, "i4")[3:]
    launch(compiled(source_of(body), 256), out, out)
    assert np.array_equal(out, factor * np.arange(THREADS))


def test_a_kernel_that_gathers():
    source = source_of("out[i] = other[other[i]];")
    assert "nontemporal" in llvm_text(source, 256)
    out, order = np.zeros(THREADS + 3, "i4")[3:], np.random.default_rng(0).permutation(THREADS)
    launch(compiled(source, 256), out, order.astype("i4"))
    assert np.array_equal(out, order[order])


def test_a_fault_loses_no_earlier_store():
    out = np.zeros(THREADS + 3, "i4")[3:]
    with pytest.raises(KernelFault):
        launch(compiled(source_of("if (i == 512) __trap(); out[i] = i;"), 256), out, out)
    assert np.array_equal(out[:512], np.arange(512))


@pytest.mark.parametrize("body", ["out[i] += i;", "out[2 * i] = i;"])
def test_what_would_gain_nothing_does_not_stream(body):
    assert "nontemporal" not in llvm_text(source_of(body), 256)


def test_local_memory_lies_apart_from_the_open_line():
    body = """int own[40];
    #pragma unroll 1
    for (int k = 0; k < n % 43; ++k) own[k] = i + k;
    out[i] = own[n % 7] + own[n % 2 - 1];"""
    assert "nontemporal" in llvm_text(source_of(body), 256)
    out = np.zeros(THREADS + 3, "i4")[3:]
    launch(compiled(source_of(body), 256), out, out)
    assert np.array_equal(out, 2 * np.arange(THREADS) + THREADS % 7)


def aligned_words(count, start=0):
    """Words from `start` words after the start of a cache line."""
    return aligned_zeros(4 * (start + count), 64).view("i4")[start:]


@pytest.mark.parametrize(
    ("block", "work"), [((16, 16), 0), ((16, 8), 3), ((64, 2, 2), 0), ((128, 3), 0)], ids=str
)
def test_each_row_of_a_block_keeps_its_own_open_line(block, work):
    """With a loop, a gang takes several rows."""
    source = f"""__global__ void k(int* out, int pitch, int width) {{
      int x = blockIdx.x * blockDim.x + threadIdx.x;
      int y = (blockIdx.y * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y;
      int value = 4096 * y + x;
      for (int k = 0; k < {work} * pitch / 1000; ++k) value ^= value >> 1;
      if (x < width) out[y * pitch + x] = value;
    }}"""
    assert "nontemporal" in llvm_text(source, block)
    kernel, width, height = compiled(source, block), 1200, 48
    expected = 4096 * np.arange(height)[:, None] + np.arange(width)
    for _ in range(work):
        expected ^= expected >> 1
    for pitch, start in ((1200, 0), (1200, 4), (1203, 0), (1216, 15)):
        out = aligned_words(height * pitch, start).reshape(height, pitch)
        kernel.launch(
            (width // block[0] + 1, height // np.prod(block[1:])), block, out, pitch, width
        )
        assert np.array_equal(out, np.pad(expected, ((0, 0), (0, pitch - width))))


@pytest.mark.parametrize("start", [0, 1])
def test_a_transposition_streams_where_it_is_aligned(start):
    source = """__global__ void k(int* out, const int* in, int n) {
      __shared__ int tile[32][33];
      int x = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 32;
      for (int k = 0; k < 32; k += 8)
        tile[threadIdx.y + k][x] = in[(top + threadIdx.y + k) * n + left + x];
      __syncthreads();
      for (int k = 0; k < 32; k += 8)
        out[(left + threadIdx.y + k) * n + top + x] = tile[x][threadIdx.y + k];
    }"""
    assert "nontemporal" in llvm_text(source, (32, 8))
    given, out = np.arange(128 * 128, dtype="i4"), aligned_words(128 * 128, start)
    compiled(source, (32, 8)).launch((4, 4), (32, 8), out, given, 128)
    assert np.array_equal(out.reshape(128, 128), given.reshape(128, 128).T)


def test_an_aligned_store_is_seen_through_another_argument():
    out = aligned_words(THREADS)
    launch(compiled(source_of("out[i] = i; out[i] = 3 * other[i];"), 256), out, out)
    assert np.array_equal(out, 3 * np.arange(THREADS))
