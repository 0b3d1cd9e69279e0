// Lets one text be both a CUDA kernel and an OpenCL one.
#ifdef __OPENCL_VERSION__
#define KERNEL kernel void
#define GLOBAL global
#define SHARED local
#define THREAD(axis) ((int)get_local_id(AXIS_##axis))
#define BLOCK(axis) ((int)get_group_id(AXIS_##axis))
#define THREADS(axis) ((int)get_local_size(AXIS_##axis))
#define BLOCKS(axis) ((int)get_num_groups(AXIS_##axis))
#define AXIS_x 0
#define AXIS_y 1
#define AXIS_z 2
#define __syncthreads() barrier(CLK_LOCAL_MEM_FENCE)
#define atomicAdd atomic_add
#define expf exp
#define fmaxf fmax
#define rsqrtf rsqrt
#define sqrtf sqrt
#define sinf sin
#define cosf cos
#else
#define KERNEL extern "C" __global__ void
#define GLOBAL
#define SHARED __shared__
#define THREAD(axis) ((int)threadIdx.axis)
#define BLOCK(axis) ((int)blockIdx.axis)
#define THREADS(axis) ((int)blockDim.axis)
#define BLOCKS(axis) ((int)gridDim.axis)
#endif
#define INDEX(axis) (BLOCK(axis) * THREADS(axis) + THREAD(axis))
