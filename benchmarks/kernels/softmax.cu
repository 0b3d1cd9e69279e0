// One warp for each row.
#include "index.h"

__global__ void softmax(const float* x, float* y, INDEX columns) {
  x += (size_t)blockIdx.x * columns;
  y += (size_t)blockIdx.x * columns;
  float top = -3.4e38f, sum = 0;
  for (INDEX i = threadIdx.x; i < columns; i += 32) top = fmaxf(top, x[i]);
  for (int step = 16; step; step /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, step));
  for (INDEX i = threadIdx.x; i < columns; i += 32) sum += y[i] = expf(x[i] - top);
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  for (INDEX i = threadIdx.x; i < columns; i += 32) y[i] /= sum;
}
