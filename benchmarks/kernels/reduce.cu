// Sums an array: a grid-stride loop, shuffles within warps, and one atomic for each block.
#include "index.h"

__global__ void reduce(const float* __restrict__ x, float* total, INDEX n) {
  __shared__ float of_warp[32];
  float sum = 0;
  for (INDEX i = GLOBAL_ID(x); i < n; i += (INDEX)gridDim.x * blockDim.x) sum += x[i];
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  sum = threadIdx.x < blockDim.x / 32 ? of_warp[threadIdx.x] : 0;
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x == 0) atomicAdd(total, sum);
}
