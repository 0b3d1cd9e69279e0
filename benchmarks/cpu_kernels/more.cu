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

// How freely each pixel diffuses, which is less at an edge.
KERNEL diffusion(GLOBAL float *out, GLOBAL const float *in, int n, float noise) {
  int x = INDEX(x), y = INDEX(y);
  float own = in[y * n + x];
  float north = in[max(y - 1, 0) * n + x] - own, south = in[min(y + 1, n - 1) * n + x] - own;
  float west = in[y * n + max(x - 1, 0)] - own, east = in[y * n + min(x + 1, n - 1)] - own;
  float slope = (north * north + south * south + west * west + east * east) / (own * own);
  float curve = 1.0f + 0.25f * (north + south + west + east) / own;
  out[y * n + x] = 1.0f / (1.0f + slope / (curve * curve * noise));
}

// The edit distance of two strings of 64 bytes for each block, one antidiagonal at a time.
KERNEL edit_distance(GLOBAL int *out, GLOBAL const unsigned char *a, GLOBAL const unsigned char *b) {
  SHARED int cost[65][65];
  int t = THREAD(x), start = BLOCK(x) * 64;
  cost[t + 1][0] = cost[0][t + 1] = t + 1;
  if (t == 0) cost[0][0] = 0;
  __syncthreads();
  for (int diagonal = 0; diagonal < 127; ++diagonal) {
    int column = diagonal - t;
    if (column >= 0 && column < 64) {
      int changed = cost[t][column] + (a[start + t] != b[start + column]);
      cost[t + 1][column + 1] = min(changed, min(cost[t][column + 1], cost[t + 1][column]) + 1);
    }
    __syncthreads();
  }
  if (t == 0) out[BLOCK(x)] = cost[64][64];
}

// One step of a lattice Boltzmann fluid with nine directions, on a torus.
KERNEL lattice(GLOBAL float *out, GLOBAL const float *in, int n) {
  int x = INDEX(x), y = INDEX(y);
  float f[9], density = 0.0f, u = 0.0f, v = 0.0f;
  for (int k = 0; k < 9; ++k) {
    int dx = k % 3 - 1, dy = k / 3 - 1;
    f[k] = in[(k * n + (y - dy + n) % n) * n + (x - dx + n) % n];
    density += f[k];
    u += dx * f[k];
    v += dy * f[k];
  }
  u /= density;
  v /= density;
  for (int k = 0; k < 9; ++k) {
    int dx = k % 3 - 1, dy = k / 3 - 1;
    float weight = (dx ? 1.0f : 4.0f) * (dy ? 1.0f : 4.0f) / 36.0f, along = dx * u + dy * v;
    float rest = 1.0f + 3.0f * along + 4.5f * along * along - 1.5f * (u * u + v * v);
    out[(k * n + y) * n + x] = 0.5f * (f[k] + weight * density * rest);
  }
}

// What the next layer of a network gets from each 16 inputs.
KERNEL layer(GLOBAL float *out, GLOBAL const float *in, GLOBAL const float *weights) {
  SHARED float nodes[16];
  SHARED float terms[16][16];
  int tx = THREAD(x), ty = THREAD(y), row = BLOCK(x) * 16 + ty;
  if (tx == 0) nodes[ty] = in[row];
  __syncthreads();
  terms[ty][tx] = weights[row * 16 + tx] * nodes[ty];
  __syncthreads();
  for (int span = 2; span <= 16; span *= 2) {
    if (ty % span == 0) terms[ty][tx] += terms[ty + span / 2][tx];
    __syncthreads();
  }
  if (tx == 0) out[row] = terms[0][ty];
}

// A sum of plane waves at each point, as in the reconstruction of an MRI scan.
KERNEL plane_waves(GLOBAL float *out, GLOBAL const float *points, GLOBAL const float *waves, int n,
                   int count) {
  int i = INDEX(x);
  float x = points[i], y = points[n + i], z = points[2 * n + i], real = 0.0f, imaginary = 0.0f;
  for (int k = 0; k < count; ++k) {
    float phase = waves[4 * k] * x + waves[4 * k + 1] * y + waves[4 * k + 2] * z;
    real += waves[4 * k + 3] * cosf(phase);
    imaginary += waves[4 * k + 3] * sinf(phase);
  }
  out[i] = real;
  out[n + i] = imaginary;
}

// How much each 8 by 8 patch differs from the next frame, with a thread for each shift.
KERNEL motion(GLOBAL int *out, GLOBAL const unsigned char *now, GLOBAL const unsigned char *next,
              int width) {
  int x = BLOCK(x) * 8, y = BLOCK(y) * 8, sum = 0;
  for (int row = y; row < y + 8; ++row)
    for (int column = x; column < x + 8; ++column)
      sum += abs(now[row * width + column] - next[(row + THREAD(y)) * width + column + THREAD(x)]);
  out[((BLOCK(y) * BLOCKS(x) + BLOCK(x)) * 16 + THREAD(y)) * 16 + THREAD(x)] = sum;
}

// One stage of a fast Fourier transform, in Stockham's order.
KERNEL fourier_stage(GLOBAL float *out, GLOBAL const float *in, GLOBAL const float *turns, int span) {
  int i = INDEX(x), other = i + BLOCKS(x) * THREADS(x), k = i & (span - 1), to = 2 * i - k;
  float c = turns[2 * k], s = turns[2 * k + 1], a = in[2 * i], b = in[2 * i + 1];
  float real = in[2 * other] * c - in[2 * other + 1] * s;
  float imaginary = in[2 * other] * s + in[2 * other + 1] * c;
  out[2 * to] = a + real;
  out[2 * to + 1] = b + imaginary;
  out[2 * (to + span)] = a - real;
  out[2 * (to + span) + 1] = b - imaginary;
}

// Sorts each block's keys by counting the smaller ones.
KERNEL rank_sort(GLOBAL int *out, GLOBAL const int *in) {
  SHARED int keys[256];
  int t = THREAD(x), own = in[INDEX(x)], rank = 0;
  keys[t] = own;
  __syncthreads();
  for (int k = 0; k < THREADS(x); ++k) rank += keys[k] < own || (keys[k] == own && k < t);
  out[BLOCK(x) * THREADS(x) + rank] = own;
}

// The mean of some rows of a table, with a block for each list of rows.
KERNEL embedding(GLOBAL float *out, GLOBAL const float *table, GLOBAL const int *rows, int count) {
  float sum = 0.0f;
  for (int k = 0; k < count; ++k) sum += table[rows[BLOCK(x) * count + k] * THREADS(x) + THREAD(x)];
  out[INDEX(x)] = sum / count;
}

// The votes of some decision trees of depth 8 on each sample of 16 features.
KERNEL forest(GLOBAL int *out, GLOBAL const float *samples, GLOBAL const int *features,
              GLOBAL const float *limits, int trees) {
  int i = INDEX(x), votes = 0;
  for (int tree = 0; tree < trees; ++tree) {
    int node = 1;
    while (node < 256)
      node = 2 * node + (samples[16 * i + features[256 * tree + node]] > limits[256 * tree + node]);
    votes += node & 1;
  }
  out[i] = votes;
}

// One step of Gaussian elimination.
KERNEL elimination(GLOBAL float *out, GLOBAL const float *a, int n, int pivot) {
  int column = pivot + INDEX(x), row = pivot + 1 + INDEX(y);
  if (column >= n || row >= n) return;
  float factor = a[row * n + pivot] / a[pivot * n + pivot];
  out[row * n + column] = a[row * n + column] - factor * a[pivot * n + column];
}

// Each thread multiplies two matrices of 3 by 3.
KERNEL small_products(GLOBAL float *out, GLOBAL const float *a, GLOBAL const float *b) {
  int first = 9 * INDEX(x);
  for (int row = 0; row < 3; ++row)
    for (int column = 0; column < 3; ++column) {
      float sum = 0.0f;
      for (int k = 0; k < 3; ++k) sum += a[first + 3 * row + k] * b[first + 3 * k + column];
      out[first + 3 * row + column] = sum;
    }
}

// A blur that keeps edges. The image has a margin of two pixels.
KERNEL bilateral(GLOBAL float *out, GLOBAL const float *in, int n) {
  int x = INDEX(x) + 2, y = INDEX(y) + 2;
  float own = in[y * (n + 4) + x], sum = 0.0f, total = 0.0f;
  for (int dy = -2; dy <= 2; ++dy)
    for (int dx = -2; dx <= 2; ++dx) {
      float other = in[(y + dy) * (n + 4) + x + dx];
      float weight = expf(-0.125f * (dx * dx + dy * dy) - 8.0f * (other - own) * (other - own));
      sum += weight * other;
      total += weight;
    }
  out[INDEX(y) * n + INDEX(x)] = sum / total;
}

// In degrees, for pixels of four bytes.
KERNEL hue(GLOBAL int *out, GLOBAL const unsigned char *in) {
  int i = INDEX(x), red = in[4 * i], green = in[4 * i + 1], blue = in[4 * i + 2];
  int top = max(red, max(green, blue)), span = top - min(red, min(green, blue));
  if (span == 0) out[i] = 0;
  else if (top == red) out[i] = 60 * (6 * span + green - blue) / span % 360;
  else if (top == green) out[i] = 60 * (2 * span + blue - red) / span;
  else out[i] = 60 * (4 * span + red - green) / span;
}

KERNEL base64(GLOBAL unsigned char *out, GLOBAL const unsigned char *in,
              GLOBAL const unsigned char *digits) {
  int i = INDEX(x), bits = in[3 * i] << 16 | in[3 * i + 1] << 8 | in[3 * i + 2];
  for (int k = 0; k < 4; ++k) out[4 * i + k] = digits[bits >> (18 - 6 * k) & 63];
}

// Metropolis's step for the spins of one colour on a chequerboard of 2n by 2n.
KERNEL ising(GLOBAL int *out, GLOBAL const int *own, GLOBAL const int *others,
             GLOBAL const float *chances, GLOBAL const float *limits, int n) {
  int x = INDEX(x), y = INDEX(y), spin = own[y * n + x];
  int up = y ? y - 1 : 2 * n - 1, down = y + 1 < 2 * n ? y + 1 : 0;
  int beside = y & 1 ? (x + 1 < n ? x + 1 : 0) : (x ? x - 1 : n - 1);
  int field = others[y * n + x] + others[y * n + beside] + others[up * n + x] + others[down * n + x];
  out[y * n + x] = chances[y * n + x] < limits[spin * field + 4] ? -spin : spin;
}

// A block for each frame of a signal, and a thread for each lag.
KERNEL autocorrelation(GLOBAL float *out, GLOBAL const float *in, int length) {
  int first = BLOCK(x) * length, lag = THREAD(x);
  float sum = 0.0f;
  for (int i = 0; i < length - lag; ++i) sum += in[first + i] * in[first + i + lag];
  out[INDEX(x)] = sum;
}

// Lotka and Volterra's equations, by Runge and Kutta's method.
KERNEL predators(GLOBAL double *out, GLOBAL const double *in, int n, int steps, double dt) {
  double x = in[INDEX(x)], y = in[n + INDEX(x)];
  for (int step = 0; step < steps; ++step) {
    double dx = 0.0, dy = 0.0, sum_x = 0.0, sum_y = 0.0;
    for (int stage = 0; stage < 4; ++stage) {
      double ahead = stage == 3 ? dt : dt / 2, u = x + ahead * dx, v = y + ahead * dy;
      dx = u * (1.5 - v);
      dy = v * (u - 3.0);
      sum_x += stage % 3 ? 2 * dx : dx;
      sum_y += stage % 3 ? 2 * dy : dy;
    }
    x += dt / 6 * sum_x;
    y += dt / 6 * sum_y;
  }
  out[INDEX(x)] = x;
  out[n + INDEX(x)] = y;
}

// One step of the Adam optimiser. It gives the weights, and then the two moments.
KERNEL adam(GLOBAL float *out, GLOBAL const float *weights, GLOBAL const float *slopes,
            GLOBAL const float *means, GLOBAL const float *squares, int n) {
  for (int i = INDEX(x); i < n; i += BLOCKS(x) * THREADS(x)) {
    float mean = 0.9f * means[i] + 0.1f * slopes[i];
    float square = 0.999f * squares[i] + 0.001f * slopes[i] * slopes[i];
    out[i] = weights[i] - 0.01f * mean / (sqrtf(square) + 1e-8f);
    out[n + i] = mean;
    out[2 * n + i] = square;
  }
}

// The ways to place n queens. A thread's number gives the columns of the first four.
KERNEL queens(GLOBAL int *out, int n) {
  int taken[16], left[16], right[16], untried[16], all = (1 << n) - 1, rest = INDEX(x);
  int row = 0, count = 0;
  taken[0] = left[0] = right[0] = 0;
  untried[0] = 1 << rest % n;
  while (row >= 0) {
    int queen = untried[row] & -untried[row];
    untried[row] ^= queen;
    if (!queen) --row;
    else if (row == n - 1) ++count;
    else {
      taken[row + 1] = taken[row] | queen;
      left[row + 1] = (left[row] | queen) << 1;
      right[row + 1] = (right[row] | queen) >> 1;
      ++row;
      untried[row] = all & ~(taken[row] | left[row] | right[row]);
      if (row < 4) untried[row] &= 1 << (rest /= n) % n;
    }
  }
  out[INDEX(x)] = count;
}
