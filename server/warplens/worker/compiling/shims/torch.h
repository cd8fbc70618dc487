// Stand-ins, of the same size and layout, for the PyTorch types that kernels use.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define C10_DEVICE __device__
#define C10_HOST_DEVICE __host__ __device__
#define C10_WARP_SIZE 32
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define CUDA_KERNEL_ASSERT(condition) assert(condition)
#define CUDA_KERNEL_LOOP_TYPE(i, n, type) \
    for (type i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)

namespace c10 {
// Arithmetic goes through float. The result is narrow again unless the other operand is a float or a double.
template <class Narrow, class Other> struct Promoted { typedef Narrow type; };
template <class Narrow> struct Promoted<Narrow, float> { typedef float type; };
template <class Narrow> struct Promoted<Narrow, double> { typedef double type; };

#define WARPLENS_OPERATOR(Name, op, Result, Mixed) \
    friend __host__ __device__ Result operator op(Name a, Name b) { return float(a) op float(b); } \
    template <class T> friend __host__ __device__ Mixed operator op(Name a, T b) { return float(a) op b; } \
    template <class T> friend __host__ __device__ Mixed operator op(T a, Name b) { return a op float(b); }
#define WARPLENS_ARITHMETIC(Name, op) \
    WARPLENS_OPERATOR(Name, op, Name, With<T>) \
    __host__ __device__ Name &operator op##=(float other) { return *this = float(*this) op other; }
#define WARPLENS_COMPARISON(Name, op) WARPLENS_OPERATOR(Name, op, bool, bool)
#define WARPLENS_NARROW_FLOAT(Name, Raw, narrow, widen) \
    struct alignas(2) Name { \
        template <class T> using With = typename Promoted<Name, T>::type; \
        unsigned short x; \
        Name() = default; \
        __host__ __device__ Name(float value) : Name(narrow(value)) {} \
        template <class T, class = decltype(static_cast<const Raw *>((T *)0))> \
        __host__ __device__ Name(const T &value) : x(Raw##_raw(value).x) {} \
        __host__ __device__ operator Raw() const { Raw##_raw raw; raw.x = x; return raw; } \
        __host__ __device__ operator float() const { return widen(operator Raw()); } \
        __host__ __device__ Name operator-() const { return -float(*this); } \
        WARPLENS_ARITHMETIC(Name, +) WARPLENS_ARITHMETIC(Name, -) WARPLENS_ARITHMETIC(Name, *) \
        WARPLENS_ARITHMETIC(Name, /) WARPLENS_COMPARISON(Name, <) WARPLENS_COMPARISON(Name, >) \
        WARPLENS_COMPARISON(Name, <=) WARPLENS_COMPARISON(Name, >=) WARPLENS_COMPARISON(Name, ==) \
        WARPLENS_COMPARISON(Name, !=) \
    };
WARPLENS_NARROW_FLOAT(Half, __half, __float2half, __half2float)
WARPLENS_NARROW_FLOAT(BFloat16, __nv_bfloat16, __float2bfloat16, __bfloat162float)
}

namespace at {
using namespace c10;
template <class T> struct OpMathType { typedef T type; };
template <> struct OpMathType<Half> { typedef float type; };
template <> struct OpMathType<BFloat16> { typedef float type; };
template <class T> using opmath_type = typename OpMathType<T>::type;
template <class T> struct Accumulator : OpMathType<T> {};
template <> struct Accumulator<int8_t> { typedef int64_t type; };
template <> struct Accumulator<uint8_t> { typedef int64_t type; };
template <> struct Accumulator<int16_t> { typedef int64_t type; };
template <> struct Accumulator<int32_t> { typedef int64_t type; };
template <class T, bool on_gpu> using acc_type = typename Accumulator<T>::type;

template <class T> struct DefaultPtrTraits { typedef T *PtrType; };
template <class T> struct RestrictPtrTraits { typedef T *__restrict__ PtrType; };

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct TensorAccessor {
    typename Traits<T>::PtrType first;
    const Index *extents, *steps;
    __host__ __device__ Index size(Index axis) const { return extents[axis]; }
    __host__ __device__ Index stride(Index axis) const { return steps[axis]; }
    __host__ __device__ T *data() const { return first; }
    __host__ __device__ decltype(auto) operator[](Index i) const {
        if constexpr (N == 1) return first[steps[0] * i];
        else return TensorAccessor<T, N - 1, Traits, Index>{first + steps[0] * i, extents + 1, steps + 1};
    }
};

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct GenericPackedTensorAccessor {
    typename Traits<T>::PtrType first;
    Index extents[N], steps[N];
    __host__ __device__ Index size(Index axis) const { return extents[axis]; }
    __host__ __device__ Index stride(Index axis) const { return steps[axis]; }
    __host__ __device__ T *data() const { return first; }
    __host__ __device__ decltype(auto) operator[](Index i) const {
        return TensorAccessor<T, N, Traits, Index>{first, extents, steps}[i];
    }
};
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;
}
namespace torch { using namespace at; }

template <class T, class V> __device__ T gpuAtomicAdd(T *address, V value) { return atomicAdd(address, T(value)); }
template <class V> __device__ at::Half gpuAtomicAdd(at::Half *address, V value) {
    return atomicAdd((__half *)address, __float2half(value));
}
template <class V> __device__ at::BFloat16 gpuAtomicAdd(at::BFloat16 *address, V value) {
    return atomicAdd((__nv_bfloat16 *)address, __float2bfloat16(value));
}
