// Holds the runtime's calls to what CUDA documents. It prints each check that fails.
#include <cooperative_groups.h>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>
namespace cg = cooperative_groups;

int failures;
#define HOLDS(condition) (void)((condition) || (++failures, printf("line %d: %s\n", __LINE__, #condition)))
#define OK(call) HOLDS((call) == cudaSuccess)
#define FAILS(call, code) (HOLDS((call) == code), HOLDS(cudaGetLastError() == code))

__constant__ int weights[4] = {1, 2, 3, 4};
namespace tally { __device__ int total = 5; }
__managed__ int shared_count = 7;
struct View { float *cells; size_t pitch; };
struct Link { Link *next; int value; };

template <typename T, int STEP>
__global__ void count_up(T *x, int n, int = 0) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = i * STEP;
}
__device__ int weight(cg::thread_block block) { return weights[block.thread_rank()]; }
__global__ void weigh() {
    atomicAdd(&tally::total, weight(cg::this_thread_block()));
    unsigned all;
    // As CUB's sorts spell it.
    asm("{ .reg .pred p; setp.eq.u32 p, 0, 0; vote.ballot.sync.b32 %0, p, 15; }" : "=r"(all));
    if (threadIdx.x == 0) shared_count += all == 15;
}
__global__ void twice(int *x) { x[threadIdx.x] *= 2; }
__global__ void twice(View view) { ((float *)((char *)view.cells + blockIdx.x * view.pitch))[threadIdx.x] *= 2; }
__global__ void walk(const Link *link, int *sum) {
    for (*sum = 0; link; link = link->next) *sum += link->value;
}
__global__ void sample(cudaTextureObject_t texture, float *out) { *out = tex2D<float>(texture, 1.0f, 1.5f); }
__global__ void blend(float *c, float beta) { c[threadIdx.x] = 1 + beta * c[threadIdx.x]; }
__global__ void __launch_bounds__(64) greet() { printf("from thread %d\n", threadIdx.x); }
#define DOUBLE_IN(stream, x) twice<<<1, 4, 0, stream>>>(x)

void memory() {
    int *device, *managed, *pinned, host[4];
    OK(cudaMalloc(&device, 16)); OK(cudaMallocManaged(&managed, 16)); OK(cudaMallocHost(&pinned, 16));
    count_up<int, 3><<<1, 4>>>(device, 4);
    OK(cudaMemcpy(managed, device, 16, cudaMemcpyDefault));
    twice<<<1, 4>>>(managed);
    OK(cudaMemcpy(pinned, managed, 16, cudaMemcpyDefault));
    twice<<<1, 2>>>(pinned + 2);
    OK(cudaDeviceSynchronize());
    HOLDS(managed[3] == 18 && pinned[1] == 6 && pinned[3] == 36);
    OK(cudaMemset(device, 1, 8));
    OK(cudaMemcpy(host, device, 16, cudaMemcpyDeviceToHost));
    HOLDS(host[1] == 0x01010101 && host[2] == 6);
    OK(cudaHostRegister(host, sizeof host, 0));
    twice<<<1, 4>>>(host);
    OK(cudaDeviceSynchronize()); OK(cudaHostUnregister(host));
    HOLDS(host[2] == 12);
    cudaPointerAttributes about;
    OK(cudaPointerGetAttributes(&about, managed));
    HOLDS(about.type == cudaMemoryTypeManaged && about.hostPointer == managed);

    Link *links;
    OK(cudaMallocManaged(&links, sizeof *links)); OK(cudaMallocManaged(&links->next, sizeof *links));
    links->value = 40, *links->next = {nullptr, 2};
    walk<<<1, 1>>>(links, managed);
    OK(cudaDeviceSynchronize());
    HOLDS(*managed == 42);
    OK(cudaFree(device)); OK(cudaFree(managed)); OK(cudaFreeHost(pinned));
}

void shapes() {
    float rows[2][3] = {{1, 2, 3}, {4, 5, 6}}, back[2][3] = {}, *out;
    View view;
    OK(cudaMallocPitch(&view.cells, &view.pitch, 12, 2));
    OK(cudaMemcpy2D(view.cells, view.pitch, rows, 12, 12, 2, cudaMemcpyHostToDevice));
    twice<<<2, 3>>>(view);
    OK(cudaMemcpy2D(back, 12, view.cells, view.pitch, 8, 2, cudaMemcpyDeviceToHost));
    HOLDS(back[1][1] == 10 && back[1][2] == 0);

    cudaPitchedPtr volume;
    OK(cudaMalloc3D(&volume, {12, 2, 2})); OK(cudaMemset3D(volume, 0, {12, 2, 2}));
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = make_cudaPitchedPtr(rows, 12, 3, 1), copy.dstPtr = volume, copy.dstPos = {0, 1, 0};
    copy.extent = {12, 1, 2}, copy.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&copy));
    OK(cudaMemcpy(back, (char *)volume.ptr + 3 * volume.pitch, 12, cudaMemcpyDeviceToHost));
    HOLDS(back[0][2] == 6);

    cudaResourceDesc resource = {cudaResourceTypeArray};
    cudaTextureDesc sampling = {};
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaTextureObject_t texture;
    sampling.filterMode = cudaFilterModeLinear;
    OK(cudaMallocArray(&resource.res.array.array, &format, 3, 2)); OK(cudaMallocManaged(&out, 4));
    OK(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, rows, 12, 12, 2, cudaMemcpyHostToDevice));
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    sample<<<1, 1>>>(texture, out);
    OK(cudaDeviceSynchronize());
    HOLDS(*out == 4.5f);

    // What nothing wrote is read, but changes nothing.
    OK(cudaMalloc(&out, 16));
    blend<<<1, 4>>>(out, 0);
}

void symbols() {
    int last = 10, total = 0;
    OK(cudaMemcpyToSymbol(weights, &last, 4, 12));
    shared_count += 1;
    weigh<<<1, 4>>>();
    OK(cudaMemcpyFromSymbol(&total, tally::total, 4));
    HOLDS(total == 21 && shared_count == 9);
    FAILS(cudaMemcpyToSymbol(last, &last, 4), cudaErrorInvalidSymbol);
}

void streams() {
    int *pinned, *device;
    cudaStream_t first, second;
    cudaEvent_t start, done;
    OK(cudaMallocHost(&pinned, 32)); OK(cudaStreamCreate(&first));
    OK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
    OK(cudaEventCreate(&start)); OK(cudaEventCreate(&done)); OK(cudaMallocAsync(&device, 16, first));
    OK(cudaEventRecord(start, first));
    count_up<int, 1><<<1, 4, 0, first>>>(device, 4);
    OK(cudaEventRecord(done, first)); OK(cudaStreamWaitEvent(second, done));
    DOUBLE_IN(second, device);
    OK(cudaMemcpyAsync(pinned, device, 16, cudaMemcpyDeviceToHost, second));
    // No work uses this half.
    pinned[4] = 1;
    OK(cudaLaunchHostFunc(second, [](void *x) { ((int *)x)[4] += ((int *)x)[3]; }, pinned));
    OK(cudaStreamSynchronize(second));
    float time = 0;
    OK(cudaEventElapsedTime(&time, start, done));
    HOLDS(pinned[4] == 7 && time > 0);

    cudaGraph_t graph;
    cudaGraphExec_t ready;
    OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
    DOUBLE_IN(first, pinned);
    OK(cudaStreamEndCapture(first, &graph)); OK(cudaGraphInstantiate(&ready, graph));
    HOLDS(pinned[3] == 6);
    std::thread([&] { OK(cudaGraphLaunch(ready, first)); OK(cudaGraphLaunch(ready, first)); }).join();
    OK(cudaStreamSynchronize(first));
    HOLDS(pinned[3] == 24);
    OK(cudaStreamDestroy(first));
    FAILS(cudaStreamSynchronize(first), cudaErrorInvalidResourceHandle);
}

void device_and_errors() {
    cudaDeviceProp properties;
    int blocks, grid, block, *none = nullptr;
    OK(cudaGetDeviceProperties(&properties, 0));
    HOLDS(properties.major == 8 && properties.maxThreadsDim[2] == 64 && properties.sharedMemPerBlock == 49152);
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, count_up<int, 1>, 256, 0));
    OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, count_up<int, 1>));
    HOLDS(blocks == 8 && block == 1024 && grid == 2 * properties.multiProcessorCount);
    FAILS(cudaSetDevice(1), cudaErrorInvalidDevice);
    FAILS(cudaMalloc(&none, size_t(1) << 50), cudaErrorMemoryAllocation);
    FAILS(cudaFree(&blocks), cudaErrorInvalidValue);
    FAILS(cudaMemcpy(&grid, &block, 4, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
    twice<<<1, 2048>>>(none);
    OK(cudaDeviceSynchronize());
    FAILS(cudaPeekAtLastError(), cudaErrorInvalidConfiguration);
    OK(cudaGetLastError());
    HOLDS(!strcmp(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory"));
    OK(cudaLaunchKernel((void *)greet, 1, max(1, 2), nullptr));
    puts("from the host");
    OK(cudaDeviceSynchronize());
}

int main() {
    memory(), shapes(), symbols(), streams(), device_and_errors();
    return failures;
}
