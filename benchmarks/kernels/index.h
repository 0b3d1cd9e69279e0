// The type of sizes and indices. hand_written.py also compiles the twins with one of 64 bits.
#include <stdint.h>

#ifndef INDEX
#define INDEX int
#endif
#define GLOBAL_ID(axis) ((INDEX)blockIdx.axis * (INDEX)blockDim.axis + (INDEX)threadIdx.axis)
