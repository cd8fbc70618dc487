// How PyTorch's kernels address strided tensors, and load several elements at once.
// namespaces: at c10 torch
// sides: host device

#include "tensor.h"

namespace at::cuda::detail {

constexpr int CUDA_NUM_THREADS = 1024;

template <class T, class Index> struct TensorInfo {
    T *data;
    Index sizes[25], strides[25];
    int dims;

    void reduceDim(int axis) { sizes[axis] = 1; }
    // Merging axes changes no address.
    int collapseDims(int kept = -1) { return kept; }
    __host__ __device__ bool isContiguous() const { return dims == 1 && strides[0] == 1; }
};

template <class T, class Index> TensorInfo<T, Index> getTensorInfo(const Tensor &tensor)
{
    TensorInfo<T, Index> info;
    info.dims = tensor.dim();
    for (int axis = 0; axis < info.dims; axis++) {
        info.sizes[axis] = tensor.size(axis);
        info.strides[axis] = tensor.stride(axis);
    }
    info.data = tensor.data_ptr<T>();
    return info;
}

// Whatever number of axes the caller counts on, `collapseDims` has left them all.
template <class T, class Index, int DIMS> struct IndexToOffset {
    static __host__ __device__ Index get(Index position, const TensorInfo<T, Index> &info)
    {
        Index offset = 0;
        int axis = info.dims;
        while (--axis > 0) {
            offset += position % info.sizes[axis] * info.strides[axis];
            position /= info.sizes[axis];
        }
        return offset + position * info.strides[0];
    }
};

}

namespace at::native::memory {

template <class T, int N> struct alignas(sizeof(T) * N) aligned_vector { T val[N]; };

}
