// PyTorch's macros that shape the code. Those that read as calls, such as TORCH_CHECK, are primitives.
// headers: torch/|ATen/|c10/|THC/

#define CUDA_KERNEL_LOOP_TYPE(i, n, type) \
    int64_t _wide_index = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; \
    for (type i = _wide_index; _wide_index < (n); _wide_index += blockDim.x * gridDim.x, i = _wide_index)
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)
#define C10_LIKELY(condition) (condition)
#define C10_UNLIKELY(condition) (condition)
#define C10_LAUNCH_BOUNDS_0 __launch_bounds__(256, 4)
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)

#define TORCH_CHECK_EQ(a, b) TORCH_CHECK((a) == (b))
#define TORCH_CHECK_NE(a, b) TORCH_CHECK((a) != (b))
#define TORCH_CHECK_LT(a, b) TORCH_CHECK((a) < (b))
#define TORCH_CHECK_LE(a, b) TORCH_CHECK((a) <= (b))
#define TORCH_CHECK_GT(a, b) TORCH_CHECK((a) > (b))
#define TORCH_CHECK_GE(a, b) TORCH_CHECK((a) >= (b))
#define TORCH_CHECK_VALUE TORCH_CHECK
#define TORCH_CHECK_TYPE TORCH_CHECK
#define TORCH_CHECK_INDEX TORCH_CHECK
#define TORCH_CHECK_NOT_IMPLEMENTED TORCH_CHECK

// The cases become arguments: an element type, then its lambda.
#define AT_DISPATCH_SWITCH(dtype, name, ...) AT_DISPATCH_CASES(dtype, __VA_ARGS__ name)
#define AT_DISPATCH_CASE(dtype, ...) dtype, __VA_ARGS__,
#define AT_DISPATCH_CASE_FLOATING_TYPES(...) at::kFloat, __VA_ARGS__,
#define AT_DISPATCH_CASE_FLOATING_TYPES_AND_HALF(...) at::kFloat, __VA_ARGS__,
#define AT_DISPATCH_CASE_FLOATING_TYPES_AND(first, ...) at::kFloat, __VA_ARGS__,
#define AT_DISPATCH_CASE_FLOATING_TYPES_AND2(first, second, ...) at::kFloat, __VA_ARGS__,
#define AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES(...) at::kHalf, __VA_ARGS__,
#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...) at::kInt, __VA_ARGS__,
#define AT_DISPATCH_CASE_ALL_TYPES(...) at::kFloat, __VA_ARGS__,
#define AT_WRAP(...) __VA_ARGS__
