// Sums the values above 10, and counts all values by their remainder.
extern "C" __global__ void totals(const int* values, int* sum, int* remainders) {
  int value = values[blockIdx.x * blockDim.x + threadIdx.x];
  if (value > 10) atomicAdd(sum, value);
  atomicAdd(&remainders[value & 3], 1);
}
