// What nvcc gives every file, for a C++ compiler. rewriting.py finds the marks and takes them out again.
#define __global__ __warplens_global__
#define __device__ __warplens_device__
#define __host__ __warplens_host__
#define __launch_bounds__(...)
#define __maxnreg__(...)

#include <channel_descriptor.h>
#include <cuda_runtime_api.h>
#include <device_launch_parameters.h>
#include <driver_functions.h>
#include <library_types.h>
#include <vector_functions.h>

#include <crt/host_config.h>

#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <cmath>
#include <new>
#include <type_traits>
#include <utility>

// cuda_runtime.h keeps its overloads for symbols and kernels to nvcc, together with the device's functions.
#define __COMMON_FUNCTIONS_H__
#define __DEVICE_FUNCTIONS_H__
#define __CUDACC__
#include <cuda_runtime.h>
#undef __CUDACC__
#undef __forceinline__
#define __forceinline__ inline
#define __noinline__

extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block = 1, size_t shared_bytes = 0,
                                                cudaStream_t stream = 0);
extern "C" void warplens_launch(const void *kernel, const void *const *arguments);

template <class... Arguments>
__attribute__((noinline)) void __warplens_launch(const Arguments &...arguments) {
    const void *addresses[] = {(const void *)__builtin_addressof(arguments)..., nullptr};
    warplens_launch(__builtin_return_address(0), addresses);
}

// Plain functions, as nvcc's are, so that they win over `std::min` where both are in sight.
#define __WARPLENS_PAIR(Result, Left, Right)                                                     \
    inline Result min(Left a, Right b) { return (Result)b < (Result)a || a != a ? b : a; }      \
    inline Result max(Left a, Right b) { return (Result)a < (Result)b || a != a ? b : a; }
#define __WARPLENS_PAIRS(Narrow, Wide)                                                           \
    __WARPLENS_PAIR(Narrow, Narrow, Narrow) __WARPLENS_PAIR(Wide, Wide, Wide)                    \
    __WARPLENS_PAIR(Wide, Narrow, Wide) __WARPLENS_PAIR(Wide, Wide, Narrow)
__WARPLENS_PAIRS(int, unsigned)
__WARPLENS_PAIRS(long, unsigned long)
__WARPLENS_PAIRS(long long, unsigned long long)
__WARPLENS_PAIRS(float, double)

extern "C" {
inline float rsqrtf(float x) noexcept { return 1 / sqrtf(x); }
inline double rsqrt(double x) noexcept { return 1 / sqrt(x); }
}
