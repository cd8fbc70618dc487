// The CUDA runtime of a program that runs on the CPU. Each call is handed to Warplens, which may give orders
// before it answers; process.py is the other end. A function that takes only pointers and integers needs no
// code here: building.py makes it call `warplens_call`.
#include <cuda_runtime_api.h>

#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

extern "C" char __executable_start;

namespace {

struct Message {
    char name[64];
    long thread, values[20];
    void *frames[48];
};
enum Verb { RETURN, FETCH, DELIVER, MAP, PROTECT, PRINT, CALL };
struct Order {
    long verb, values[13];
};

int line = -1, arena;
pid_t owner;
pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
// The size of the last request that `malloc` has refused.
size_t refused_bytes;
// The sizes of recent blocks from `malloc`, so that a copy can be held to them.
struct Block {
    void *start;
    size_t size;
} blocks[4096];

Block &block_for(void *start) { return blocks[(size_t(start) >> 4) * 0x9E3779B97F4A7C15ul >> 52]; }

template <class Transfer>
bool all_of(size_t size, Transfer transfer) {
    for (size_t done = 0; done < size;) {
        ssize_t count = transfer(done);
        if (count <= 0 && !(count < 0 && errno == EINTR)) return false;
        if (count > 0) done += count;
    }
    return true;
}

void tell(const Message &message) {
    const char *bytes = (const char *)&message;
    if (!all_of(sizeof message, [&](size_t at) { return write(line, bytes + at, sizeof message - at); })) _exit(70);
}

// Gives 0, -1 for an address that is not valid, or one more than the size of a block that is too small.
long move_rows(bool to_host, const long *order) {
    char *start = (char *)order[0];
    long pitch = order[1], offset = order[2], arena_pitch = order[3], width = order[4], rows = order[5];
    Block block = block_for(start);
    if (block.start == start && block.size < size_t((rows - 1) * pitch + width)) return block.size + 1;
    for (long row = 0; row < rows; ++row, start += pitch, offset += arena_pitch) {
        auto transfer = [&](size_t at) {
            return to_host ? pread(arena, start + at, width - at, offset + at)
                           : pwrite(arena, start + at, width - at, offset + at);
        };
        if (!all_of(width, transfer)) return -1;
    }
    return 0;
}

long obey(const Order &order) {
    const long *values = order.values;
    void *address = (void *)values[0];
    switch (order.verb) {
    case FETCH:
    case DELIVER:
        return move_rows(order.verb == DELIVER, values);
    case MAP:
        return mmap(address, values[1], PROT_READ | PROT_WRITE, MAP_SHARED, arena, values[2]) != address;
    case PROTECT:
        return mprotect(address, values[1], values[2]);
    case PRINT: {
        char *text = (char *)malloc(values[1]);
        if (text && pread(arena, text, values[1], values[0]) == values[1]) fwrite(text, 1, values[1], stdout);
        free(text);
        return fflush(stdout);
    }
    case CALL:
        ((void (*)(long, long, long))address)(values[1], values[2], values[3]);
    }
    return 0;
}

long exchange(Message &message) {
    // A child of `fork` can't use its parent's context.
    if (getpid() != owner) return cudaErrorInitializationError;
    int kept_errno = errno;
    if (!ftrylockfile(stdout)) fflush(stdout), funlockfile(stdout);
    message.thread = syscall(SYS_gettid);
    backtrace(message.frames, sizeof message.frames / sizeof *message.frames);
    Order order;
    pthread_mutex_lock(&turn);
    for (tell(message);;) {
        if (!all_of(sizeof order, [&](size_t at) { return read(line, (char *)&order + at, sizeof order - at); }))
            _exit(70);
        if (order.verb == RETURN) break;
        tell({"", 0, {obey(order)}});
    }
    pthread_mutex_unlock(&turn);
    // The results, each an address, a size and a value. A store may fault, and so start another exchange.
    for (long *result = order.values + 1; result < order.values + 13 && result[1]; result += 3)
        memcpy((void *)result[0], &result[2], result[1]);
    errno = kept_errno;
    return order.values[0];
}

template <class... Values>
cudaError_t ask(const char *name, Values... values) {
    Message message = {"", 0, {(long)values...}};
    strncpy(message.name, name, sizeof message.name - 1);
    return (cudaError_t)exchange(message);
}

// Warplens answers only if the access may be tried again.
void on_signal(int number, siginfo_t *about, void *) {
    if (ask("signal", number, about->si_addr, refused_bytes, about->si_code > 0)) signal(number, SIG_DFL), raise(number);
}

__attribute__((constructor(101))) void start() {
    long most_bytes;
    const char *given = getenv("WARPLENS_RUNTIME");
    if (!given || sscanf(given, "%d %d %ld", &line, &arena, &most_bytes) != 3) _exit(70);
    unsetenv("WARPLENS_RUNTIME");
    owner = getpid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setvbuf(stdout, nullptr, _IOLBF, 0);
    rlimit memory = {rlim_t(most_bytes), rlim_t(most_bytes)}, no_core = {0, 0};
    setrlimit(RLIMIT_DATA, &memory);
    setrlimit(RLIMIT_CORE, &no_core);
    static char room[1 << 17];
    stack_t stack = {room, 0, sizeof room};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGXCPU};
    for (int number : crashes) sigaction(number, &action, nullptr);
    // The first backtrace loads a library, which a signal handler must not.
    ask("start", &__executable_start);
}

struct Configuration {
    unsigned grid[3], block[3];
    size_t shared_bytes;
    cudaStream_t stream;
};
// A launch's arguments may hold launches of their own.
thread_local Configuration pending[16];
thread_local unsigned depth;

cudaError_t launch(const char *name, const void *kernel, dim3 grid, dim3 block, const void *const *arguments,
                   size_t shared_bytes, cudaStream_t stream, bool is_cooperative = false, dim3 cluster = 1) {
    return ask(name, kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, arguments, shared_bytes, stream,
               is_cooperative, cluster.x, cluster.y, cluster.z);
}

int attribute(cudaDeviceAttr which) {
    int value = 0;
    ask("warplensAttribute", &value, which);
    return value;
}

cudaDeviceProp properties() {
    cudaDeviceProp p = {};
    strcpy(p.name, "Warplens simulated GPU");
    ask("warplensMemorySize", &p.totalGlobalMem);
#define TAKE(field, name) p.field = attribute(cudaDevAttr##name)
    TAKE(major, ComputeCapabilityMajor), TAKE(minor, ComputeCapabilityMinor), TAKE(warpSize, WarpSize);
    TAKE(multiProcessorCount, MultiProcessorCount), TAKE(maxThreadsPerBlock, MaxThreadsPerBlock);
    TAKE(maxThreadsDim[0], MaxBlockDimX), TAKE(maxThreadsDim[1], MaxBlockDimY), TAKE(maxThreadsDim[2], MaxBlockDimZ);
    TAKE(maxGridSize[0], MaxGridDimX), TAKE(maxGridSize[1], MaxGridDimY), TAKE(maxGridSize[2], MaxGridDimZ);
    TAKE(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor);
    TAKE(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor);
    TAKE(sharedMemPerBlock, MaxSharedMemoryPerBlock), TAKE(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin);
    TAKE(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor);
    TAKE(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock), TAKE(totalConstMem, TotalConstantMemory);
    TAKE(regsPerBlock, MaxRegistersPerBlock), TAKE(regsPerMultiprocessor, MaxRegistersPerMultiprocessor);
    TAKE(memPitch, MaxPitch), TAKE(textureAlignment, TextureAlignment);
    TAKE(texturePitchAlignment, TexturePitchAlignment), TAKE(maxTexture1D, MaxTexture1DWidth);
    TAKE(maxTexture2D[0], MaxTexture2DWidth), TAKE(maxTexture2D[1], MaxTexture2DHeight);
    TAKE(maxTexture3D[0], MaxTexture3DWidth), TAKE(maxTexture3D[1], MaxTexture3DHeight);
    TAKE(maxTexture3D[2], MaxTexture3DDepth), TAKE(l2CacheSize, L2CacheSize);
    TAKE(memoryBusWidth, GlobalMemoryBusWidth), TAKE(asyncEngineCount, AsyncEngineCount);
    TAKE(persistingL2CacheMaxSize, MaxPersistingL2CacheSize);
    TAKE(accessPolicyMaxWindowSize, MaxAccessPolicyWindowSize), TAKE(clusterLaunch, ClusterLaunch);
#if CUDART_VERSION < 13000
    TAKE(clockRate, ClockRate), TAKE(memoryClockRate, MemoryClockRate), TAKE(deviceOverlap, GpuOverlap);
#endif
    p.canMapHostMemory = p.concurrentKernels = p.unifiedAddressing = p.managedMemory = p.cooperativeLaunch = 1;
    p.concurrentManagedAccess = p.streamPrioritiesSupported = p.hostRegisterSupported = p.memoryPoolsSupported = 1;
    p.globalL1CacheSupported = p.localL1CacheSupported = p.canUseHostPointerForRegisteredMem = 1;
    p.computePreemptionSupported = 1;
    return p;
}

}  // namespace

extern "C" {

#ifdef __GLIBC__
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), __libc_free(void *);

static void *noted(void *start, size_t size) {
    if (start) block_for(start) = {start, size};
    else if (size) refused_bytes = size;
    return start;
}
static void *forgotten(void *start) {
    if (block_for(start).start == start) block_for(start).start = nullptr;
    return start;
}
void *malloc(size_t size) noexcept { return noted(__libc_malloc(size), size); }
void *calloc(size_t count, size_t size) noexcept { return noted(__libc_calloc(count, size), count * size); }
void *realloc(void *start, size_t size) noexcept { return noted(__libc_realloc(forgotten(start), size), size); }
void free(void *start) noexcept { __libc_free(forgotten(start)); }
#endif

void __real_exit(int);
void __wrap_exit(int status) { ask("exit", refused_bytes), __real_exit(status); }

long warplens_call(const char *name, const long *values) {
    Message message = {};
    strncpy(message.name, name, sizeof message.name - 1);
    memcpy(message.values, values, 10 * sizeof *values);
    return exchange(message);
}

// Launches

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
    pending[depth++ % 16] = {{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared_bytes, stream};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, cudaStream_t *stream) {
    if (!depth) return ask("warplensMissingConfiguration");
    const Configuration &last = pending[--depth % 16];
    *grid = dim3(last.grid[0], last.grid[1], last.grid[2]);
    *block = dim3(last.block[0], last.block[1], last.block[2]);
    *shared_bytes = last.shared_bytes, *stream = last.stream;
    return cudaSuccess;
}

// What a kernel's body is turned into where there is no nvcc. `kernel` is an address inside it.
void warplens_launch(const void *kernel, const void *const *arguments) {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
    if (!__cudaPopCallConfiguration(&grid, &block, &shared_bytes, &stream))
        launch("__cudaLaunchKernel", kernel, grid, block, arguments, shared_bytes, stream);
}

cudaError_t __cudaGetKernel(const void **handle, const void *kernel) { return *handle = kernel, cudaSuccess; }

#define LAUNCH(name, is_cooperative)                                                                    \
    cudaError_t name(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared_bytes, \
                     cudaStream_t stream) {                                                             \
        return launch(#name, kernel, grid, block, arguments, shared_bytes, stream, is_cooperative);     \
    }
LAUNCH(__cudaLaunchKernel, false)
LAUNCH(cudaLaunchKernel, false)
LAUNCH(cudaLaunchCooperativeKernel, true)

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *given, const void *kernel, void **arguments) {
    dim3 cluster;
    bool is_cooperative = false;
    for (const cudaLaunchAttribute *each = given->attrs; each < given->attrs + given->numAttrs; ++each) {
        if (each->id == cudaLaunchAttributeCooperative) is_cooperative = each->val.cooperative;
        if (each->id == cudaLaunchAttributeClusterDimension)
            cluster = dim3(each->val.clusterDim.x, each->val.clusterDim.y, each->val.clusterDim.z);
    }
    return launch("cudaLaunchKernel", kernel, given->gridDim, given->blockDim, arguments, given->dynamicSmemBytes,
                  given->stream, is_cooperative, cluster);
}

// What nvcc calls in place of `__cudaRegisterFatBinary` for relocatable code.
void warplens_register_relocatable(void (*callback)(void **)) { callback((void **)1); }

// Structs that are passed by value, or whose layout differs between releases

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *given, int device) {
    if (cudaError_t error = ask("cudaGetDeviceProperties", given, device)) return error;
    static const cudaDeviceProp known = properties();
    return *given = known, cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *given, const void *kernel) {
    cudaFuncAttributes a = {};
    cudaError_t error = ask("cudaFuncGetAttributes", kernel, &a.sharedSizeBytes, &a.maxThreadsPerBlock,
                            &a.maxDynamicSharedSizeBytes, &a.numRegs);
    a.ptxVersion = attribute(cudaDevAttrComputeCapabilityMajor) * 10 + attribute(cudaDevAttrComputeCapabilityMinor);
    a.binaryVersion = a.ptxVersion, a.preferredShmemCarveout = -1;
    if (!error) *given = a;
    return error;
}

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
    return {x, y, z, w, kind};
}

cudaError_t cudaMalloc3D(cudaPitchedPtr *given, cudaExtent extent) {
    given->xsize = extent.width, given->ysize = extent.height;
    return ask("cudaMallocPitch", &given->ptr, &given->pitch, extent.width, extent.height * extent.depth);
}

cudaError_t cudaMalloc3DArray(cudaArray_t *array, const cudaChannelFormatDesc *format, cudaExtent extent,
                              unsigned flags) {
    return ask("cudaMalloc3DArray", array, format, extent.width, extent.height, extent.depth, flags);
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr target, int value, cudaExtent extent, cudaStream_t stream) {
    return ask("cudaMemset3DAsync", target.ptr, target.pitch, target.ysize, value, extent.width, extent.height,
               extent.depth, stream);
}

cudaError_t cudaMemset3D(cudaPitchedPtr target, int value, cudaExtent extent) {
    return ask("cudaMemset3D", target.ptr, target.pitch, target.ysize, value, extent.width, extent.height,
               extent.depth, 0);
}

}  // extern "C"
