// Layers of a neural network, for tensors of any shape. Each thread gives one element.
#define KERNEL extern "C" __global__ void

// From (image, channel, row, column) to (image, row, column, channel).
KERNEL channels_last(float* out, const float* in, int n, int channels, int rows, int columns) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int channel = i % channels, pixel = i / channels;
  int x = pixel % columns, y = pixel / columns % rows, image = pixel / columns / rows;
  out[i] = in[((image * channels + channel) * rows + y) * columns + x];
}

// The greatest of each square of `window` by `window`, in an input that is `columns` squares wide.
KERNEL max_pool(float* out, const float* in, int n, int columns, int window) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  in += (i / columns * columns * window + i % columns) * window;
  float top = in[0];
  for (int y = 0; y < window; ++y)
    for (int x = 0; x < window; ++x) top = fmaxf(top, in[y * columns * window + x]);
  out[i] = top;
}

// A convolution along one axis, whose taps are `dilation` apart and wrap around the end.
KERNEL dilated_filter(float* out, const float* in, const float* weights, int n, int taps,
                      int dilation) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0;
  for (int k = 0; k < taps; ++k) sum += weights[k] * in[(i + k * dilation) % n];
  out[i] = sum;
}
