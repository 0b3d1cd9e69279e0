// One kernel for each kind of thing that ordinary CUDA does. test_cuda_kernels.py has the answers.
#include <assert.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>
#include <stdio.h>

#define KERNEL extern "C" __global__ void
constexpr unsigned FULL = 0xffffffffu;

struct Mixed { char tag; double weight; short counts[3]; };
struct Table { int values[40]; };

__device__ __noinline__ Mixed bump(Mixed m, int k) {
  m.tag += k;
  m.weight *= 2;
  m.counts[k % 3] += 100;
  return m;
}

KERNEL structs(double* out, Mixed m, Table table) {
  int t = threadIdx.x;
  Mixed r = bump(m, t);
  out[t] = r.tag + r.weight + r.counts[0] + 2 * r.counts[1] + 3 * r.counts[2] + table.values[(t * 7) % 40];
}

struct Shape { __device__ virtual int area(int x) const = 0; };
struct Square : Shape { __device__ int area(int x) const override { return x * x; } };
struct Strip : Shape { int w; __device__ Strip(int w) : w(w) {} __device__ int area(int x) const override { return x * w; } };
__device__ __noinline__ int measure(const Shape* shape, int x) { return shape->area(x); }

KERNEL virtual_calls(int* out) {
  Square square;
  Strip strip(3);
  int t = threadIdx.x;
  out[t] = measure(t % 2 ? (Shape*)&square : &strip, t);
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
KERNEL recursion(int* out) { out[threadIdx.x] = fibonacci(threadIdx.x); }

// Each level keeps a value of its own across two barriers and a recursive call.
__device__ __noinline__ int fold(int* tile, int n) {
  if (n == 1) return tile[0];
  int t = threadIdx.x, mine = tile[t];
  __syncthreads();
  if (t < n / 2) tile[t] += tile[t + n / 2];
  __syncthreads();
  int total = fold(tile, n / 2);
  return total ^ (mine * n);
}

KERNEL recursive_barriers(int* data) {
  __shared__ int tile[64];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = fold(tile, 64);
}

__device__ __noinline__ int from_next(int x) { return __shfl_down_sync(FULL, x, 1, 8); }
__device__ __noinline__ int from_previous(int x) { return __shfl_up_sync(FULL, x, 2, 16); }
__device__ int (*exchange)(int);
KERNEL choose_exchange(int which) { exchange = which ? from_next : from_previous; }
KERNEL call_exchange(int* data) { data[threadIdx.x] = exchange(data[threadIdx.x]); }

__device__ int numbers[4] = {10, 20, 30, 40};
__constant__ float halves[3] = {0.5f, 1.5f, -0.0f};
struct Named { char letter; const char* text; int* place; };
__device__ Named named[2] = {{'a', "first", numbers + 1}, {'b', "second", &numbers[3]}};

KERNEL initialisers(float* out) {
  int t = threadIdx.x;
  out[t] = named[t % 2].letter + named[t % 2].text[t] + *named[t % 2].place + halves[t % 3];
}

KERNEL local_sort(int* rows) {
  int own[9];
  for (int i = 0; i < 9; ++i) own[i] = rows[threadIdx.x * 9 + i];
#pragma unroll 1
  for (int i = 1; i < 9; ++i)
    for (int j = i; j > 0 && own[j] < own[j - 1]; --j) { int x = own[j]; own[j] = own[j - 1]; own[j - 1] = x; }
  for (int i = 0; i < 9; ++i) rows[threadIdx.x * 9 + i] = own[i];
}

KERNEL vectors(const uchar4* bytes, const short2* shorts, const double2* __restrict__ doubles, float4* out) {
  uchar4 b = bytes[threadIdx.x];
  short2 s = __ldg(shorts + threadIdx.x);
  double2 d = __ldcg(doubles + threadIdx.x);
  __stcs(out + threadIdx.x, make_float4(b.x + b.w, b.y - b.z, s.x * s.y, d.x - d.y));
}

KERNEL atomics(unsigned* u, long long* wide, double* sum, __half* half_sum, __half2* pair) {
  __shared__ float local;
  int t = threadIdx.x;
  if (t == 0) local = 0;
  __syncthreads();
  atomicInc(u, 9);
  atomicDec(u + 1, 6);
  atomicXor(u + 2, 1u << t % 7);
  atomicAnd_block(u + 3 + blockIdx.x, ~(1u << t % 5));
  atomicMin(wide, -(1ll << 33) * t);
  atomicAdd(&local, 0.5f);
  atomicAdd(half_sum, __float2half(1));
  atomicAdd(pair, __floats2half2_rn(1, 2));
  __syncthreads();
  if (t == 0) atomicAdd(sum, (double)local);
}

KERNEL warp_ops(unsigned* out, double* wide) {
  unsigned t = threadIdx.x, *mine = out + 6 * t;
  int agree;
  mine[0] = __match_any_sync(FULL, (unsigned long long)(t % 3) << 40);
  mine[1] = __match_all_sync(FULL, t / 32, &agree) + agree;
  mine[2] = __reduce_max_sync(t % 32 < 16 ? 0xffff : 0xffff0000, t);
  mine[3] = __uni_sync(FULL, t < 40);
  mine[4] = 0;
  if (t % 4 == 1) mine[4] = __activemask();
  mine[5] = __shfl_sync(FULL, t, 5, 1 << mine[0] % 2 + 2);
  wide[t] = __shfl_xor_sync(FULL, wide[t], 3);
}

// The warp-synchronous reduction of older programs, which leans on `volatile`.
KERNEL volatile_fold(int* data) {
  __shared__ volatile int tile[64];
  int t = threadIdx.x;
  tile[t] = data[t];
  __syncthreads();
  if (t < 32)
    for (int step = 32; step; step /= 2) tile[t] += tile[t + step];
  if (t == 0) data[0] = tile[0];
}

KERNEL library(const double* x, double* out, float* narrow) {
  int t = threadIdx.x;
  double v = x[t], *mine = out + 6 * t;
  float f = v, *few = narrow + 6 * t;
  mine[0] = sin(v * 1e6); mine[1] = exp(v); mine[2] = pow(fabs(v), 1.7);
  mine[3] = erf(v); mine[4] = fmod(v * 100, 0.7); mine[5] = atan2(v, 0.3) + cbrt(v);
  few[0] = cosf(f * 1e6f); few[1] = tanhf(f); few[2] = powf(fabsf(f), 1.7f);
  few[3] = log1pf(fabsf(f)); few[4] = __expf(f); few[5] = hypotf(f, 2) + roundf(f * 4);
}

KERNEL wide_integers(uint64_t* data) {
  uint64_t* mine = data + 4 * threadIdx.x;
  unsigned __int128 x = (unsigned __int128)mine[0] * mine[1] + ((unsigned __int128)mine[2] << 40) - mine[3];
  mine[2] = (int64_t)mine[0] / ((int64_t)(mine[1] >> 50) + 1);
  mine[3] = x % 1000003;
  mine[0] = x;
  mine[1] = x >> 64;
}

KERNEL short_floats(__half2* h, __nv_bfloat16* b) {
  int t = threadIdx.x;
  h[t] = __hmax2(__hfma2(h[t], h[t], __floats2half2_rn(1, -8)), __floats2half2_rn(0, 0));
  b[t] = b[t] * b[t] + __float2bfloat16(1);
}

KERNEL heap(int* out) {
  int t = threadIdx.x, *own = (int*)malloc(sizeof(int) * (t + 1));
  for (int i = 0; i <= t; ++i) own[i] = i;
  int sum = 0;
  for (int i = 0; i <= t; ++i) sum += ((volatile int*)own)[i];
  free(own);
  out[t] = sum;
}

__device__ __noinline__ int space_of(const void* p) { return __isShared(p) + 2 * __isLocal(p) + 4 * __isGlobal(p) + 8 * __isConstant(p); }
KERNEL spaces(int* out) {
  extern __shared__ int dynamic[];
  int own[2] = {out[0], 1};
  out[0] = space_of(dynamic + 3); out[1] = space_of(own); out[2] = space_of(out); out[3] = space_of(halves);
}

KERNEL speak(int n) { printf("%d|%5.2f|%-4s|%llx|%c|%03u%%|%+e\n", -n, 2.5f, "ab", 1ull << 40, 'z', 7u, 1e10); }
KERNEL insist(int n) { assert(threadIdx.x != n); }
