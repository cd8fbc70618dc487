// c = a * b', in four steps up to Hopper's tensor cores. `a` has m rows of k halves, and `b` has n of them.
// Each step is held to the first, on the CPU too:  warplens run examples/gemm.cu --kernel with_wgmma --on cpu
// The sizes have to be multiples of the tile. The last step needs sm_90a, and the one before it sm_80.

#include <cuda.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <cstdint>

using namespace nvcuda;

constexpr int TILE = 64;

// warplens: run <<<dim3(n / 16, m / 16), dim3(16, 16)>>>(m = 128, n = 192, k = 320,
//     a = random(m * k), b = random(n * k), c = empty(m * n))
__global__ void naive(int n, int k, const half *a, const half *b, float *c)
{
    unsigned row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
    float sum = 0;
    for (int i = 0; i < k; ++i) sum += __half2float(a[row * k + i]) * __half2float(b[column * k + i]);
    c[row * n + column] = sum;
}

// WMMA: each warp makes 16 x 16 sums.

// warplens: run <<<dim3(n / TILE, m / 16), 128>>>(m = 128, n = 192, k = 320,
//     a = random(m * k), b = random(n * k), c = empty(m * n))
// warplens: expect c == naive.c within 0.001%
__global__ void with_wmma(int n, int k, const half *a, const half *b, float *c)
{
    unsigned row = blockIdx.y * 16, column = blockIdx.x * TILE + threadIdx.x / 32 * 16;
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
    wmma::fill_fragment(sums, 0.0f);
    for (int i = 0; i < k; i += 16) {
        wmma::load_matrix_sync(left, a + row * k + i, k);
        wmma::load_matrix_sync(right, b + column * k + i, k);
        wmma::mma_sync(sums, left, right, sums);
    }
    wmma::store_matrix_sync(c + row * n + column, sums, n, wmma::mem_row_major);
}

// mma.sync: each warp makes 16 rows of a tile, while cp.async fetches the next tiles.

__device__ unsigned shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

// A row has eight pieces of 16 bytes. Each moves by its row's number, so that a column meets no bank twice.
__device__ unsigned piece(const half *tile, unsigned row, unsigned column)
{
    return shared_address(tile + row * TILE + (column ^ row % 8) * 8);
}

__device__ void fetch(half *tile, const half *from, int k)
{
    for (unsigned i = threadIdx.x; i < TILE * 8; i += 128)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(piece(tile, i / 8, i % 8)),
                     "l"(from + i / 8 * k + i % 8 * 8) : "memory");
}

// The sums of `mma` and of `wgmma` lie alike: a lane has two columns of two rows in each 16 x 8.
__device__ void store(const float (&sums)[8][4], float *c, int n)
{
    unsigned lane = threadIdx.x % 32, row = blockIdx.y * TILE + threadIdx.x / 32 * 16 + lane / 4;
    for (int j = 0; j < 8; ++j) {
        float *to = c + row * n + blockIdx.x * TILE + j * 8 + lane % 4 * 2;
        *(float2 *)to = make_float2(sums[j][0], sums[j][1]);
        *(float2 *)(to + 8 * n) = make_float2(sums[j][2], sums[j][3]);
    }
}

// warplens: run <<<dim3(n / TILE, m / TILE), 128>>>(m = 128, n = 192, k = 320,
//     a = random(m * k), b = random(n * k), c = empty(m * n))
// warplens: expect c == naive.c within 0.001%
__global__ void with_mma(int n, int k, const half *a, const half *b, float *c)
{
    constexpr int STAGES = 3;
    __shared__ alignas(128) half left[STAGES][TILE * TILE], right[STAGES][TILE * TILE];
    unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int tiles = k / TILE;
    auto start = [&](int tile) {
        if (tile < tiles) {
            fetch(left[tile % STAGES], a + blockIdx.y * TILE * k + tile * TILE, k);
            fetch(right[tile % STAGES], b + blockIdx.x * TILE * k + tile * TILE, k);
        }
        // An empty group too, since the wait counts groups.
        asm volatile("cp.async.commit_group;" ::: "memory");
    };
    for (int tile = 0; tile < STAGES - 1; ++tile) start(tile);

    float sums[8][4] = {};
    for (int tile = 0; tile < tiles; ++tile) {
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        __syncthreads();
        start(tile + STAGES - 1);
        for (int i = 0; i < TILE / 16; ++i) {
            unsigned x[4], y[2];
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                         : "r"(piece(left[tile % STAGES], warp * 16 + lane % 16, 2 * i + lane / 16)));
            for (int j = 0; j < 8; ++j) {
                asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                             : "=r"(y[0]), "=r"(y[1])
                             : "r"(piece(right[tile % STAGES], j * 8 + lane % 8, 2 * i + lane / 8 % 2)));
                asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"
                    "{%0, %1, %2, %3};"
                    : "+f"(sums[j][0]), "+f"(sums[j][1]), "+f"(sums[j][2]), "+f"(sums[j][3])
                    : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
            }
        }
    }
    store(sums, c, n);
}

// TMA and wgmma: one thread of a fifth warp fetches tiles, and the other four warps multiply them.

__device__ void initialise(uint64_t *barrier, unsigned arrivals)
{
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
}

__device__ void arrive(uint64_t *barrier, unsigned bytes = 0)
{
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes) : "memory");
}

__device__ void wait(uint64_t *barrier, unsigned parity)
{
    asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }"
                 ::"r"(shared_address(barrier)), "r"(parity) : "memory");
}

__device__ void fetch_box(half *tile, const CUtensorMap &map, int column, int row, uint64_t *barrier)
{
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(shared_address(tile)), "l"(&map), "r"(column), "r"(row), "r"(shared_address(barrier)) : "memory");
}

// Rows of 128 bytes with the swizzle of that width, and 1024 bytes from one group of eight to the next.
__device__ uint64_t descriptor(const half *start)
{
    return (shared_address(start) & 0x3ffff) >> 4 | uint64_t(1024 >> 4) << 32 | uint64_t(1) << 62;
}

#define SUMS(j) "+f"(sums[j][0]), "+f"(sums[j][1]), "+f"(sums[j][2]), "+f"(sums[j][3])

// warplens: run <<<dim3(n / TILE, m / TILE), 160>>>(m = 128, n = 192, k = 320,
//     a = random(m * k), b = random(n * k), c = empty(m * n),
//     a_map = tensor_map(half, a, {k, m}, {TILE, TILE}, 128), b_map = tensor_map(half, b, {k, n}, {TILE, TILE}, 128))
// warplens: expect c == naive.c within 0.001%
__global__ void with_wgmma(int n, int k, const __grid_constant__ CUtensorMap a_map,
                           const __grid_constant__ CUtensorMap b_map, float *c)
{
    constexpr int STAGES = 2;
    __shared__ alignas(1024) half left[STAGES][TILE * TILE], right[STAGES][TILE * TILE];
    __shared__ uint64_t filled[STAGES], emptied[STAGES];
    if (threadIdx.x < STAGES) {
        initialise(&filled[threadIdx.x], 1);
        initialise(&emptied[threadIdx.x], 128);
        asm volatile("fence.proxy.async;" ::: "memory");
    }
    __syncthreads();

    if (threadIdx.x == 128) {
        for (unsigned tile = 0; tile < k / TILE; ++tile) {
            unsigned stage = tile % STAGES;
            // A new barrier passes a wait for parity 1 at once.
            wait(&emptied[stage], tile / STAGES % 2 ^ 1);
            arrive(&filled[stage], sizeof(left[0]) + sizeof(right[0]));
            fetch_box(left[stage], a_map, tile * TILE, blockIdx.y * TILE, &filled[stage]);
            fetch_box(right[stage], b_map, tile * TILE, blockIdx.x * TILE, &filled[stage]);
        }
    } else if (threadIdx.x < 128) {
        float sums[8][4] = {};
        for (unsigned tile = 0; tile < k / TILE; ++tile) {
            unsigned stage = tile % STAGES;
            wait(&filled[stage], tile / STAGES % 2);
            asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
            for (int i = 0; i < TILE; i += 16)
                asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9,"
                             "%10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26,"
                             "%27, %28, %29, %30, %31}, %32, %33, 1, 1, 1, 0, 0;"
                             : SUMS(0), SUMS(1), SUMS(2), SUMS(3), SUMS(4), SUMS(5), SUMS(6), SUMS(7)
                             : "l"(descriptor(left[stage] + i)), "l"(descriptor(right[stage] + i)));
            asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
            arrive(&emptied[stage]);
        }
        store(sums, c, n);
    }
}
