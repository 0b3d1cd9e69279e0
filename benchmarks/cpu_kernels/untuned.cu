// Kernels that no choice in xptx has been fitted to. Do not tune on them.
#include "prelude.h"

// The exclusive prefix sums of each block's 512 numbers, by a sweep up a tree and one down.
KERNEL prefix_sums(GLOBAL int *out, GLOBAL const int *in) {
  SHARED int tree[512];
  int t = THREAD(x), first = BLOCK(x) * 512;
  tree[t] = in[first + t];
  tree[t + 256] = in[first + t + 256];
  for (int stride = 1; stride < 512; stride *= 2) {
    __syncthreads();
    int right = 2 * stride * (t + 1) - 1;
    if (right < 512) tree[right] += tree[right - stride];
  }
  if (t == 0) tree[511] = 0;
  for (int stride = 256; stride > 0; stride /= 2) {
    __syncthreads();
    int right = 2 * stride * (t + 1) - 1;
    if (right < 512) {
      int left = tree[right - stride];
      tree[right - stride] = tree[right];
      tree[right] += left;
    }
  }
  __syncthreads();
  out[first + t] = tree[t];
  out[first + t + 256] = tree[t + 256];
}

// Some steps of a chip's temperature, on a plate at `ambient`. Each step costs a tile its rim.
KERNEL chip_heat(GLOBAL float *out, GLOBAL const float *in, GLOBAL const float *power, int n,
                 int steps, float ambient) {
  SHARED float tile[16][16];
  int tx = THREAD(x), ty = THREAD(y), kept = 16 - 2 * steps;
  int x = BLOCK(x) * kept - steps + tx, y = BLOCK(y) * kept - steps + ty;
  bool on_chip = x >= 0 && x < n && y >= 0 && y < n, valid = false;
  float own = on_chip ? in[y * n + x] : ambient, heating = on_chip ? power[y * n + x] : 0.0f;
  for (int step = 1; step <= steps; ++step) {
    tile[ty][tx] = own;
    __syncthreads();
    valid = on_chip && tx >= step && tx < 16 - step && ty >= step && ty < 16 - step;
    if (valid) {
      float around = tile[ty - 1][tx] + tile[ty + 1][tx] + tile[ty][tx - 1] + tile[ty][tx + 1];
      own += heating + 0.1f * (around - 4.0f * own) + 0.01f * (ambient - own);
    }
    __syncthreads();
  }
  if (valid) out[y * n + x] = own;
}

// Each body's velocity after the pull of all the others. A body is a place and a mass.
KERNEL gravity(GLOBAL float *out, GLOBAL const float *bodies, GLOBAL const float *velocities, int n,
               float dt) {
  SHARED float tile[128][4];
  int t = THREAD(x), i = INDEX(x);
  float x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2];
  float ax = 0.0f, ay = 0.0f, az = 0.0f;
  for (int base = 0; base < n; base += 128) {
    for (int k = 0; k < 4; ++k) tile[t][k] = bodies[4 * (base + t) + k];
    __syncthreads();
    for (int j = 0; j < 128; ++j) {
      float dx = tile[j][0] - x, dy = tile[j][1] - y, dz = tile[j][2] - z;
      float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
      float pull = tile[j][3] * inverse * inverse * inverse;
      ax += pull * dx;
      ay += pull * dy;
      az += pull * dz;
    }
    __syncthreads();
  }
  out[3 * i] = velocities[3 * i] + dt * ax;
  out[3 * i + 1] = velocities[3 * i + 1] + dt * ay;
  out[3 * i + 2] = velocities[3 * i + 2] + dt * az;
}

// The cosine transform of each 8 by 8 patch of an image: its columns, and then its rows.
KERNEL cosine_patches(GLOBAL float *out, GLOBAL const float *in, GLOBAL const float *basis, int n) {
  SHARED float patch[8][8];
  SHARED float columns[8][8];
  int tx = THREAD(x), ty = THREAD(y), i = INDEX(y) * n + INDEX(x);
  patch[ty][tx] = in[i] - 128.0f;
  __syncthreads();
  float sum = 0.0f;
  for (int k = 0; k < 8; ++k) sum += basis[8 * ty + k] * patch[k][tx];
  columns[ty][tx] = sum;
  __syncthreads();
  sum = 0.0f;
  for (int k = 0; k < 8; ++k) sum += columns[ty][k] * basis[8 * tx + k];
  out[i] = sum;
}

// Lennard-Jones's force on each atom, from those in its list that lie within the cutoff.
KERNEL atom_forces(GLOBAL double *out, GLOBAL const double *places, GLOBAL const int *neighbours,
                   int n, int count, double cutoff_squared) {
  int i = INDEX(x);
  if (i >= n) return;
  double x = places[3 * i], y = places[3 * i + 1], z = places[3 * i + 2];
  double fx = 0.0, fy = 0.0, fz = 0.0;
  for (int k = 0; k < count; ++k) {
    int j = neighbours[k * n + i];
    double dx = x - places[3 * j], dy = y - places[3 * j + 1], dz = z - places[3 * j + 2];
    double squared = dx * dx + dy * dy + dz * dz;
    if (squared < cutoff_squared) {
      double second = 1.0 / squared, sixth = second * second * second;
      double force = second * sixth * (48.0 * sixth - 24.0);
      fx += force * dx;
      fy += force * dy;
      fz += force * dz;
    }
  }
  out[3 * i] = fx;
  out[3 * i + 1] = fy;
  out[3 * i + 2] = fz;
}

// One level of a breadth-first search: marks the unseen nodes that the frontier leads to.
KERNEL frontier(GLOBAL int *out, GLOBAL const int *starts, GLOBAL const int *targets,
                GLOBAL const int *levels, int n, int level) {
  int node = INDEX(x);
  if (node < n && levels[node] == level)
    for (int edge = starts[node]; edge < starts[node + 1]; ++edge) {
      int target = targets[edge];
      if (levels[target] < 0) out[target] = level + 1;
    }
}

// Black and Scholes's prices of European options: the calls, and then the puts.
KERNEL option_prices(GLOBAL float *out, GLOBAL const float *spots, GLOBAL const float *strikes,
                     GLOBAL const float *years, int n, float rate, float volatility) {
  int i = INDEX(x);
  if (i >= n) return;
  float spot = spots[i], strike = strikes[i], time = years[i], spread = volatility * sqrtf(time);
  float upper = (log(spot / strike) + rate * time) / spread + 0.5f * spread, chances[2];
  for (int k = 0; k < 2; ++k) {
    float d = upper - k * spread, u = 1.0f / (1.0f + 0.33267f * fabs(d));
    float series = u * (0.4361836f + u * (-0.1201676f + u * 0.937298f));
    float tail = 0.39894228f * expf(-0.5f * d * d) * series;
    chances[k] = d > 0.0f ? 1.0f - tail : tail;
  }
  float discounted = strike * expf(-rate * time);
  out[i] = spot * chances[0] - discounted * chances[1];
  out[n + i] = discounted * (1.0f - chances[1]) - spot * (1.0f - chances[0]);
}

// The covariance of each two columns. A thread of the upper triangle writes both halves.
KERNEL covariance(GLOBAL float *out, GLOBAL const float *data, GLOBAL const float *means, int rows,
                  int n) {
  int a = INDEX(y), b = INDEX(x);
  if (b < a || b >= n) return;
  float sum = 0.0f;
  for (int row = 0; row < rows; ++row)
    sum += (data[row * n + a] - means[a]) * (data[row * n + b] - means[b]);
  out[a * n + b] = out[b * n + a] = sum / (rows - 1);
}

// The median of the 3 by 3 bytes around each pixel. The border is copied.
KERNEL median(GLOBAL unsigned char *out, GLOBAL const unsigned char *in, int width, int height) {
  int x = INDEX(x), y = INDEX(y), i = y * width + x;
  if (x >= width || y >= height) return;
  if (x == 0 || y == 0 || x == width - 1 || y == height - 1) {
    out[i] = in[i];
    return;
  }
  int window[9];
  for (int dy = 0; dy < 3; ++dy)
    for (int dx = 0; dx < 3; ++dx) window[3 * dy + dx] = in[i + (dy - 1) * width + dx - 1];
  for (int low = 0; low < 5; ++low)
    for (int k = low + 1; k < 9; ++k) {
      int least = min(window[low], window[k]);
      window[k] = max(window[low], window[k]);
      window[low] = least;
    }
  out[i] = window[4];
}

// How far the text from each place follows a trie of DNA. No edge leads to the root, node 0.
KERNEL trie_match(GLOBAL int *out, GLOBAL const unsigned char *text, GLOBAL const int *children,
                  int n) {
  int start = INDEX(x), end = start, node = 0;
  if (start >= n) return;
  while (end < n) {
    node = children[4 * node + text[end]];
    if (node == 0) break;
    ++end;
  }
  out[start] = end - start;
}
