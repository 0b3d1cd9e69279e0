// Transposes a 32 x 32 tile through shared memory. One word of padding ends the conflicts.
template <typename T, int WIDTH>
__device__ __forceinline__ void transpose(T* values) {
  __shared__ T tile[32][WIDTH];
  int x = threadIdx.x, y = threadIdx.y;
  tile[y][x] = values[32 * y + x];
  __syncthreads();
  values[32 * y + x] = tile[x][y];
}

extern "C" __global__ void plain(float* values) { transpose<float, 32>(values); }
extern "C" __global__ void padded(float* values) { transpose<float, 33>(values); }
extern "C" __global__ void wide(double* values) { transpose<double, 32>(values); }
