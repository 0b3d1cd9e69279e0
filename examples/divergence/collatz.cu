// Replaces each number by the steps that it takes to reach 1. Zero is left as it is.
extern "C" __global__ void collatz(int* numbers) {
  int n = numbers[threadIdx.x], steps = 0;
  if (n == 0) return;
  while (n != 1) {
    n = n % 2 ? 3 * n + 1 : n / 2;
    ++steps;
  }
  numbers[threadIdx.x] = steps;
}
