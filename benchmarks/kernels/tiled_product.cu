// The twin of examples/matmul.mlir. All sizes are multiples of 16.
#include "index.h"

__global__ void matmul(const float* a, const float* b, float* c, INDEX inner, INDEX columns) {
  __shared__ float a_tile[16][16], b_tile[16][16];
  int tx = threadIdx.x, ty = threadIdx.y;
  INDEX row = GLOBAL_ID(y), column = GLOBAL_ID(x);
  float sum = 0;
  for (INDEX base = 0; base < inner; base += 16) {
    a_tile[ty][tx] = a[row * inner + base + tx];
    b_tile[ty][tx] = b[(base + ty) * columns + column];
    __syncthreads();
    for (int k = 0; k < 16; ++k) sum += a_tile[ty][k] * b_tile[k][tx];
    __syncthreads();
  }
  c[row * columns + column] = sum;
}
