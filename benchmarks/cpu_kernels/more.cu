// More kernels for benchmarks/cpu_speed.py, in a file that start_up.py does not load.
#include "prelude.h"

// A block's Walsh-Hadamard transform.
KERNEL walsh(GLOBAL float *out, GLOBAL const float *in) {
  SHARED float data[512];
  int t = THREAD(x), first = BLOCK(x) * 512;
  data[t] = in[first + t];
  data[t + 256] = in[first + t + 256];
  for (int gap = 256; gap > 0; gap /= 2) {
    __syncthreads();
    int low = 2 * t - (t & (gap - 1));
    float a = data[low], b = data[low + gap];
    data[low] = a + b;
    data[low + gap] = a - b;
  }
  __syncthreads();
  out[first + t] = data[t];
  out[first + t + 256] = data[t + 256];
}

// A step of Conway's game on a torus of bytes.
KERNEL life(GLOBAL unsigned char *out, GLOBAL const unsigned char *in, int n) {
  int x = INDEX(x), y = INDEX(y), around = 0;
  for (int dy = -1; dy <= 1; dy++)
    for (int dx = -1; dx <= 1; dx++) around += in[(y + dy + n) % n * n + (x + dx + n) % n];
  int own = in[y * n + x];
  out[y * n + x] = around == 3 || (own && around == 4);
}

KERNEL binary_search(GLOBAL int *out, GLOBAL const int *sorted, GLOBAL const int *keys, int n) {
  int key = keys[INDEX(x)], low = 0, high = n;
  while (low < high) {
    int middle = (low + high) / 2;
    if (sorted[middle] < key) low = middle + 1;
    else high = middle;
  }
  out[INDEX(x)] = low;
}

KERNEL hashing(GLOBAL unsigned *out, int rounds) {
  unsigned state = INDEX(x);
  for (int round = 0; round < rounds; round++) {
    state = (state ^ (state >> 15)) * 0x2c1b3c6du + round;
    state = state << 7 | state >> 25;
  }
  out[INDEX(x)] = state;
}

// Pixels of three bytes.
KERNEL grey(GLOBAL unsigned char *out, GLOBAL const unsigned char *in, int n) {
  int i = INDEX(x);
  if (i < n) out[i] = (77 * in[3 * i] + 150 * in[3 * i + 1] + 29 * in[3 * i + 2]) >> 8;
}

// One thread for each row.
KERNEL matrix_vector(GLOBAL float *out, GLOBAL const float *a, GLOBAL const float *x, int n) {
  int row = INDEX(x);
  float sum = 0.0f;
  for (int column = 0; column < n; column++) sum += a[row * n + column] * x[column];
  out[row] = sum;
}

// The cheapest way down through some rows, within each block's columns.
KERNEL cheapest_path(GLOBAL int *out, GLOBAL const int *costs, int width, int rows) {
  SHARED int best[256];
  int t = THREAD(x), own = 0;
  for (int row = 0; row < rows; row++) {
    best[t] = own;
    __syncthreads();
    own = min(min(best[max(t - 1, 0)], best[min(t + 1, 255)]), own) + costs[row * width + INDEX(x)];
    __syncthreads();
  }
  out[INDEX(x)] = own;
}

KERNEL polynomial(GLOBAL double *out, GLOBAL const double *x, GLOBAL const double *terms, int n) {
  double own = x[INDEX(x)], sum = 0.0;
  for (int term = 0; term < n; term++) sum = sum * own + terms[term];
  out[INDEX(x)] = sum;
}

// One block for each row of 1,024 numbers.
KERNEL normalise(GLOBAL float *out, GLOBAL const float *in) {
  SHARED float sums[128];
  int t = THREAD(x), first = BLOCK(x) * 1024;
  float sum = 0.0f;
  for (int i = t; i < 1024; i += 128) sum += in[first + i] * in[first + i];
  sums[t] = sum;
  for (int rest = 64; rest > 0; rest /= 2) {
    __syncthreads();
    if (t < rest) sums[t] += sums[t + rest];
  }
  __syncthreads();
  float scale = rsqrtf(sums[0] / 1024.0f);
  for (int i = t; i < 1024; i += 128) out[first + i] = in[first + i] * scale;
}

// Doubles an image's size, with the mean of up to four pixels.
KERNEL enlarge(GLOBAL float *out, GLOBAL const float *in, int n) {
  int x = INDEX(x), y = INDEX(y);
  int left = x / 2, top = y / 2, right = min((x + 1) / 2, n - 1), bottom = min((y + 1) / 2, n - 1);
  float sum = in[top * n + left] + in[top * n + right];
  out[y * 2 * n + x] = 0.25f * (sum + in[bottom * n + left] + in[bottom * n + right]);
}
