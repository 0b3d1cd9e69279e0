// Kernels that no choice in xptx has been fitted to. Do not tune on them.
#include "prelude.h"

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
