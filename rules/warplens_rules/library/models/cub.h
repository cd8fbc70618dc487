// CUB's reductions, scans, loads and stores for warps and blocks.
//
// They keep to what CUB promises, not to what one of its algorithms happens to do: every thread takes part,
// only the first gets a reduction's result, and a block's storage needs a barrier before it is used again.
// Calling anything that is not here is a gap.

namespace cub {

enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };
enum BlockLoadAlgorithm {
    BLOCK_LOAD_DIRECT, BLOCK_LOAD_STRIPED, BLOCK_LOAD_VECTORIZE, BLOCK_LOAD_TRANSPOSE, BLOCK_LOAD_WARP_TRANSPOSE
};
enum BlockStoreAlgorithm {
    BLOCK_STORE_DIRECT, BLOCK_STORE_STRIPED, BLOCK_STORE_VECTORIZE, BLOCK_STORE_TRANSPOSE, BLOCK_STORE_WARP_TRANSPOSE
};

namespace model {

template <int X, int Y, int Z> __device__ int rank_in_block()
{
    __warplens_expect_block(X, Y, Z);
    return threadIdx.x + (Y > 1 ? X * threadIdx.y : 0) + (Z > 1 ? X * Y * threadIdx.z : 0);
}

template <class T, class Op> __device__ T reduce_lanes(T value, Op op, unsigned members, int width, int lane, int valid)
{
    for (int step = 1; step < width; step *= 2) {
        T above = __shfl_down_sync(members, value, step, width);
        if (lane + step < width && lane + step < valid) value = op(value, above);
    }
    return value;
}

template <class T, class Op> __device__ T scan_lanes(T value, Op op, unsigned members, int width, int lane)
{
    for (int step = 1; step < width; step *= 2) {
        T below = __shfl_up_sync(members, value, step, width);
        if (lane >= step) value = op(below, value);
    }
    return value;
}

// Warps and blocks offer the same operations. `before` combines the values of all earlier threads.

template <class T, int LANES> struct Warp {
    static constexpr int THREADS = LANES, WIDTH = LANES & (LANES - 1) ? 32 : LANES;
    struct Storage {};

    static __device__ int lane()
    {
        int lane;
        asm("mov.u32 %0, %%laneid;" : "=r"(lane));
        return lane;
    }
    static __device__ int rank() { return lane() % WIDTH; }
    static __device__ unsigned members() { return 0xffffffff >> (32 - LANES) << (WIDTH < 32 ? lane() - rank() : 0); }
    static __device__ T share(Storage &, T value, int from) { return __shfl_sync(members(), value, from, WIDTH); }

    template <class Op> static __device__ T reduce(Storage &, T value, Op op, int valid)
    {
        return reduce_lanes(value, op, members(), WIDTH, rank(), valid < LANES ? valid : LANES);
    }
    template <class Op> static __device__ T before(Storage &storage, T value, Op op, T &total)
    {
        T through = scan_lanes(value, op, members(), WIDTH, rank());
        total = share(storage, through, LANES - 1);
        return __shfl_up_sync(members(), through, 1, WIDTH);
    }
};

template <class T, int X, int Y, int Z> struct Block {
    static constexpr int THREADS = X * Y * Z, WARPS = (THREADS + 31) / 32;
    struct Storage {
        T shared;
        T of_warp[WARPS];
    };

    static __device__ int rank() { return rank_in_block<X, Y, Z>(); }
    static __device__ T share(Storage &storage, T value, int from)
    {
        if (rank() == from) storage.shared = value;
        __syncthreads();
        return storage.shared;
    }

    template <class Op> static __device__ T reduce(Storage &storage, T value, Op op, int valid)
    {
        int own = rank(), lane = own % 32;
        value = reduce_lanes(value, op, 0xffffffff, 32, lane, (valid < THREADS ? valid : THREADS) - (own - lane));
        if (lane == 0) storage.of_warp[own / 32] = value;
        __syncthreads();
        if (own == 0)
            for (int warp = 1; warp < WARPS; ++warp)
                if (warp * 32 < valid) value = op(value, storage.of_warp[warp]);
        return value;
    }
    template <class Op> static __device__ T before(Storage &storage, T value, Op op, T &total)
    {
        int own = rank(), lane = own % 32;
        T through = scan_lanes(value, op, 0xffffffff, 32, lane);
        T below = __shfl_up_sync(0xffffffff, through, 1);
        if (lane == 31 || own == THREADS - 1) storage.of_warp[own / 32] = through;
        __syncthreads();
        total = storage.of_warp[0];
        for (int warp = 1; warp < WARPS; ++warp) {
            if (own == warp * 32) below = total;
            else if (own / 32 == warp) below = op(total, below);
            total = op(total, storage.of_warp[warp]);
        }
        return below;
    }
};

template <class Storage> __device__ Storage &own_storage()
{
    __shared__ Storage storage_of_cub;
    return storage_of_cub;
}

template <class T, class Group> struct Reduction {
    using TempStorage = typename Group::Storage;
    TempStorage &storage;
    __device__ Reduction() : storage(own_storage<TempStorage>()) {}
    __device__ Reduction(TempStorage &given) : storage(given) {}

    template <class Op> __device__ T Reduce(T value, Op op, int valid = Group::THREADS)
    {
        T total = Group::reduce(storage, value, op, valid);
        T result_for_the_first_thread_only;
        if (Group::rank() == 0) result_for_the_first_thread_only = total;
        return result_for_the_first_thread_only;
    }
    template <int ITEMS, class Op> __device__ T Reduce(T (&items)[ITEMS], Op op)
    {
        T value = items[0];
        for (int i = 1; i < ITEMS; ++i) value = op(value, items[i]);
        return Reduce(value, op);
    }
    __device__ T Max(T value, int valid = Group::THREADS) { return Reduce(value, cuda::maximum<>(), valid); }
    __device__ T Min(T value, int valid = Group::THREADS) { return Reduce(value, cuda::minimum<>(), valid); }
    __device__ T Sum(T value, int valid = Group::THREADS) { return Reduce(value, cuda::std::plus<>(), valid); }
    template <int ITEMS> __device__ T Sum(T (&items)[ITEMS]) { return Reduce(items, cuda::std::plus<>()); }
};

// One thread's part of a scan, of one item or of an array. Making it is the collective step.
template <class T, class Group, class Op> struct Run {
    T *items;
    int count;
    Op op;
    T before, total;

    __device__ Run(typename Group::Storage &storage, T input, T &output, Op op) : items(&output), count(1), op(op)
    {
        output = input;
        before = Group::before(storage, input, op, total);
    }
    template <int ITEMS>
    __device__ Run(typename Group::Storage &storage, const T (&input)[ITEMS], T (&output)[ITEMS], Op op)
        : items(output), count(ITEMS), op(op)
    {
        T value = output[0] = input[0];
        for (int i = 1; i < ITEMS; ++i) value = op(value, output[i] = input[i]);
        before = Group::before(storage, value, op, total);
    }

    __device__ void finish(bool inclusive, bool has_start)
    {
        T running = before;
        for (int i = 0; i < count; ++i) {
            T through = items[i];
            if (has_start || i > 0 || Group::rank() > 0) through = op(running, through);
            items[i] = inclusive ? through : running;
            running = through;
        }
    }
    __device__ void finish_from(T start, bool inclusive)
    {
        if (Group::rank() == 0) before = start;
        else before = op(start, before);
        finish(inclusive, true);
    }
};

#define SCAN(Name, INCLUSIVE)                                                                                   \
    template <class In, class Out, class Op> __device__ void Name(const In &in, Out &out, Op op)                \
    {                                                                                                           \
        Run<T, Group, Op>(storage, in, out, op).finish(INCLUSIVE, false);                                       \
    }                                                                                                           \
    template <class In, class Out, class Op> __device__ void Name(const In &in, Out &out, Op op, T &total)      \
    {                                                                                                           \
        Run<T, Group, Op> run(storage, in, out, op);                                                            \
        run.finish(INCLUSIVE, false);                                                                           \
        total = run.total;                                                                                      \
    }                                                                                                           \
    template <class In, class Out, class Op> __device__ void Name(const In &in, Out &out, T start, Op op)       \
    {                                                                                                           \
        Run<T, Group, Op>(storage, in, out, op).finish_from(start, INCLUSIVE);                                  \
    }                                                                                                           \
    template <class In, class Out, class Op>                                                                    \
    __device__ void Name(const In &in, Out &out, T start, Op op, T &total)                                      \
    {                                                                                                           \
        Run<T, Group, Op> run(storage, in, out, op);                                                            \
        run.finish_from(start, INCLUSIVE);                                                                      \
        total = run.total;                                                                                      \
    }                                                                                                           \
    template <class In, class Out, class Op, class Callback>                                                    \
    __device__ void Name(const In &in, Out &out, Op op, Callback &start_of)                                     \
    {                                                                                                           \
        Run<T, Group, Op> run(storage, in, out, op);                                                            \
        T start = run.total;                                                                                    \
        if (Group::rank() < 32) start = start_of(run.total);                                                    \
        run.finish_from(Group::share(storage, start, 0), INCLUSIVE);                                            \
    }

template <class T, class Group> struct Scanning {
    using TempStorage = typename Group::Storage;
    TempStorage &storage;
    __device__ Scanning() : storage(own_storage<TempStorage>()) {}
    __device__ Scanning(TempStorage &given) : storage(given) {}

    SCAN(InclusiveScan, true)
    SCAN(ExclusiveScan, false)

    template <class In, class Out, class... More> __device__ void InclusiveSum(const In &in, Out &out, More &...more)
    {
        InclusiveScan(in, out, cuda::std::plus<>(), more...);
    }
    template <class In, class Out> __device__ void ExclusiveSum(const In &in, Out &out)
    {
        ExclusiveScan(in, out, T(), cuda::std::plus<>());
    }
    template <class In, class Out> __device__ void ExclusiveSum(const In &in, Out &out, T &total)
    {
        ExclusiveScan(in, out, T(), cuda::std::plus<>(), total);
    }
    template <class In, class Out, class Callback> __device__ void ExclusiveSum(const In &in, Out &out, Callback &start_of)
    {
        ExclusiveScan(in, out, cuda::std::plus<>(), start_of);
    }
    __device__ T Broadcast(T value, unsigned from) { return Group::share(storage, value, from); }
};

// `HOW` is a BlockLoadAlgorithm or a BlockStoreAlgorithm, which have the same values.
template <class T, int ITEMS, int HOW, int X, int Y, int Z> struct Tile {
    static constexpr int THREADS = X * Y * Z, ALL = THREADS * ITEMS;
    static constexpr bool STAGED = HOW == BLOCK_LOAD_TRANSPOSE || HOW == BLOCK_LOAD_WARP_TRANSPOSE;
    struct TempStorage {
        T items[STAGED ? ALL : 1];
    };
    TempStorage &storage;
    __device__ Tile() : storage(own_storage<TempStorage>()) {}
    __device__ Tile(TempStorage &given) : storage(given) {}

    // Where in the tile the item lies that a thread moves, and the one that it holds.
    static __device__ int moved(int rank, int i)
    {
        if (HOW == BLOCK_LOAD_WARP_TRANSPOSE) return rank / 32 * 32 * ITEMS + i * 32 + rank % 32;
        return STAGED || HOW == BLOCK_LOAD_STRIPED ? i * THREADS + rank : rank * ITEMS + i;
    }
    static __device__ int held(int rank, int i) { return STAGED ? rank * ITEMS + i : moved(rank, i); }
    static __device__ void meet() { HOW == BLOCK_LOAD_TRANSPOSE ? __syncthreads() : __syncwarp(); }

    template <class From> __device__ void Load(From from, T (&items)[ITEMS], int valid = ALL)
    {
        int rank = rank_in_block<X, Y, Z>();
        for (int i = 0; i < ITEMS; ++i)
            if (int at = moved(rank, i); at < valid) (STAGED ? storage.items[at] : items[i]) = from[at];
        if (!STAGED) return;
        meet();
        for (int i = 0; i < ITEMS; ++i)
            if (int at = held(rank, i); at < valid) items[i] = storage.items[at];
    }
    template <class From, class Rest> __device__ void Load(From from, T (&items)[ITEMS], int valid, Rest rest)
    {
        for (int i = 0; i < ITEMS; ++i) items[i] = rest;
        Load(from, items, valid);
    }

    template <class To> __device__ void Store(To to, T (&items)[ITEMS]) { store(to, items, ALL, false); }
    template <class To> __device__ void Store(To to, T (&items)[ITEMS], int valid) { store(to, items, valid, true); }
    template <class To> __device__ void store(To to, T (&items)[ITEMS], int valid, bool is_cut)
    {
        int rank = rank_in_block<X, Y, Z>();
        if (STAGED) {
            for (int i = 0; i < ITEMS; ++i) storage.items[held(rank, i)] = items[i];
            is_cut ? __syncthreads() : meet();
        }
        for (int i = 0; i < ITEMS; ++i)
            if (int at = moved(rank, i); at < valid) to[at] = STAGED ? storage.items[at] : items[i];
    }
};

} // namespace model

// The last parameter of each named an architecture before CUB 3.
template <class T, int LANES = 32, int = 0> using WarpReduce = model::Reduction<T, model::Warp<T, LANES>>;
template <class T, int LANES = 32, int = 0> using WarpScan = model::Scanning<T, model::Warp<T, LANES>>;

template <class T, int X, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int Y = 1, int Z = 1, int = 0>
using BlockReduce = model::Reduction<T, model::Block<T, X, Y, Z>>;

template <class T, int X, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int Y = 1, int Z = 1, int = 0>
using BlockScan = model::Scanning<T, model::Block<T, X, Y, Z>>;

template <class T, int X, int ITEMS, BlockLoadAlgorithm HOW = BLOCK_LOAD_DIRECT, int Y = 1, int Z = 1, int = 0>
using BlockLoad = model::Tile<T, ITEMS, HOW, X, Y, Z>;

template <class T, int X, int ITEMS, BlockStoreAlgorithm HOW = BLOCK_STORE_DIRECT, int Y = 1, int Z = 1, int = 0>
using BlockStore = model::Tile<T, ITEMS, HOW, X, Y, Z>;

} // namespace cub
