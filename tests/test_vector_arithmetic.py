"""The vector path's faster forms of arithmetic, against Python's integers and NumPy."""

import numpy as np
import pytest
from vector_support import compiled, llvm_text

from xptx.lowering.cpu import host
from xptx.runtime import load

pytestmark = pytest.mark.cuda_extra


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


@pytest.mark.parametrize("block", [4, 8, 16, 32, 64, 128])
def test_halves_widen_in_gangs_of_every_width(block, monkeypatch):
    monkeypatch.setattr(host, "register_bits", lambda: 512)
    source = """#include <cuda_fp16.h>
    __global__ void k(__half* in, float* out) { out[threadIdx.x] = in[threadIdx.x]; }"""
    data, out = np.linspace(-3, 7, block, dtype="f2"), np.zeros(block, "f4")
    kernel = compiled(source, block)
    kernel.launch(1, block, data, out)
    assert (kernel.path.name, out.tolist()) == ("vector", data.astype("f4").tolist())


def wrapped(numbers, dtype):
    return np.array([each % 2**64 for each in numbers], "u8").astype(dtype).tolist()


def edges_and_others(dtype, count, seed):
    limits = np.iinfo(dtype)
    edges = np.array([0, 1, 2, limits.max, limits.max // 2 + 1, limits.min, limits.min + 1], dtype)
    rng = np.random.default_rng(seed)
    others = rng.integers(limits.min, limits.max, count, dtype, endpoint=True)
    return np.where(rng.random(count) < 0.3, rng.choice(edges, count), others)


@pytest.mark.parametrize(("of", "dtype"), [("long long", "i8"), ("unsigned long long", "u8")])
def test_wide_division_is_exact_next_to_each_multiple(of, dtype):
    source = f"""__global__ void k({of}* x, {of}* by, {of}* quotients, {of}* rests) {{
      int t = blockIdx.x * 64 + threadIdx.x;
      quotients[t] = x[t] / by[t];
      __syncthreads();
      rests[t] = x[t] % by[t];
    }}"""
    count, limits = 64 * 300, np.iinfo(dtype)
    by = edges_and_others(dtype, count, 0) >> (np.arange(count) % 64).astype(dtype)
    by[(by == 0) | (by == by.dtype.type(0) - np.ones(1, dtype))] = 3
    near = zip(edges_and_others(dtype, count, 1).tolist(), by.tolist(), strict=True)
    x = [min(max(a // b * b + n % 3 - 1, limits.min), limits.max) for n, (a, b) in enumerate(near)]
    results = np.zeros((2, count), dtype)
    compiled(source, 64).launch(count // 64, 64, np.array(x, dtype), by, *results)
    pairs = list(zip(x, by.tolist(), strict=True))
    quotients = [abs(a) // abs(b) * (-1 if a * b < 0 else 1) for a, b in pairs]
    rests = [a - q * b for (a, b), q in zip(pairs, quotients, strict=True)]
    assert results.tolist() == [quotients, rests]


def rotated(value, amount):
    value %= 2**32
    return value << amount | value >> 32 - amount


FORMS = {
    "__umulhi(a, b)": ("u4", lambda a, b: a * b >> 32),
    "__mulhi(a, b)": ("i4", lambda a, b: a * b >> 32),
    "__umul64hi(a, b)": ("u8", lambda a, b: a * b >> 64),
    "__mul64hi(a, b)": ("i8", lambda a, b: a * b >> 64),
    "a / 10 + b % 1000003": ("u4", lambda a, b: a // 10 + b % 1000003),
    "a * 0xD256D193ull >> 37": ("u4", lambda a, b: a * 0xD256D193 >> 37),
    "a * 0x1D256D193ull >> 33": ("u4", lambda a, b: a * 0x1D256D193 % 2**64 >> 33),
    "(unsigned long long)(a * -77777ll) >> 40": ("i4", lambda a, b: a * -77777 % 2**64 >> 40),
    "a * 0xD256D193ll >> 32": ("i4", lambda a, b: a * 0xD256D193 >> 32),
    "(long long)a * (unsigned)b >> 32": ("i4", lambda a, b: a * (b % 2**32) >> 32),
    "__funnelshift_l(a, b, 7)": ("u4", lambda a, b: (b << 32 | a) >> 25),
    "__funnelshift_rc(a, b, b % 40)": ("u4", lambda a, b: (b << 32 | a) >> min(b % 40, 32)),
    "(a * 77 + b) << 7 | (a * 77 + b) >> 25": ("u4", lambda a, b: rotated(a * 77 + b, 7)),
    "(a * 77 + 1) << 7 | a * 77 >> 25": ("u4", lambda a, b: a * 77 + 1 << 7 | a * 77 % 2**32 >> 25),
}
NAMES = {"u4": "unsigned", "i4": "int", "u8": "unsigned long long", "i8": "long long"}


def applying(expression, dtype):
    return f"""__global__ void k({NAMES[dtype]}* x, {NAMES[dtype]}* y) {{
      int t = blockIdx.x * blockDim.x + threadIdx.x;
      auto a = x[t], b = y[t];
      x[t] = {expression};
    }}"""


@pytest.mark.parametrize("expression", FORMS)
def test_upper_products_and_rotations(expression):
    dtype, reference = FORMS[expression]
    kernel = load(applying(expression, dtype))["k"]
    for block in (4, 64):
        x, y = (edges_and_others(dtype, 1024, seed) for seed in range(2))
        expected = wrapped(map(reference, x.tolist(), y.tolist()), dtype)
        kernel.launch(1024 // block, block, x, y)
        assert (kernel.path.name, x.tolist()) == ("vector", expected)


@pytest.mark.parametrize(("factor", "shift"), [(0, 15), (1, 15), (0, 14)])
def test_a_rotation_is_restored_only_where_it_was_taken_apart(factor, shift):
    factor += 12345 << 15
    source = f"""__global__ void k(unsigned* x, unsigned y) {{
      asm("{{ .reg .u32 v, w; mad.lo.u32 v, %0, 12345, %1; shr.u32 v, v, 17;"
          "shl.b32 w, %1, {shift}; mad.lo.u32 w, %0, {factor}, w; or.b32 %0, v, w; }}"
          : "+r"(x[threadIdx.x]) : "r"(y));
    }}"""
    is_rotation = (factor, shift) == (12345 << 15, 15)
    assert (str(factor) not in llvm_text(source, 64)) == is_rotation
    x, y = edges_and_others("u4", 64, 0), np.uint32(777)
    expected = (x * 12345 + y) >> 17 | x * factor + (y << shift)
    compiled(source, 64).launch(1, 64, x, y)
    assert x.tolist() == expected.tolist()


@pytest.mark.parametrize("flushes", [False, True])
def test_reciprocal_roots_are_within_their_error_and_the_same_on_both_paths(flushes):
    source = f"""__global__ void k(float* x) {{
      asm("rsqrt.approx{".ftz" * flushes}.f32 %0, %0;"
          : "+f"(x[blockIdx.x * blockDim.x + threadIdx.x]));
    }}"""
    every_fraction = np.arange(0x3F800000, 0x40800000, dtype="u4")
    every_exponent = np.arange(0, 2**32, 2**17, "u8").astype("u4")
    x = np.concatenate([every_fraction, every_exponent, every_exponent + 1]).view("f4")
    general = x.copy()
    load(source, vectorise=False)["k"].launch(x.size // 64, 64, general)
    with np.errstate(all="ignore"):
        given = np.where(flushes & (abs(x) < 2.0**-126), x * 0, x)
        exact = 1 / np.sqrt(given.astype("f8"))
    np.testing.assert_allclose(general, exact, rtol=2**-22.9)
    for block in (4, 8, 16, 64):
        compiled(source, block).launch(x.size // block, block, vector := x.copy())
        assert np.array_equal(vector, general, equal_nan=True)


@pytest.mark.parametrize(("of", "dtype"), [("float", "f4"), ("double", "f8")])
def test_floats_for_one_place_are_each_added_and_rounded(of, dtype):
    source = f"""__global__ void k({of}* sums, {of}* x) {{
      if (threadIdx.x % 3) atomicAdd(sums + blockIdx.x, x[threadIdx.x]);
      atomicAdd(sums + gridDim.x, 1);
    }}"""
    kernel, blocks = compiled(source, 96), 2000
    large = 2.0 ** (
        np.finfo(dtype).nmant + 1
    )  # Adding 1 to it changes nothing, and adding 2 would.
    sums = np.append(np.resize([large, 5], blocks), 0).astype(dtype)
    kernel.launch(blocks, 96, sums, np.ones(96, dtype))
    assert kernel.path.name == "vector"
    assert sums.tolist() == [large, 5 + 64] * (blocks // 2) + [96 * blocks]
