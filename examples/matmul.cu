// c = a * b through 16 x 16 tiles in shared memory, for any sizes.
constexpr int TILE = 16;

__global__ void matmul(const float* a, const float* b, float* c, int rows, int inner, int columns) {
  __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
  int tx = threadIdx.x, ty = threadIdx.y;
  int row = blockIdx.y * blockDim.y + ty, column = blockIdx.x * blockDim.x + tx;
  float sum = 0;
  for (int base = 0; base < inner; base += TILE) {
    a_tile[ty][tx] = row < rows && base + tx < inner ? a[row * inner + base + tx] : 0;
    b_tile[ty][tx] = column < columns && base + ty < inner ? b[(base + ty) * columns + column] : 0;
    __syncthreads();
    for (int k = 0; k < TILE; ++k) sum += a_tile[ty][k] * b_tile[k][tx];
    __syncthreads();
  }
  if (row < rows && column < columns) c[row * columns + column] = sum;
}
