// The kernels of cpu_speed.py, which gives each its inputs and its expected result.
#include "prelude.h"

KERNEL empty() {}

KERNEL triad(GLOBAL float *out, GLOBAL const float *x, GLOBAL const float *y, int n) {
  int i = INDEX(x);
  if (i < n) out[i] = x[i] + 3.0f * y[i];
}

KERNEL dot_product(GLOBAL float *out, GLOBAL const float *x, GLOBAL const float *y, int n) {
  SHARED float sums[256];
  int t = THREAD(x);
  float sum = 0.0f;
  for (int i = INDEX(x); i < n; i += BLOCKS(x) * THREADS(x)) sum += x[i] * y[i];
  sums[t] = sum;
  for (int rest = 128; rest > 0; rest /= 2) {
    __syncthreads();
    if (t < rest) sums[t] += sums[t + rest];
  }
  if (t == 0) out[BLOCK(x)] = sums[0];
}

KERNEL transpose(GLOBAL float *out, GLOBAL const float *in, int n) {
  SHARED float tile[32][33];
  int tx = THREAD(x), ty = THREAD(y), left = BLOCK(x) * 32, top = BLOCK(y) * 32;
  for (int k = 0; k < 32; k += 8) tile[ty + k][tx] = in[(top + ty + k) * n + left + tx];
  __syncthreads();
  for (int k = 0; k < 32; k += 8) out[(left + ty + k) * n + top + tx] = tile[tx][ty + k];
}

KERNEL transpose_plain(GLOBAL float *out, GLOBAL const float *in, int n) {
  int x = INDEX(x), y = INDEX(y);
  if (x < n && y < n) out[x * n + y] = in[y * n + x];
}

KERNEL convolution(GLOBAL float *out, GLOBAL const float *in, GLOBAL const float *weights, int n,
                   int radius) {
  int x = INDEX(x), y = INDEX(y);
  if (x >= n || y >= n) return;
  float sum = 0.0f;
  for (int dy = -radius; dy <= radius; ++dy)
    for (int dx = -radius; dx <= radius; ++dx)
      sum += weights[(dy + radius) * (2 * radius + 1) + dx + radius] *
             in[min(max(y + dy, 0), n - 1) * n + min(max(x + dx, 0), n - 1)];
  out[y * n + x] = sum;
}

KERNEL laplace(GLOBAL float *out, GLOBAL const float *in, int n) {
  int x = INDEX(x), y = INDEX(y), z = INDEX(z), i = (z * n + y) * n + x;
  if (x > 0 && y > 0 && z > 0 && x < n - 1 && y < n - 1 && z < n - 1)
    out[i] = in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n] -
             6.0f * in[i];
}

KERNEL product_plain(GLOBAL float *out, GLOBAL const float *a, GLOBAL const float *b, int n) {
  int column = INDEX(x), row = INDEX(y);
  if (column >= n || row >= n) return;
  float sum = 0.0f;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
  out[row * n + column] = sum;
}

// Each thread keeps a 4 by 4 part of a 64 by 64 tile in registers.
KERNEL product_tiled(GLOBAL float *out, GLOBAL const float *a, GLOBAL const float *b, int n) {
  SHARED float left[64][16];
  SHARED float right[16][64];
  int tx = THREAD(x), ty = THREAD(y), row = BLOCK(y) * 64 + ty, column = BLOCK(x) * 64 + tx;
  float sums[4][4] = {{0.0f}};
  for (int base = 0; base < n; base += 16) {
    for (int i = 0; i < 64; i += 16) {
      left[ty + i][tx] = a[(row + i) * n + base + tx];
      right[ty][tx + i] = b[(base + ty) * n + column + i];
    }
    __syncthreads();
    for (int k = 0; k < 16; ++k)
      for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) sums[i][j] += left[ty + 16 * i][k] * right[k][tx + 16 * j];
    __syncthreads();
  }
  for (int i = 0; i < 4; ++i)
    for (int j = 0; j < 4; ++j) out[(row + 16 * i) * n + column + 16 * j] = sums[i][j];
}

KERNEL bitonic(GLOBAL int *out, GLOBAL const int *in) {
  SHARED int keys[256];
  int t = THREAD(x);
  keys[t] = in[INDEX(x)];
  __syncthreads();
  for (int run = 2; run <= THREADS(x); run *= 2)
    for (int gap = run / 2; gap > 0; gap /= 2) {
      int other = t ^ gap;
      if (other > t) {
        int own = keys[t], theirs = keys[other];
        if ((own > theirs) == ((t & run) == 0)) {
          keys[t] = theirs;
          keys[other] = own;
        }
      }
      __syncthreads();
    }
  out[INDEX(x)] = keys[t];
}

// One thread for each row of a matrix in compressed rows.
KERNEL sparse(GLOBAL float *out, GLOBAL const int *starts, GLOBAL const int *columns,
              GLOBAL const float *values, GLOBAL const float *x, int rows) {
  int row = INDEX(x);
  if (row >= rows) return;
  float sum = 0.0f;
  for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
  out[row] = sum;
}

// One block for each row.
KERNEL softmax(GLOBAL float *out, GLOBAL const float *in, int columns) {
  SHARED float partial[128];
  int t = THREAD(x), start = BLOCK(x) * columns;
  float top = -1e30f, sum = 0.0f;
  for (int c = t; c < columns; c += 128) top = fmaxf(top, in[start + c]);
  partial[t] = top;
  __syncthreads();
  for (int rest = 64; rest > 0; rest /= 2) {
    if (t < rest) partial[t] = fmaxf(partial[t], partial[t + rest]);
    __syncthreads();
  }
  top = partial[0];
  __syncthreads();
  for (int c = t; c < columns; c += 128) sum += expf(in[start + c] - top);
  partial[t] = sum;
  __syncthreads();
  for (int rest = 64; rest > 0; rest /= 2) {
    if (t < rest) partial[t] += partial[t + rest];
    __syncthreads();
  }
  for (int c = t; c < columns; c += 128) out[start + c] = expf(in[start + c] - top) / partial[0];
}

KERNEL histogram(GLOBAL int *out, GLOBAL const unsigned char *bytes, int each) {
  SHARED int counts[256];
  int t = THREAD(x);
  counts[t] = 0;
  __syncthreads();
  for (int i = t; i < each; i += THREADS(x)) atomicAdd(&counts[bytes[BLOCK(x) * each + i]], 1);
  __syncthreads();
  out[INDEX(x)] = counts[t];
}

// The nearest of some centres to each point, whose coordinates lie side by side.
KERNEL nearest(GLOBAL int *out, GLOBAL const float *points, GLOBAL const float *centres, int n,
               int count) {
  int i = INDEX(x), best = 0;
  if (i >= n) return;
  float least = 1e30f;
  for (int c = 0; c < count; ++c) {
    float distance = 0.0f;
    for (int k = 0; k < 3; ++k) {
      float gap = points[3 * i + k] - centres[3 * c + k];
      distance += gap * gap;
    }
    if (distance < least) {
      least = distance;
      best = c;
    }
  }
  out[i] = best;
}

KERNEL collatz(GLOBAL int *out, int n) {
  int i = INDEX(x), steps = 0;
  if (i >= n) return;
  for (unsigned x = i + 1; x > 1; ++steps) x = x & 1 ? 3 * x + 1 : x / 2;
  out[i] = steps;
}
