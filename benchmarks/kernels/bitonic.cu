// Sorts each block's keys in shared memory. The block's size is a power of two.
__global__ void bitonic(unsigned* keys) {
  extern __shared__ unsigned tile[];
  unsigned t = threadIdx.x;
  keys += blockIdx.x * blockDim.x;
  tile[t] = keys[t];
  __syncthreads();
  for (unsigned run = 2; run <= blockDim.x; run *= 2)
    for (unsigned step = run / 2; step; step /= 2) {
      unsigned other = t ^ step;
      if (other > t && (tile[t] > tile[other]) == !(t & run)) {
        unsigned key = tile[t];
        tile[t] = tile[other];
        tile[other] = key;
      }
      __syncthreads();
    }
  keys[t] = tile[t];
}
