// The cooperative group of a cluster's threads.
// namespaces: cooperative_groups cg

namespace cooperative_groups {

struct cluster_group {
    struct arrival_token {};

    static __device__ void sync() { __warplens_cluster_sync(); }
    static __device__ arrival_token barrier_arrive() { __cluster_barrier_arrive(); return arrival_token(); }
    static __device__ void barrier_wait() { __cluster_barrier_wait(); }
    static __device__ void barrier_wait(arrival_token &&) { __cluster_barrier_wait(); }

    static __device__ dim3 dim_blocks() { return __clusterDim(); }
    static __device__ dim3 block_index() { return __clusterRelativeBlockIdx(); }
    static __device__ unsigned num_blocks() { return __clusterSizeInBlocks(); }
    static __device__ unsigned block_rank() { return __clusterRelativeBlockRank(); }
    static __device__ unsigned num_threads() { return num_blocks() * blockDim.x * blockDim.y * blockDim.z; }
    static __device__ unsigned size() { return num_threads(); }
    static __device__ unsigned thread_rank()
    {
        return ((block_rank() * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    }

    template <class T> static __device__ T *map_shared_rank(T *own, int rank)
    {
        return (T *)__cluster_map_shared_rank(own, rank);
    }
};

__device__ cluster_group this_cluster() { return cluster_group(); }

} // namespace cooperative_groups
