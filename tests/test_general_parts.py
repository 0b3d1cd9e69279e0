"""Kernels of which only a part needs independent threads, and which keep their vectors elsewhere."""

import numpy as np
import pytest

from xptx.runtime import KernelFault, load

pytestmark = pytest.mark.cuda_extra

AROUND = """#include <cassert>
__global__ void k(int* data, int* out, int n) {{
  __shared__ int tile[96], lock, total;
  __shared__ unsigned long long barrier;
  int t = threadIdx.x, own[4];
  for (int i = 0; i < 4; ++i) own[(i + n) % 4] = data[96 * i + t];
  tile[t] = own[t % 4], lock = total = 0;
  unsigned address = __cvta_generic_to_shared(&barrier);
  if (t == 0) asm volatile("mbarrier.init.shared.b64 [%0], 96;" ::"r"(address) : "memory");
  __syncthreads();
  int x = tile[95 - t];
  {part}
  __syncthreads();
  out[t] = x + total + own[(t + 1) % 4];
}}"""
DATA = np.arange(4 * 96, dtype="i4").reshape(4, 96) ** 2
T = np.arange(96)
X, LATER = DATA[T % 4, T][::-1], DATA[(T + 1) % 4, T]

LOCK = """while (atomicCAS(&lock, 0, 1)) {}
  __threadfence_block();
  *(volatile int*)&total += x;
  __threadfence_block();
  atomicExch(&lock, 0);"""
IN_TURN = """while (*(volatile int*)&lock != 95 - t) {}
  x += *(volatile int*)&total;
  *(volatile int*)&lock = 96 - t;
  if (t % 5 == 0) return;"""
TWO_ARMS = """if (t & 1) x = 3 * __shfl_xor_sync(~0, x, 1), out[t] = 7;
  else x = __shfl_xor_sync(~0, x + 1, 1);"""
MBARRIER = """unsigned long long state; int is_over = 0;
  out[96 + t] = x;
  asm volatile("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(state) : "r"(address) : "memory");
  while (!is_over)
    asm volatile("{.reg .pred p; mbarrier.test_wait.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
                 : "=r"(is_over) : "r"(address), "l"(state) : "memory");
  x = out[96 + (t + 40) % 96];"""
IN_A_LOOP = f"""for (int i = 0; i < 3 + n; ++i) {{
    out[96 + t] = i;
    {LOCK}
    __syncthreads();
    if (x == data[i]) return;
  }}"""


def launched(part, timeout=60):
    kernel, out = load(AROUND.format(part=part))["k"], np.zeros(192, "i4")
    kernel.launch(1, 96, DATA, out, 0, timeout=timeout)
    return kernel.path, out[:96]


@pytest.mark.parametrize(
    ("part", "expected", "reason"),
    [
        (LOCK, X + X.sum() + LATER, "may wait for another thread"),
        (IN_TURN, np.where(T % 5, X + LATER, 0), "may wait for another thread"),
        (TWO_ARMS, np.where(T & 1, 3 * (X[T ^ 1] + 1), X[T ^ 1]) + LATER, "may not all reach"),
        (MBARRIER, X[(T + 40) % 96] + LATER, "mbarrier"),
        (IN_A_LOOP, np.where(T < 95, X + 3 * X.sum() + LATER, 0), "may wait"),
    ],
    ids=["lock", "in turn", "two arms", "mbarrier", "in a loop"],
)
def test_the_rest_stays_on_vectors(part, expected, reason):
    path, out = launched(part)
    assert out.tolist() == expected.tolist()
    assert (path.name, reason in path.reason) == ("vector", True), path


@pytest.mark.parametrize(
    ("part", "kind"),
    [
        (f"{LOCK} assert(t != 70);", "assert"),
        ("if (t & 1) __syncwarp();", "deadlock"),
        ("while (!*(volatile int*)&lock) {}", "timeout"),
    ],
    ids=["assert", "deadlock", "timeout"],
)
def test_a_fault_in_a_part_ends_the_launch(part, kind):
    with pytest.raises(KernelFault) as raised:
        launched(part, timeout=0.1 if kind == "timeout" else 60)
    assert raised.value.kind == kind
