// PyTorch's atomics and shuffles, which stand in no namespace, and its reductions.
// namespaces: at
// names: gpuAtomicAdd gpuAtomicAddNoReturn gpuAtomicMax gpuAtomicMin doLdg
// names: WARP_SHFL WARP_SHFL_UP WARP_SHFL_DOWN WARP_SHFL_XOR WARP_BALLOT WARP_SYNC ACTIVE_MASK

template <class T, class V> __device__ T gpuAtomicAdd(T *address, V value) { return atomicAdd(address, (T)value); }
template <class T, class V> __device__ void gpuAtomicAddNoReturn(T *address, V value) { atomicAdd(address, (T)value); }
template <class T, class V> __device__ T gpuAtomicMax(T *address, V value) { return atomicMax(address, (T)value); }
template <class T, class V> __device__ T gpuAtomicMin(T *address, V value) { return atomicMin(address, (T)value); }
template <class T> __device__ T doLdg(const T *address) { return *address; }

template <class T> __device__ T WARP_SHFL(T value, int lane, int width = 32, unsigned members = ~0u)
{
    return __shfl_sync(members, value, lane, width);
}
template <class T> __device__ T WARP_SHFL_UP(T value, unsigned by, int width = 32, unsigned members = ~0u)
{
    return __shfl_up_sync(members, value, by, width);
}
template <class T> __device__ T WARP_SHFL_DOWN(T value, unsigned by, int width = 32, unsigned members = ~0u)
{
    return __shfl_down_sync(members, value, by, width);
}
template <class T> __device__ T WARP_SHFL_XOR(T value, int flipped, int width = 32, unsigned members = ~0u)
{
    return __shfl_xor_sync(members, value, flipped, width);
}
__device__ unsigned WARP_BALLOT(int vote, unsigned members = ~0u) { return __ballot_sync(members, vote); }
__device__ void WARP_SYNC(unsigned members = ~0u) { __syncwarp(members); }
__device__ unsigned ACTIVE_MASK() { return __activemask(); }

namespace at::native {

template <class T, class Index, class Count, class V>
__device__ void fastAtomicAdd(T *tensor, Index index, Count, V value, bool)
{
    atomicAdd(tensor + index, (T)value);
}

namespace cuda_utils {

// The first thread gets the sum.
template <class T> __device__ T WarpReduceSum(T value)
{
    for (int step = 1; step < 32; step *= 2) value += __shfl_down_sync(~0u, value, step);
    return value;
}

// It waits before it writes to `partial`, so one call may follow another.
template <class T> __device__ T BlockReduceSum(T value, T *partial)
{
    T of_warp = WarpReduceSum(value), total = 0;
    __syncthreads();
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = of_warp;
    __syncthreads();
    if (threadIdx.x < blockDim.x / 32) total = partial[threadIdx.x];
    return threadIdx.x < 32 ? WarpReduceSum(total) : total;
}

}
}
