// CUB's calls that move items between the threads of a block: exchanges, sorts and histograms.
// namespaces: cub

namespace cub {

#define MOVE(Name, from, to, meet)                                                      \
    template <class Out> __device__ void Name(const T (&in)[ITEMS], Out (&out)[ITEMS])  \
    {                                                                                   \
        int rank = model::rank_in_block<X, Y, Z>();                                     \
        for (int i = 0; i < ITEMS; ++i) storage.items[from] = in[i];                    \
        meet();                                                                         \
        for (int i = 0; i < ITEMS; ++i) out[i] = storage.items[to];                     \
    }                                                                                   \
    __device__ void Name(T (&items)[ITEMS]) { Name(items, items); }
#define BLOCKED rank * ITEMS + i
#define STRIPED i * (X * Y * Z) + rank
#define WARP_STRIPED rank / 32 * 32 * ITEMS + i * 32 + rank % 32

template <class T, int X, int ITEMS, bool TIME_SLICED = false, int Y = 1, int Z = 1, int = 0> struct BlockExchange {
    struct TempStorage {
        T items[X * Y * Z * ITEMS];
    };
    TempStorage &storage;
    __device__ BlockExchange() : storage(model::own_storage<TempStorage>()) {}
    __device__ BlockExchange(TempStorage &given) : storage(given) {}

    MOVE(StripedToBlocked, STRIPED, BLOCKED, __syncthreads)
    MOVE(BlockedToStriped, BLOCKED, STRIPED, __syncthreads)
    MOVE(WarpStripedToBlocked, WARP_STRIPED, BLOCKED, __syncwarp)
    MOVE(BlockedToWarpStriped, BLOCKED, WARP_STRIPED, __syncwarp)
};

namespace model {

// A sort gives each thread unknown items, which have passed through the storage from another warp.
template <class Key, int X, int ITEMS, int Y, int Z> struct Sorting {
    static constexpr int THREADS = X * Y * Z;
    struct TempStorage {
        Key keys[THREADS];
    };
    TempStorage &storage;
    __device__ Sorting() : storage(own_storage<TempStorage>()) {}
    __device__ Sorting(TempStorage &given) : storage(given) {}

    template <class T> static __device__ void shuffle(T (&items)[ITEMS])
    {
        for (int i = 0; i < ITEMS; ++i) items[i] = __warplens_varying<T>();
    }
    __device__ void Sort(Key (&keys)[ITEMS])
    {
        int rank = rank_in_block<X, Y, Z>();
        storage.keys[rank] = __warplens_varying<Key>();
        __syncthreads();
        keys[0] = storage.keys[THREADS - 1 - rank];
        shuffle(keys);
    }
    // What follows the keys and their values picks bits, compares, or counts the items.
    template <class Next, class... More> __device__ void Sort(Key (&keys)[ITEMS], Next &&next, More...)
    {
        Sort(keys);
        if constexpr (std::is_array_v<std::remove_reference_t<Next>>) shuffle(next);
    }
#define ALSO(Name) template <class... Given> __device__ void Name(Given &&...given) { Sort(given...); }
    ALSO(SortDescending) ALSO(SortBlockedToStriped) ALSO(SortDescendingBlockedToStriped) ALSO(StableSort)
};

} // namespace model

template <class Key, int X, int ITEMS, class Value = NullType, int BITS = 4, bool MEMOIZE = true,
          BlockScanAlgorithm = BLOCK_SCAN_WARP_SCANS, int BANKS = 0, int Y = 1, int Z = 1, int = 0>
using BlockRadixSort = model::Sorting<Key, X, ITEMS, Y, Z>;

template <class Key, int X, int ITEMS, class Value = NullType, int Y = 1, int Z = 1>
using BlockMergeSort = model::Sorting<Key, X, ITEMS, Y, Z>;

enum BlockHistogramAlgorithm { BLOCK_HISTO_SORT, BLOCK_HISTO_ATOMIC };

template <class T, int X, int ITEMS, int BINS, BlockHistogramAlgorithm = BLOCK_HISTO_SORT, int Y = 1, int Z = 1, int = 0>
struct BlockHistogram {
    struct TempStorage {};
    __device__ BlockHistogram() {}
    __device__ BlockHistogram(TempStorage &) {}

    template <class Count> __device__ void InitHistogram(Count *bins)
    {
        for (int at = model::rank_in_block<X, Y, Z>(); at < BINS; at += X * Y * Z) bins[at] = 0;
    }
    template <class Count> __device__ void Composite(T (&items)[ITEMS], Count *bins)
    {
        for (int i = 0; i < ITEMS; ++i) atomicAdd(bins + items[i], 1);
    }
    template <class Count> __device__ void Histogram(T (&items)[ITEMS], Count *bins)
    {
        InitHistogram(bins);
        __syncthreads();
        Composite(items, bins);
    }
};

} // namespace cub
