"""Prefetches that are tied to the values of a long computation."""

import numpy as np
import pytest
from vector_support import compiled, llvm_text

from xptx.lowering.cpu import host

pytestmark = pytest.mark.cuda_extra


def source_of(of, rounds):
    return f"""__global__ void k({of}* out, const {of}* a, const {of}* b, const {of}* c) {{
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      {of} x = a[i], y = b[i], z = c[i] + out[i];
      #pragma unroll
      for (int k = 0; k < {rounds}; ++k) x += y, y -= z, z = k % 2 ? -z + k : z;
      out[i] = x;
    }}"""


@pytest.mark.parametrize(
    ("of", "dtype", "bits"), [("float", "f4", 512), ("double", "f8", 512), ("float", "f4", 256)]
)
def test_the_values_pass_through_unchanged(of, dtype, bits, monkeypatch):
    if host.register_bits() < bits:
        pytest.skip("the processor has no such registers")
    monkeypatch.setattr(host, "register_bits", lambda: bits)
    source = source_of(of, 40)
    assert "prefetch_after" in llvm_text(source, 256)
    out, x, y, c = np.random.default_rng(0).integers(-9, 9, (4, 512)).astype(dtype)
    z = c + out
    compiled(source, 256).launch(2, 256, out, x, y, c)
    for k in range(40):
        x, y, z = x + y, y - z, k - z if k % 2 else z
    assert np.array_equal(out, x)


def test_a_short_computation_is_left_alone():
    assert "prefetch_after" not in llvm_text(source_of("float", 2), 256)
