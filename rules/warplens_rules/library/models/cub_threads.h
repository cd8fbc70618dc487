// What CUB offers to a single thread.
// namespaces: cub

namespace cub {

struct NullType {};

template <class K, class V> struct KeyValuePair {
    typedef K Key;
    typedef V Value;
    K key;
    V value;
    __device__ KeyValuePair() {}
    __device__ KeyValuePair(K key, V value) : key(key), value(value) {}
};

// Of equal values the one with the lower key wins.
#define PICK(Name, beats)                                                                \
    struct Name {                                                                        \
        template <class Pair> __device__ Pair operator()(const Pair &a, const Pair &b) const \
        {                                                                                \
            bool second = (b.value beats a.value) | ((a.value == b.value) & (b.key < a.key)); \
            return Pair(second ? b.key : a.key, second ? b.value : a.value);             \
        }                                                                                \
    };

PICK(ArgMax, >)
PICK(ArgMin, <)

template <class T> struct Uninitialized {
    T held;
    __device__ T &Alias() { return held; }
};

enum CacheLoadModifier { LOAD_DEFAULT, LOAD_CA, LOAD_CG, LOAD_CS, LOAD_CV, LOAD_LDG };
enum CacheStoreModifier { STORE_DEFAULT, STORE_WB, STORE_CG, STORE_CS, STORE_WT };

template <CacheLoadModifier, class T> __device__ T ThreadLoad(const T *from) { return *from; }
template <CacheStoreModifier, class T, class U> __device__ void ThreadStore(T *to, U value) { *to = value; }

__device__ unsigned LaneId() { return model::Warp<int, 32>::lane(); }
__device__ void CTA_SYNC() { __syncthreads(); }
__device__ void WARP_SYNC(unsigned members) { __syncwarp(members); }

template <int LANES, class T> __device__ T ShuffleIndex(T value, int from, unsigned members)
{
    return __shfl_sync(members, value, from, LANES);
}

// `place` is where in the tile a thread's item `i` lies.
#define DIRECT(Load, Store, place, ...)                                                                        \
    template <__VA_ARGS__ class From, class T, int ITEMS>                                                      \
    __device__ void Load(int rank, From from, T (&items)[ITEMS], int valid = 1 << 30)                          \
    {                                                                                                          \
        for (int i = 0; i < ITEMS; ++i)                                                                        \
            if (place < valid) items[i] = from[place];                                                         \
    }                                                                                                          \
    template <__VA_ARGS__ class From, class T, int ITEMS, class Rest>                                          \
    __device__ void Load(int rank, From from, T (&items)[ITEMS], int valid, Rest rest)                         \
    {                                                                                                          \
        for (int i = 0; i < ITEMS; ++i) items[i] = place < valid ? T(from[place]) : T(rest);                   \
    }                                                                                                          \
    template <__VA_ARGS__ class To, class T, int ITEMS>                                                        \
    __device__ void Store(int rank, To to, T (&items)[ITEMS], int valid = 1 << 30)                             \
    {                                                                                                          \
        for (int i = 0; i < ITEMS; ++i)                                                                        \
            if (place < valid) to[place] = items[i];                                                           \
    }

DIRECT(LoadDirectBlocked, StoreDirectBlocked, rank * ITEMS + i)
DIRECT(LoadDirectStriped, StoreDirectStriped, i * THREADS + rank, int THREADS,)

} // namespace cub
