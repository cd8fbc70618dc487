// PyTorch's macros that shape the code. Those that read as calls, such as TORCH_CHECK, are primitives.
// headers: torch/|ATen/|c10/|THC/

#define CUDA_KERNEL_LOOP_TYPE(i, n, type) \
    int64_t _wide_index = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; \
    for (type i = _wide_index; _wide_index < (n); _wide_index += blockDim.x * gridDim.x, i = _wide_index)
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)
#define C10_LIKELY(condition) (condition)
#define C10_UNLIKELY(condition) (condition)
