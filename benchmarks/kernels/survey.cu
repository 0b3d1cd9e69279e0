// Everyday kernels with sizes as arguments. survey.py binds them.
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void
#define GLOBAL_ID(axis) (blockIdx.axis * blockDim.axis + threadIdx.axis)

// A matrix times a vector, with one thread for each row.
KERNEL row_products(const float* a, const float* x, float* y, int m, int n) {
  int i = GLOBAL_ID(x);
  if (i >= m) return;
  float s = 0;
  for (int j = 0; j < n; j++) s += a[i * n + j] * x[j];
  y[i] = s;
}

// The transposed product, summed in memory.
KERNEL column_products(const float* a, const float* t, float* y, int m, int n) {
  int j = GLOBAL_ID(x);
  if (j < n) {
    y[j] = 0;
    for (int i = 0; i < m; i++) y[j] += a[i * n + j] * t[i];
  }
}

// c = alpha * a * transposed(a) + beta * c.
KERNEL rank_update(const float* a, float* c, int n, int m, float al, float be) {
  int j = GLOBAL_ID(x), i = GLOBAL_ID(y);
  if (i < n && j < n) {
    float s = c[i * n + j] * be;
    for (int k = 0; k < m; k++) s += al * a[i * m + k] * a[j * m + k];
    c[i * n + j] = s;
  }
}

// Scales a row by its root mean square.
KERNEL normalise(const float* x, const float* w, float* o, int d, float eps) {
  __shared__ float p[32];
  x += blockIdx.x * d;
  o += blockIdx.x * d;
  float s = 0;
  for (int i = threadIdx.x; i < d; i += blockDim.x) s += x[i] * x[i];
  for (int k = 16; k; k /= 2) s += __shfl_xor_sync(~0u, s, k);
  if (threadIdx.x % 32 == 0) p[threadIdx.x / 32] = s;
  __syncthreads();
  s = 0;
  for (int k = 0; k < blockDim.x / 32; k++) s += p[k];
  s = rsqrtf(s / d + eps);
  for (int i = threadIdx.x; i < d; i += blockDim.x) o[i] = x[i] * s * w[i];
}

// The sum of the vectors for a token and for its position.
KERNEL embed(float* o, const int* t, const float* wte, const float* wpe, int B, int T, int C) {
  int i = GLOBAL_ID(x);
  if (i < B * T * C) {
    int bt = i / C, c = i % C;
    o[i] = wte[t[bt] * C + c] + wpe[bt % T * C + c];
  }
}

// Separates queries from keys, and puts heads before positions.
KERNEL split_heads(float* q, float* k, const float* in, int B, int N, int NH, int d) {
  int i = GLOBAL_ID(x);
  if (i < B * NH * N * d) {
    int b = i / (NH * N * d), r = i % (NH * N * d), h = r / (N * d);
    r %= N * d;
    int n = r / d, e = r % d, x = b * N * 2 * NH * d + n * 2 * NH * d + h * d + e;
    q[i] = in[x];
    k[i] = in[x + NH * d];
  }
}

// Copies the window around each pixel to a column.
KERNEL patches(const float* im, float* col, int n, int h, int w, int ks, int pad, int st, int oh,
               int ow) {
  int i = GLOBAL_ID(x);
  if (i >= n) return;
  int x = i % ow, y = i / ow % oh, c = i / ow / oh;
  col += (c * ks * ks * oh + y) * ow + x;
  for (int a = 0; a < ks; a++)
    for (int b = 0; b < ks; b++) {
      int u = y * st - pad + a, v = x * st - pad + b;
      *col = u >= 0 && v >= 0 && u < h && v < w ? im[(c * h + u) * w + v] : 0;
      col += oh * ow;
    }
}

// Horner's rule.
KERNEL polynomial(const double* c, double* x, int n, int deg) {
  int i = GLOBAL_ID(x);
  if (i < n) {
    double s = 0, v = x[i];
    for (int k = deg; k >= 0; k--) s = s * v + c[k];
    x[i] = s;
  }
}

// The sum of each block.
KERNEL tree_sum(const int* x, int* o, int n) {
  extern __shared__ int s[];
  int t = threadIdx.x, i = GLOBAL_ID(x);
  s[t] = i < n ? x[i] : 0;
  __syncthreads();
  for (int k = blockDim.x / 2; k > 0; k >>= 1) {
    if (t < k) s[t] += s[t + k];
    __syncthreads();
  }
  if (!t) o[blockIdx.x] = s[0];
}

// Hillis and Steele's scan within a block.
KERNEL prefix_sum(float* x, int n) {
  extern __shared__ float sums[];
  int t = threadIdx.x;
  sums[t] = x[GLOBAL_ID(x)];
  for (int d = 1; d < n; d *= 2) {
    __syncthreads();
    float v = t >= d ? sums[t - d] : 0;
    __syncthreads();
    sums[t] += v;
  }
  x[GLOBAL_ID(x)] = sums[t];
}

// The mean of a point and its neighbours.
KERNEL five_points(const float* a, float* b, int w, int h) {
  int x = GLOBAL_ID(x), y = GLOBAL_ID(y);
  if (x > 0 && y > 0 && x < w - 1 && y < h - 1)
    b[y * w + x] = .2f * (a[y * w + x] + a[y * w + x - 1] + a[y * w + x + 1] + a[(y - 1) * w + x] +
                          a[(y + 1) * w + x]);
}

// The mean of the pixels of a square that lie within the image.
KERNEL box_blur(const unsigned char* a, unsigned char* b, int w, int h, int r) {
  int x = GLOBAL_ID(x), y = GLOBAL_ID(y);
  if (x >= w || y >= h) return;
  int s = 0, c = 0;
  for (int j = -r; j <= r; j++)
    for (int i = -r; i <= r; i++)
      if (x + i >= 0 && x + i < w && y + j >= 0 && y + j < h) {
        s += a[(y + j) * w + x + i];
        c++;
      }
  b[y * w + x] = s / c;
}

// A finite impulse response.
KERNEL filter(const float* __restrict__ x, const float* __restrict__ h, float* __restrict__ y,
              int n, int taps) {
  int i = GLOBAL_ID(x);
  if (i < n) {
    float s = 0;
    for (int k = 0; k < taps; k++) s += x[i + k] * h[k];
    y[i] = s;
  }
}

// The nearest centre to each point.
KERNEL cluster(const float* f, const float* c, int* m, int n, int k, int d) {
  int p = GLOBAL_ID(x);
  if (p >= n) return;
  float best = 3e38f;
  int at = 0;
  for (int i = 0; i < k; i++) {
    float s = 0;
    for (int j = 0; j < d; j++) {
      float e = f[j * n + p] - c[i * d + j];
      s += e * e;
    }
    if (s < best) {
      best = s;
      at = i;
    }
  }
  m[p] = at;
}

// Counts the small outputs of a generator.
KERNEL random_hits(unsigned* o, int rounds, unsigned seed) {
  unsigned x = seed + GLOBAL_ID(x), hit = 0;
  for (int r = 0; r < rounds; r++) {
    x = x * 1664525u + 1013904223u;
    x ^= x >> 13;
    hit += x < 0x40000000u;
  }
  o[GLOBAL_ID(x)] = hit;
}

// The steps until an orbit escapes.
KERNEL julia(int* o, int w, int h, int it, float cr, float ci) {
  int x = GLOBAL_ID(x), y = GLOBAL_ID(y);
  if (x >= w || y >= h) return;
  float a = 3.f * x / w - 1.5f, b = 2.f * y / h - 1;
  int k = 0;
  for (; k < it && a * a + b * b < 4; k++) {
    float t = a * a - b * b + cr;
    b = 2 * a * b + ci;
    a = t;
  }
  o[y * w + x] = k;
}

// A sparse product whose rows are padded to one length.
KERNEL padded_sparse(const float* v, const int* c, const float* x, float* y, int n, int w) {
  int r = GLOBAL_ID(x);
  if (r >= n) return;
  float s = 0;
  for (int k = 0; k < w; k++) {
    int j = c[k * n + r];
    if (j >= 0) s += v[k * n + r] * x[j];
  }
  y[r] = s;
}

// A loop over the grid, with an index of 64 bits.
KERNEL blend(float* y, const float* x, long long n, float a, float b) {
  for (long long i = GLOBAL_ID(x); i < n; i += (long long)blockDim.x * gridDim.x)
    y[i] = a * x[i] + b * y[i];
}

// One step of the optimiser.
KERNEL adam(float* p, const float* g, float* m, float* v, int n, float lr, float b1, float b2,
            float eps) {
  int i = GLOBAL_ID(x);
  if (i >= n) return;
  float a = m[i] = b1 * m[i] + (1 - b1) * g[i], b = v[i] = b2 * v[i] + (1 - b2) * g[i] * g[i];
  p[i] -= lr * a / (sqrtf(b) + eps);
}

// Of a matrix of halves.
KERNEL column_sums(const half* x, float* o, int r, int c) {
  int j = GLOBAL_ID(x);
  if (j >= c) return;
  float s = 0;
  for (int i = 0; i < r; i++) s += __half2float(x[(size_t)i * c + j]);
  o[j] = s;
}

// Turns pairs of features by the angles of their position.
KERNEL rotate(float2* q, const float2* cs, int T, int H, int D) {
  int t = blockIdx.x % T;
  for (int i = threadIdx.x; i < H * D / 2; i += blockDim.x) {
    float2 v = q[blockIdx.x * H * D / 2 + i], w = cs[t * D / 2 + i % (D / 2)];
    q[blockIdx.x * H * D / 2 + i] = {v.x * w.x - v.y * w.y, v.x * w.y + v.y * w.x};
  }
}

// Square filters over several channels.
KERNEL convolve(const float* x, const float* w, float* o, int C, int H, int W, int R) {
  int i = GLOBAL_ID(x), j = GLOBAL_ID(y), f = blockIdx.z;
  if (i > W - R || j > H - R) return;
  float s = 0;
  for (int c = 0; c < C; c++)
    for (int p = 0; p < R; p++)
      for (int q = 0; q < R; q++)
        s += x[(c * H + j + p) * W + i + q] * w[((f * C + c) * R + p) * R + q];
  o[(f * (H - R + 1) + j) * (W - R + 1) + i] = s;
}

// Dynamic programming, a row between two barriers.
KERNEL cheapest_path(const int* wall, int* o, int rows, int cols) {
  __shared__ int s[256];
  int t = threadIdx.x, x = GLOBAL_ID(x);
  s[t] = wall[x];
  for (int r = 1; r < rows; r++) {
    __syncthreads();
    int m = min(s[t], min(s[max(t - 1, 0)], s[min(t + 1, (int)blockDim.x - 1)]));
    __syncthreads();
    s[t] = m + wall[r * cols + x];
  }
  o[x] = s[t];
}

// The position of the greatest in each row.
KERNEL greatest(const float* x, int* o, int n, int c) {
  int r = GLOBAL_ID(x);
  if (r >= n) return;
  int b = 0;
  float m = x[r * c];
  for (int j = 1; j < c; j++)
    if (x[r * c + j] > m) {
      m = x[r * c + j];
      b = j;
    }
  o[r] = b;
}

// Bilinear interpolation.
KERNEL resize(const float* a, float* b, int w, int h, int W, int H) {
  int x = GLOBAL_ID(x), y = GLOBAL_ID(y);
  if (x >= W || y >= H) return;
  float u = x * (float)w / W, v = y * (float)h / H;
  int i = u, j = v, k = min(i + 1, w - 1), l = min(j + 1, h - 1);
  u -= i;
  v -= j;
  b[y * W + x] = (a[j * w + i] * (1 - u) + a[j * w + k] * u) * (1 - v) +
                 (a[l * w + i] * (1 - u) + a[l * w + k] * u) * v;
}

// One of three functions, applied several times.
KERNEL activate(float* x, int n, int mode, int reps) {
  int i = GLOBAL_ID(x);
  if (i >= n) return;
  float v = x[i];
  for (int r = 0; r < reps; r++) {
    if (mode == 0)
      v = fmaxf(v, 0);
    else if (mode == 1)
      v = 1 / (1 + __expf(-v));
    else
      v = tanhf(v);
  }
  x[i] = v;
}
