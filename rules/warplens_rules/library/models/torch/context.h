// PyTorch's streams, device guards and launch helpers. Which stream is current is not known.
// namespaces: at c10 torch
// sides: host

#include "tensor.h"

namespace c10::cuda {

struct CUDAStream {
    cudaStream_t handle_;

    cudaStream_t stream() const { return handle_; }
    operator cudaStream_t() const { return handle_; }
    void synchronize() const { cudaStreamSynchronize(handle_); }
};
inline CUDAStream getCurrentCUDAStream(int = -1) { return {__warplens_current()}; }
inline int current_device() { return __warplens_current(); }

// A guard refuses a device that is no GPU.
struct CUDAGuard {
    explicit CUDAGuard(Device device) { device.type(); }
    explicit CUDAGuard(int) {}
};
struct OptionalCUDAGuard {
    OptionalCUDAGuard() {}
    explicit OptionalCUDAGuard(Device device) { device.type(); }
    explicit OptionalCUDAGuard(int) {}
};

}

namespace at::cuda {

using namespace c10::cuda;

inline int warp_size() { return 32; }
inline cudaDeviceProp *getCurrentDeviceProperties()
{
    static cudaDeviceProp properties;
    cudaGetDeviceProperties(&properties, 0);
    return &properties;
}
inline cudaDeviceProp *getDeviceProperties(int) { return getCurrentDeviceProperties(); }

namespace detail {

inline int GET_BLOCKS(int64_t count, int64_t threads = 1024)
{
    TORCH_CHECK(count > 0);
    return (count - 1) / threads + 1;
}

inline bool canUse32BitIndexMath(const Tensor &tensor, int64_t limit = INT_MAX) { return tensor.numel() < limit; }

}
}
