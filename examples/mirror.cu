// Mirrors a block's values, after halving the even ones and marking the odd ones.
extern "C" __global__ void mirror(int* values) {
  __shared__ int tile[64];
  int t = threadIdx.x, value = values[t];
  if (value % 2 == 0) {
    tile[t] = value / 2;
  } else {
    atomicExch(&tile[t], -value);
  }
  __syncthreads();
  values[t] = tile[63 - t];
}
