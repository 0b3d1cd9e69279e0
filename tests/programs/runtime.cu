// The runtime API. The argument names a part. Each expected value is from NVIDIA's documentation.
#include <cassert>
#include <cooperative_groups.h>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#include "need.h"

__constant__ int offsets[2] = {10, 20};
__device__ int total = 5;
__managed__ int shared_with_host = 1;

struct Padded { char step; int* values; };

__global__ void add(int* values, int step) { values[blockIdx.x * blockDim.x + threadIdx.x] += step; }
__global__ void twice(int* values) { values[threadIdx.x] *= 2; }
__global__ void padded(char first, Padded given, short last) {
  given.values[0] = first + given.step + last + offsets[1] + total++ + shared_with_host++;
}
__global__ void through(int** table) { table[0][threadIdx.x] += *table[1]; }
__global__ void say(int number) { printf("device %d\n", number); assert(number); }
__global__ void __launch_bounds__(64) staged(int* out) {
  __shared__ int fixed[8];
  extern __shared__ int rest[];
  fixed[threadIdx.x] = rest[20000] = 4;
  *out = fixed[*out] + rest[20000 + *out];
}
__global__ void mirror(int* values) {
  auto grid = cooperative_groups::this_grid();
  int other = values[grid.size() - 1 - grid.thread_rank()];
  grid.sync();
  values[grid.thread_rank()] = other;
}
__global__ void fetch(cudaTextureObject_t flat, cudaTextureObject_t rows, cudaTextureObject_t box, float* out) {
  out[0] = tex1Dfetch<float>(flat, 3), out[1] = tex1Dfetch<float>(flat, 999);
  out[2] = tex2D<float>(rows, 1.f, 1.5f), out[3] = tex3D<float>(box, 1.375f, .25f, .75f);
}

static int* managed(int count) {
  int* values;
  OK(cudaMallocManaged(&values, count * sizeof(int)));
  for (int i = 0; i < count; i++) values[i] = i;
  return values;
}

static void devices() {
  int number;
  cudaDeviceProp about;
  NEED(!cudaGetDeviceCount(&number) && number == 1);
  OK(cudaGetDeviceProperties(&about, 0));
  NEED(about.major == 8 && about.warpSize == 32 && about.maxThreadsDim[2] == 64);
  NEED(about.sharedMemPerBlock == 49152 && about.maxTexture2DLayered[2] == 2048);
  OK(cudaDeviceGetAttribute(&number, cudaDevAttrMultiProcessorCount, 0));
  NEED(number == about.multiProcessorCount && about.managedMemory && about.cooperativeLaunch);
  NEED(cudaSetDevice(1) == cudaErrorInvalidDevice && cudaPeekAtLastError() == cudaErrorInvalidDevice);
  std::thread([] { OK(cudaGetLastError()); }).join();
  NEED(cudaGetLastError() == cudaErrorInvalidDevice && cudaGetLastError() == cudaSuccess);
  NEED(!strcmp(cudaGetErrorString(cudaErrorInvalidValue), "invalid argument"));
  NEED(!strcmp(cudaGetErrorName(cudaErrorAssert), "cudaErrorAssert"));
  size_t limit;
  OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 1 << 27));
  NEED(!cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize) && limit == 1 << 27);
  OK(cudaThreadSynchronize());
  for (int i = 0; i < 2; i++) FAILS(cudaFreeMipmappedArray(nullptr), cudaErrorNotSupported);
}

static void memory() {
  char *device, *pinned, own[12] = "abcdefghijk", back[12] = "";
  size_t before, after, all;
  OK(cudaMemGetInfo(&before, &all));
  OK(cudaMalloc(&device, 12));
  NEED(!cudaMemGetInfo(&after, &all) && after < before && (size_t)device % 256 == 0);
  OK(cudaMallocHost(&pinned, 12));
  OK(cudaMemcpy(device, own, 12, cudaMemcpyDefault));
  OK(cudaMemset(device + 1, 'x', 2));
  OK(cudaMemcpyAsync(pinned, device, 12, cudaMemcpyDeviceToHost));
  OK(cudaMemcpy(back, pinned, 12, cudaMemcpyHostToHost));
  NEED(!strcmp(back, "axxdefghijk"));
  FAILS(cudaMemcpy(device + 1, own, 12, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  FAILS(cudaMemcpy(back, own, 12, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  FAILS(cudaMemcpy(device, own, 1, (cudaMemcpyKind)9), cudaErrorInvalidMemcpyDirection);
  FAILS(cudaMemcpy2D(device, 2, own, 4, 3, 2, cudaMemcpyDefault), cudaErrorInvalidPitchValue);
  FAILS(cudaMalloc(&pinned, size_t(1) << 50), cudaErrorMemoryAllocation);

  cudaPointerAttributes about;
  NEED(!cudaPointerGetAttributes(&about, device + 3) && about.type == cudaMemoryTypeDevice);
  NEED(!cudaPointerGetAttributes(&about, pinned) && about.type == cudaMemoryTypeHost);
  NEED(!cudaPointerGetAttributes(&about, own) && about.type == cudaMemoryTypeUnregistered);
  FAILS(cudaFree(device + 1), cudaErrorInvalidValue);
  NEED(!cudaFree(device) && !cudaFree(nullptr) && !cudaFreeHost(pinned));
  FAILS(cudaFree(device), cudaErrorInvalidValue);

  cudaMemcpy3DParms box{};
  OK(cudaMalloc3D(&box.dstPtr, make_cudaExtent(3, 3, 3)));
  OK(cudaMemset3D(box.dstPtr, '.', make_cudaExtent(3, 3, 3)));
  box.srcPtr = make_cudaPitchedPtr(own, 3, 3, 2), box.dstPos = make_cudaPos(1, 1, 1);
  box.extent = make_cudaExtent(2, 2, 2), box.kind = cudaMemcpyHostToDevice;
  OK(cudaMemcpy3D(&box));
  char rows[28] = "";
  OK(cudaMemcpy2D(rows, 3, box.dstPtr.ptr, box.dstPtr.pitch, 3, 9, cudaMemcpyDeviceToHost));
  NEED(!strcmp(rows, "........." "....ab.de" "....gh.jk"));

  std::vector<int> large(3 << 20, 7), copy(large.size());
  int *ordered, *alias;
  OK(cudaMallocAsync(&ordered, large.size() * 4, 0));
  OK(cudaMemcpy(ordered, large.data(), large.size() * 4, cudaMemcpyHostToDevice));
  OK(cudaMemcpy(copy.data(), ordered, large.size() * 4, cudaMemcpyDeviceToHost));
  NEED(copy == large && !cudaFreeAsync(ordered, 0));
  OK(cudaHostRegister(large.data(), 64, cudaHostRegisterMapped));
  FAILS(cudaHostRegister(&large[1], 4, 0), cudaErrorHostMemoryAlreadyRegistered);
  OK(cudaHostGetDevicePointer(&alias, &large[1], 0));
  add<<<1, 2>>>(alias, 1);
  add<<<1, 2>>>(&large[2], 10);
  NEED(!cudaDeviceSynchronize() && large[0] == 7 && large[1] == 8 && large[2] == 18 && large[3] == 17);
  OK(cudaHostUnregister(large.data()));
  FAILS(cudaHostUnregister(large.data()), cudaErrorHostMemoryNotRegistered);
}

static void symbols() {
  int *out = managed(1), value = 100, *address;
  size_t size;
  OK(cudaMemcpyToSymbol(offsets, &value, 4, 4));
  FAILS(cudaMemcpyToSymbol(offsets, &value, 4, 5), cudaErrorInvalidValue);
  FAILS(cudaGetSymbolSize(&size, (const void*)&value), cudaErrorInvalidSymbol);
  NEED(!cudaGetSymbolSize(&size, offsets) && size == 8 && !cudaGetSymbolAddress((void**)&address, total));
  add<<<1, 1>>>(address, 1000);
  shared_with_host = 40;
  padded<<<1, 1>>>(1, {2, out}, 3);
  NEED(!cudaDeviceSynchronize() && *out == 1151 && shared_with_host == 41);
  NEED(!cudaMemcpyFromSymbol(&value, total, 4) && value == 1006);
  OK(cudaDeviceReset());
  NEED(!cudaMemcpyFromSymbol(&value, total, 4) && value == 5);
}

static void launches() {
  int *values = managed(64), step = 1, blocks;
  void* arguments[] = {&values, &step};
  OK(cudaLaunchKernel((void*)add, 4, 2, arguments, 0, 0));
  cudaLaunchConfig_t how{dim3(2), dim3(4)};
  OK(cudaLaunchKernelEx(&how, add, values, 10));
  OK(cudaLaunchCooperativeKernel((void*)mirror, 4, 2, arguments));
  NEED(!cudaDeviceSynchronize() && values[0] == 18 && values[7] == 11 && values[8] == 8);
  FAILS(cudaLaunchCooperativeKernel((void*)mirror, 5000, 1024, arguments), cudaErrorCooperativeLaunchTooLarge);
  FAILS(cudaLaunchKernel((void*)add, 0, 1, arguments, 0, 0), cudaErrorInvalidConfiguration);
  FAILS(cudaLaunchKernel((void*)managed, 1, 1, arguments, 0, 0), cudaErrorInvalidDeviceFunction);

  cudaFuncAttributes about;
  NEED(!cudaFuncGetAttributes(&about, staged) && about.sharedSizeBytes == 32 && about.maxThreadsPerBlock == 64);
  *values = 0;
  FAILS(cudaLaunchKernel((void*)staged, 1, 1, arguments, 90000, 0), cudaErrorInvalidValue);
  OK(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 90000));
  staged<<<1, 1, 90000>>>(values);
  NEED(!cudaDeviceSynchronize() && *values == 8);
  NEED(!cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, staged, 64, 50000) && blocks == 3);
  NEED(!cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 256, 0) && blocks == 8);
}

static void streams() {
  int* values = managed(2);
  cudaStream_t stream;
  cudaEvent_t start, end, untimed;
  float milliseconds;
  NEED(!cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -100) && !cudaEventCreate(&start));
  NEED(!cudaEventCreate(&end) && !cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  FAILS(cudaEventElapsedTime(&milliseconds, start, end), cudaErrorInvalidResourceHandle);
  OK(cudaEventRecord(start, stream));
  twice<<<1, 2, 0, stream>>>(values);
  NEED(!cudaEventRecord(end, stream) && !cudaEventRecord(untimed, stream));
  OK(cudaLaunchHostFunc(stream, [](void* data) { ((int*)data)[1] += 5; }, values));
  OK(cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t e, void* data) { ((int*)data)[1] *= 3 + e; }, values, 0));
  NEED(!cudaStreamSynchronize(stream) && !cudaStreamQuery(stream) && values[1] == 21);
  NEED(!cudaEventElapsedTime(&milliseconds, start, end) && milliseconds > 0);
  FAILS(cudaEventElapsedTime(&milliseconds, start, untimed), cudaErrorInvalidResourceHandle);
  OK(cudaStreamDestroy(stream));
  FAILS(cudaStreamSynchronize(stream), cudaErrorInvalidResourceHandle);

  std::vector<std::thread> threads;
  int* counts = managed(4);
  for (int n = 0; n < 4; n++)
    threads.emplace_back([=] { for (int i = 0; i < 50; i++) add<<<1, 1, 0, cudaStreamPerThread>>>(counts + n, 1); });
  for (auto& thread : threads) thread.join();
  NEED(!cudaDeviceSynchronize() && counts[0] == 50 && counts[3] == 53);
}

static void graphs() {
  int *values = managed(2), step = 100;
  cudaStream_t main, side;
  cudaEvent_t event;
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  NEED(!cudaStreamCreate(&main) && !cudaStreamCreate(&side) && !cudaEventCreate(&event));
  OK(cudaStreamBeginCapture(main, cudaStreamCaptureModeGlobal));
  add<<<1, 2, 0, main>>>(values, 1);
  NEED(!cudaEventRecord(event, main) && !cudaStreamWaitEvent(side, event));
  twice<<<1, 2, 0, side>>>(values);
  NEED(!cudaEventRecord(event, side) && !cudaStreamWaitEvent(main, event));
  NEED(!cudaStreamEndCapture(main, &graph) && values[1] == 1);
  cudaGraphNode_t nodes[3], first;
  size_t count = 3;
  NEED(!cudaGraphGetNodes(graph, nodes, &count) && count == 2 && !nodes[2]);
  cudaMemsetParams fill{values, 0, 3, 4, 2, 1};
  OK(cudaGraphAddMemsetNode(&first, graph, nullptr, 0, &fill));
  OK(cudaGraphAddDependencies(graph, &first, nodes, nullptr, 1));
  NEED(!cudaGraphInstantiate(&runnable, graph) && !cudaGraphLaunch(runnable, main));
  NEED(!cudaStreamSynchronize(main) && values[1] == 8);
  cudaKernelNodeParams kernel;
  NEED(!cudaGraphKernelNodeGetParams(nodes[0], &kernel) && kernel.func == add && *(int*)kernel.kernelParams[1] == 1);
  void* arguments[] = {&values, &step};
  kernel.kernelParams = arguments;
  OK(cudaGraphExecKernelNodeSetParams(runnable, nodes[0], &kernel));
  step = 0;
  NEED(!cudaGraphLaunch(runnable, main) && !cudaStreamSynchronize(main) && values[1] == 206);
  cudaGraphExecUpdateResultInfo outcome;
  NEED(!cudaGraphExecUpdate(runnable, graph, &outcome) && !cudaGraphLaunch(runnable, main));
  NEED(!cudaStreamSynchronize(main) && values[1] == 8 && !cudaGraphDestroyNode(first));
  FAILS(cudaGraphExecUpdate(runnable, graph, &outcome), cudaErrorGraphExecUpdateFailure);
  NEED(outcome.result == cudaGraphExecUpdateErrorTopologyChanged);

  OK(cudaStreamBeginCapture(main, cudaStreamCaptureModeGlobal));
  FAILS(cudaStreamSynchronize(main), cudaErrorStreamCaptureUnsupported);
  FAILS(cudaStreamEndCapture(main, &graph), cudaErrorStreamCaptureInvalidated);
  OK(cudaStreamBeginCapture(main, cudaStreamCaptureModeGlobal));
  NEED(!cudaEventRecord(event, main) && !cudaStreamWaitEvent(side, event));
  twice<<<1, 2, 0, side>>>(values);
  FAILS(cudaStreamEndCapture(main, &graph), cudaErrorStreamCaptureUnjoined);
}

static void textures() {
  float numbers[32], *linear, *out = (float*)managed(4);
  for (int i = 0; i < 32; i++) numbers[i] = i;
  NEED(!cudaMalloc(&linear, 128) && !cudaMemcpy(linear, numbers, 128, cudaMemcpyDefault));
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc from[3] = {{cudaResourceTypeLinear}, {cudaResourceTypePitch2D}, {cudaResourceTypeArray}};
  from[0].res.linear = {linear, format, 128};
  from[1].res.pitch2D = {linear, format, 3, 4, 32};
  cudaMemcpy3DParms copy{};
  copy.extent = make_cudaExtent(4, 2, 2), copy.srcPtr = make_cudaPitchedPtr(numbers, 16, 4, 2);
  OK(cudaMalloc3DArray(&from[2].res.array.array, &format, copy.extent));
  copy.dstArray = from[2].res.array.array;
  copy.kind = cudaMemcpyHostToDevice;
  OK(cudaMemcpy3D(&copy));
  cudaTextureDesc how[3]{};
  how[1].filterMode = cudaFilterModeLinear, how[2].normalizedCoords = 1;
  cudaTextureObject_t made[3];
  for (int i = 0; i < 3; i++) OK(cudaCreateTextureObject(made + i, from + i, how + i, nullptr));
  fetch<<<1, 1>>>(made[0], made[1], made[2], out);
  NEED(!cudaDeviceSynchronize() && out[0] == 3 && out[1] == 0 && out[2] == 8.5f && out[3] == 9);
  from[1].res.pitch2D.desc = cudaCreateChannelDesc<int>();
  FAILS(cudaCreateTextureObject(made, from + 1, how + 1, nullptr), cudaErrorInvalidFilterSetting);
  NEED(!cudaDestroyTextureObject(made[2]) && !cudaFreeArray(copy.dstArray));
}

static void forks() {
  int ends[2], *values, status, pair[2] = {1, 2};
  cudaIpcMemHandle_t handle;
  pid_t child = pipe(ends) ? -1 : fork();
  if (!child) {
    NEED(read(ends[0], &handle, sizeof handle) == sizeof handle);
    OK(cudaIpcOpenMemHandle((void**)&values, handle, cudaIpcMemLazyEnablePeerAccess));
    twice<<<1, 2>>>(values);
    exit(cudaDeviceSynchronize() || cudaIpcCloseMemHandle(values));
  }
  NEED(!cudaMalloc(&values, 8) && !cudaMalloc(&values, 8) && !cudaMemcpy(values, pair, 8, cudaMemcpyDefault));
  NEED(!cudaIpcGetMemHandle(&handle, values) && write(ends[1], &handle, sizeof handle) == sizeof handle);
  NEED(waitpid(child, &status, 0) == child && !status);
  add<<<1, 2>>>(values, 10);
  NEED(!cudaMemcpy(pair, values, 8, cudaMemcpyDefault) && pair[0] == 12 && pair[1] == 14);
}

static void timing() {
  int* values = managed(2);
  cudaEvent_t start, end;
  float milliseconds;
  NEED(!cudaEventCreate(&start) && !cudaEventCreate(&end));
  auto before = std::chrono::steady_clock::now();
  OK(cudaEventRecord(start));
  twice<<<1, 2>>>(values);
  NEED(!cudaEventRecord(end) && !cudaEventSynchronize(end) && !cudaEventElapsedTime(&milliseconds, start, end));
  std::chrono::duration<double, std::milli> wall = std::chrono::steady_clock::now() - before;
  printf("%f %f\n", milliseconds, wall.count());
}

static void printing() {
  printf("host 1\n");
  say<<<1, 1>>>(2);
  OK(cudaDeviceSynchronize());
  printf("host 3\n");
}

static void asserting() {
  int* values;
  say<<<1, 1>>>(0);
  NEED(cudaDeviceSynchronize() == cudaErrorAssert && cudaMalloc(&values, 4) == cudaErrorAssert);
  NEED(cudaGetLastError() == cudaErrorAssert && cudaGetLastError() == cudaErrorAssert);
  NEED(!cudaDeviceReset() && !cudaMalloc(&values, 4) && !cudaGetLastError());
}

static void crashing() {
  add<<<1, 1>>>((int*)64, 1);
  NEED(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
}

static void overrunning() { add<<<1, 5>>>((managed(9), managed(4)), 1); }

static void unwritten() {
  int *first, *second, host[2] = {1, 2};
  NEED(!cudaMalloc(&first, 32) && !cudaMalloc(&second, 32) && !cudaMemset(first, 0, 16));
  NEED(!cudaMemcpy(first + 4, host, 8, cudaMemcpyDefault));
  NEED(!cudaMemcpy(second, first, 32, cudaMemcpyDefault));
  add<<<1, 6>>>(second, 1);
  for (int n = 0; n < 2; n++) add<<<1, 8>>>(n ? first : second, 1);
}

static void passes() {
  int *values = managed(8), **table;
  NEED(!cudaMallocManaged(&table, 16) && !cudaGetSymbolAddress((void**)table + 1, total));
  table[0] = values;
  for (int step = 1; step <= 2; step++) add<<<2, 4>>>(values, step);
  twice<<<1, 8>>>(values);
  through<<<1, 8>>>(table);
  OK(cudaDeviceSynchronize());
  printf("%d %d\n", values[0], values[7]);
}

// Each of these threads may be the first to ask for pinned memory.
static void pinning() {
  std::vector<std::thread> threads;
  OK(cudaFree(0));
  for (int n = 0; n < 16; n++)
    threads.emplace_back([n] {
      volatile int* pinned;
      NEED(!cudaMallocHost((void**)&pinned, 4) && (*pinned = n, *pinned == n));
    });
  for (auto& each : threads) each.join();
}

void conditions();

int main(int count, char** names) {
  std::map<std::string, void (*)()> parts = {
      {"devices", devices},     {"memory", memory},     {"symbols", symbols},
      {"launches", launches},   {"streams", streams},   {"graphs", graphs},
      {"textures", textures},   {"forks", forks},       {"printing", printing},
      {"asserting", asserting}, {"crashing", crashing}, {"overrunning", overrunning},
      {"passes", passes},       {"timing", timing},     {"conditions", conditions},
      {"unwritten", unwritten}, {"pinning", pinning}};
  for (int i = 1; i < count; i++) parts.at(names[i])();
  puts("done");
}
