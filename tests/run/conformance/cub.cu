#include <cub/cub.cuh>

struct Interval {
    int low, high;
};

struct Widen {
    __device__ Interval operator()(const Interval &a, const Interval &b) const { return {min(a.low, b.low), max(a.high, b.high)}; }
};

// Associative, but not commutative.
struct LastOdd {
    __device__ int operator()(int a, int b) const { return b & 1 ? b : a; }
};

struct RunningTotal {
    int total;
    __device__ int operator()(int of_tile)
    {
        int before = total;
        total += of_tile;
        return before;
    }
};

// warplens: run <<<2, 100>>>(in = random(200), reals = random(200), out = empty(12), sums = empty(2), valid = 70)
__global__ void block_reductions(const int *in, const float *reals, int *out, float *sums, int valid)
{
    using Ints = cub::BlockReduce<int, 100>;
    using Intervals = cub::BlockReduce<Interval, 100>;
    __shared__ union {
        Ints::TempStorage ints;
        Intervals::TempStorage intervals;
    } room;
    int at = blockIdx.x * 100 + threadIdx.x, x = in[at], both[2] = {x, at};
    int some = Ints(room.ints).Sum(x, valid);
    __syncthreads();
    int most = Ints(room.ints).Reduce(both, cuda::maximum<>{});
    __syncthreads();
    int last = Ints(room.ints).Reduce(x, LastOdd());
    __syncthreads();
    int bits = Ints(room.ints).Reduce(x, [](int a, int b) { return a ^ b; }, 33);
    __syncthreads();
    Interval range = Intervals(room.intervals).Reduce(Interval{x, x}, Widen());
    float sum = cub::BlockReduce<float, 100>().Sum(reals[at]);
    if (threadIdx.x == 0) {
        int *row = out + 6 * blockIdx.x;
        row[0] = some, row[1] = most, row[2] = last, row[3] = bits, row[4] = range.low, row[5] = range.high;
        sums[blockIdx.x] = sum;
    }
}

// warplens: run <<<1, {24, 3}>>>(in = random(144), out = empty(72 * 9))
__global__ void block_scans(const int *in, int *out)
{
    using namespace cub;
    typedef BlockScan<int, 24, BLOCK_SCAN_RAKING, 3> Scan;
    __shared__ typename Scan::TempStorage room;
    int t = threadIdx.y * 24 + threadIdx.x, x = in[t], items[2] = {in[2 * t], in[2 * t + 1]}, total, *row = out + 9 * t;
    Scan scan(room);
    LastOdd last_odd;
    scan.InclusiveSum(x, row[0]);
    __syncthreads();
    scan.ExclusiveSum(x, row[1], total);
    row[2] = total;
    __syncthreads();
    scan.ExclusiveScan(x, row[3], -7, last_odd);
    __syncthreads();
    scan.InclusiveScan(x, row[4], cuda::minimum<int>());
    __syncthreads();
    int maxima[2];
    scan.InclusiveScan(items, maxima, cuda::maximum<>(), total);
    __syncthreads();
    scan.ExclusiveSum(items, items);
    row[5] = items[0], row[6] = items[1], row[7] = maxima[0], row[8] = maxima[1] + total;
}

// warplens: run <<<1, 64>>>(n = 500, in = random(n), out = empty(n))
__global__ void scan_of_tiles(int n, const int *in, int *out)
{
    using Load = cub::BlockLoad<int, 64, 3, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Scan = cub::BlockScan<int, 64>;
    using Store = cub::BlockStore<int, 64, 3, cub::BLOCK_STORE_TRANSPOSE>;
    __shared__ union {
        Load::TempStorage load;
        Scan::TempStorage scan;
        Store::TempStorage store;
    } room;
    RunningTotal running{5};
    for (int first = 0; first < n; first += 192) {
        int items[3];
        Load(room.load).Load(in + first, items, n - first, 0);
        __syncthreads();
        Scan(room.scan).ExclusiveSum(items, items, running);
        __syncthreads();
        Store(room.store).Store(out + first, items, n - first);
        __syncthreads();
    }
}

// warplens: run <<<1, 64>>>(in = random(128), out = empty(384))
__global__ void arrangements(const int *in, int *out)
{
    int items[2];
    cub::BlockLoad<int, 64, 2, cub::BLOCK_LOAD_STRIPED>().Load(in, items);
    cub::BlockStore<int, 64, 2>().Store(out, items);
    cub::BlockLoad<int, 64, 2, cub::BLOCK_LOAD_TRANSPOSE>().Load(in, items);
    cub::BlockStore<int, 64, 2, cub::BLOCK_STORE_STRIPED>().Store(out + 128, items);
    cub::BlockLoad<int, 64, 2, cub::BLOCK_LOAD_VECTORIZE>().Load(in, items);
    items[0] += threadIdx.x;
    cub::BlockStore<int, 64, 2, cub::BLOCK_STORE_WARP_TRANSPOSE>().Store(out + 256, items);
}

// warplens: run <<<1, 64>>>(in = random(64), out = zeros(64 * 6))
__global__ void warp_collectives(const int *in, int *out)
{
    __shared__ cub::WarpReduce<int>::TempStorage whole[2];
    __shared__ cub::WarpReduce<int, 8>::TempStorage eights[8];
    __shared__ cub::WarpReduce<int, 7>::TempStorage sevens[2];
    __shared__ cub::WarpScan<int, 16>::TempStorage halves[4];
    int t = threadIdx.x, x = in[t], *row = out + 6 * t;
    int sum = cub::WarpReduce<int>(whole[t / 32]).Sum(x, 20);
    if (t % 32 == 0) row[0] = sum;
    int least = cub::WarpReduce<int, 8>(eights[t / 8]).Reduce(x, cuda::minimum<>());
    if (t % 8 == 0) row[1] = least;
    if (t % 32 < 7) {
        int few = cub::WarpReduce<int, 7>(sevens[t / 32]).Sum(x);
        if (t % 32 == 0) row[2] = few;
    }
    cub::WarpScan<int, 16> scan(halves[t / 16]);
    int before, total;
    scan.ExclusiveSum(x, before, total);
    row[3] = before, row[4] = total, row[5] = scan.Broadcast(x, 3);
}
