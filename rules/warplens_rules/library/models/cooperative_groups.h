// Cooperative groups: blocks, grids, tiles, and the lanes that happen to run together.
// namespaces: cooperative_groups cg

namespace cg = cooperative_groups;

namespace cooperative_groups {

namespace model {

// The spans of the groups that are no tiles.
constexpr int BLOCK = 0, GRID = -1, COALESCED = -2;

__device__ unsigned thread() { return threadIdx.x + threadIdx.y * blockDim.x + threadIdx.z * (blockDim.x * blockDim.y); }
__device__ unsigned threads() { return blockDim.x * blockDim.y * blockDim.z; }
__device__ unsigned long long block() { return blockIdx.x + blockIdx.y * gridDim.x + blockIdx.z * (gridDim.x * gridDim.y); }
__device__ unsigned long long blocks() { return gridDim.x * gridDim.y * gridDim.z; }

} // namespace model

struct thread_group {
    int span;

    __device__ explicit thread_group(int span) : span(span) {}
    __device__ void sync() const { __warplens_sync(span); }
    __device__ unsigned long long thread_rank() const
    {
        if (span > 0) return model::thread() % span;
        if (span == model::BLOCK) return model::thread();
        if (span == model::GRID) return model::block() * model::threads() + model::thread();
        return __warplens_varying<unsigned>();
    }
    __device__ unsigned long long size() const
    {
        if (span > 0) return span;
        if (span == model::BLOCK) return model::threads();
        if (span == model::GRID) return model::blocks() * model::threads();
        return __warplens_varying<unsigned>();
    }
    __device__ unsigned long long num_threads() const { return size(); }
};

struct thread_block : thread_group {
    __device__ thread_block() : thread_group(0) {}
    static __device__ void sync() { __warplens_sync(0); }
    static __device__ unsigned thread_rank() { return model::thread(); }
    static __device__ unsigned size() { return model::threads(); }
    static __device__ unsigned num_threads() { return model::threads(); }
    static __device__ dim3 group_index() { return blockIdx; }
    static __device__ dim3 thread_index() { return threadIdx; }
    static __device__ dim3 group_dim() { return blockDim; }
    static __device__ dim3 dim_threads() { return blockDim; }
};

struct grid_group : thread_group {
    __device__ grid_group() : thread_group(model::GRID) {}
    static __device__ bool is_valid() { return true; }
    static __device__ unsigned long long block_rank() { return model::block(); }
    static __device__ unsigned long long num_blocks() { return model::blocks(); }
    static __device__ dim3 block_index() { return blockIdx; }
    static __device__ dim3 group_dim() { return gridDim; }
    static __device__ dim3 dim_blocks() { return gridDim; }
};

#define TRADES(SPAN)                                                                                       \
    template <class T> __device__ T shfl(T value, int from) const { return __warplens_shfl(SPAN, value, from); } \
    template <class T> __device__ T shfl_up(T value, int by) const { return __warplens_up(SPAN, value, by); }     \
    template <class T> __device__ T shfl_down(T value, int by) const { return __warplens_down(SPAN, value, by); } \
    template <class T> __device__ T shfl_xor(T value, int by) const { return __warplens_xor(SPAN, value, by); }   \
    template <class T> __device__ unsigned match_any(T value) const { return __warplens_match(SPAN, value); }     \
    __device__ int any(int vote) const { return __warplens_any(SPAN, vote); }                              \
    __device__ int all(int vote) const { return __warplens_all(SPAN, vote); }                              \
    __device__ unsigned ballot(int vote) const { return __warplens_ballot(SPAN, vote); }

struct coalesced_group : thread_group {
    __device__ coalesced_group() : thread_group(model::COALESCED) {}
    __device__ unsigned thread_rank() const { return __warplens_varying<unsigned>(); }
    __device__ unsigned size() const { return __warplens_varying<unsigned>(); }
    __device__ unsigned num_threads() const { return size(); }
    __device__ unsigned meta_group_rank() const { return __warplens_varying<unsigned>(); }
    __device__ unsigned meta_group_size() const { return __warplens_varying<unsigned>(); }
    TRADES(model::COALESCED)
};

template <unsigned SIZE, class Parent = void> struct thread_block_tile : thread_group {
    // The span of the group that it was cut from.
    int parent;

    __device__ explicit thread_block_tile(int parent) : thread_group(SIZE), parent(parent) {}
    template <class Other>
    __device__ thread_block_tile(const thread_block_tile<SIZE, Other> &same) : thread_group(SIZE), parent(same.parent) {}

    static __device__ void sync() { __warplens_sync(SIZE); }
    static __device__ unsigned thread_rank() { return model::thread() % SIZE; }
    static __device__ constexpr unsigned size() { return SIZE; }
    static __device__ constexpr unsigned num_threads() { return SIZE; }
    __device__ unsigned meta_group_rank() const { return (parent ? model::thread() % parent : model::thread()) / SIZE; }
    __device__ unsigned meta_group_size() const { return ((parent ? parent : model::threads()) + (SIZE - 1)) / SIZE; }
    TRADES(SIZE)
};

template <unsigned THREADS = 1024> struct block_tile_memory {};

__device__ thread_block this_thread_block() { return thread_block(); }
template <class Memory> __device__ thread_block this_thread_block(Memory &) { return thread_block(); }
__device__ grid_group this_grid() { return grid_group(); }
__device__ thread_block_tile<1> this_thread() { return thread_block_tile<1>(model::BLOCK); }
__device__ coalesced_group coalesced_threads() { return coalesced_group(); }

template <unsigned SIZE, class Group> __device__ thread_block_tile<SIZE> tiled_partition(const Group &group)
{
    return thread_block_tile<SIZE>(group.span);
}
__device__ thread_group tiled_partition(const thread_group &group, unsigned size)
{
    return thread_group(group.span == model::COALESCED ? model::COALESCED : (int)size);
}
__device__ coalesced_group tiled_partition(const coalesced_group &, unsigned) { return coalesced_group(); }
template <class Group> __device__ coalesced_group binary_partition(const Group &, bool) { return coalesced_group(); }
template <class Group, class Label> __device__ coalesced_group labeled_partition(const Group &, Label)
{
    return coalesced_group();
}

template <class Group> __device__ void sync(const Group &group) { group.sync(); }
template <class Group> __device__ void synchronize(const Group &group) { group.sync(); }
template <class Group> __device__ auto thread_rank(const Group &group) { return group.thread_rank(); }
template <class Group> __device__ auto group_size(const Group &group) { return group.num_threads(); }

template <class Group, class Function, class... Given>
__device__ void invoke_one(const Group &group, Function function, Given &&...given)
{
    if (group.thread_rank() == 0) function(given...);
}

#define OPERATION(name, result) \
    template <class T> struct name { __device__ T operator()(T a, T b) const { return result; } };

OPERATION(plus, a + b)
OPERATION(less, b < a ? b : a)
OPERATION(greater, a < b ? b : a)
OPERATION(bit_and, a & b)
OPERATION(bit_or, a | b)
OPERATION(bit_xor, a ^ b)

// These combine in the order of CUDA's headers, on which the rounding of floats depends.

template <class Group, class T, class Op> __device__ T reduce(const Group &group, T value, Op op)
{
    if (!__warplens_can_combine(group.span, value)) return __warplens_combined(group.span, value, true);
    group.sync();
    for (int step = group.span / 2; step > 0; step /= 2) value = op(value, group.shfl_xor(value, step));
    return value;
}

template <class Group, class T, class Op> __device__ T inclusive_scan(const Group &group, T value, Op op)
{
    if (!__warplens_can_combine(group.span, value)) return __warplens_combined(group.span, value, false);
    group.sync();
    for (int step = 1; step < group.span; step *= 2) {
        T below = group.shfl_up(value, step);
        if (group.thread_rank() >= step) value = op(value, below);
    }
    return value;
}

template <class Group, class T, class Op> __device__ T exclusive_scan(const Group &group, T value, Op op)
{
    if (!__warplens_can_combine(group.span, value)) return __warplens_combined(group.span, value, false);
    T below = group.shfl_up(inclusive_scan(group, value, op), 1);
    return group.thread_rank() == 0 ? T() : below;
}

template <class Group, class T> __device__ T inclusive_scan(const Group &group, T value)
{
    return inclusive_scan(group, value, plus<T>());
}
template <class Group, class T> __device__ T exclusive_scan(const Group &group, T value)
{
    return exclusive_scan(group, value, plus<T>());
}

} // namespace cooperative_groups
