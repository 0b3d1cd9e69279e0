// One step of Jacobi's iteration: each inner point becomes the mean of its four neighbours.
#include "index.h"

__global__ void stencil(const float* in, float* out, INDEX rows, INDEX columns) {
  INDEX x = GLOBAL_ID(x) + 1, y = GLOBAL_ID(y) + 1;
  if (x + 1 < columns && y + 1 < rows)
    out[y * columns + x] = 0.25f * (in[y * columns + x - 1] + in[y * columns + x + 1] +
                                    in[(y - 1) * columns + x] + in[(y + 1) * columns + x]);
}
