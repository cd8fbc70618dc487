#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/ptx>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;
using barrier = cuda::barrier<cuda::thread_scope_block>;

// warplens: run <<<1, 32>>>(in = random(512), out = empty(1408))
__global__ void copies_cut_short(const unsigned char *in, unsigned char *out)
{
    __shared__ alignas(16) unsigned char staged[1408];
    unsigned t = threadIdx.x, to = __cvta_generic_to_shared(staged);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to + 16 * t), "l"(in + 16 * t), "r"(t % 17) : "memory");
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to + 512 + 4 * t), "l"(in + 4 * t), "r"(t % 5) : "memory");
    asm volatile("{ .reg .pred skips; setp.ne.u32 skips, %2, 0; cp.async.ca.shared.global [%0], [%1], 8, skips; }"
                 ::"r"(to + 640 + 8 * t), "l"(in + 8 * t), "r"(t % 3) : "memory");
    __pipeline_memcpy_async(staged + 896 + 16 * t, in + 16 * (31 - t), 16, 6);
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncwarp();
    for (int i = t; i < 1408; i += 32) out[i] = staged[i];
}

// warplens: run <<<2, 64>>>(in = random(1280), out = empty(128))
__global__ void pipelines_of_threads_and_blocks(const int *in, int *out)
{
    __shared__ int own[2][64], common[2][64];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cg::this_thread_block();
    auto mine = cuda::make_pipeline();
    auto ours = cuda::make_pipeline(block, &state);
    int t = threadIdx.x, sum = 0;
    in += blockIdx.x * 640;
    for (int round = 0; round <= 5; ++round) {
        if (round < 5) {
            mine.producer_acquire();
            cuda::memcpy_async(&own[round % 2][t], in + round * 64 + t, sizeof(int), mine);
            mine.producer_commit();
            ours.producer_acquire();
            cuda::memcpy_async(block, common[round % 2], in + 320 + round * 64, cuda::aligned_size_t<4>(256), ours);
            ours.producer_commit();
        }
        if (round > 0) {
            mine.consumer_wait();
            ours.consumer_wait();
            sum = sum * 3 + own[(round - 1) % 2][t] * common[(round - 1) % 2][63 - t];
            mine.consumer_release();
            ours.consumer_release();
        }
    }
    out[blockIdx.x * 64 + t] = sum;
}

// warplens: run <<<1, 96>>>(in = random(200), out = empty(96))
__global__ void copies_of_a_group(const short *in, int *out)
{
    __shared__ short first[101], second[99];
    __shared__ barrier filled;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&filled, block.size());
    cg::memcpy_async(block, first, in, sizeof(first));
    cg::wait(block);
    cuda::memcpy_async(block, second, in + 101, sizeof(second), filled);
    filled.arrive_and_wait();
    out[threadIdx.x] = first[100 - threadIdx.x] * 100 + second[98 - threadIdx.x];
}

// warplens: run <<<2, 96>>>(in = random(256), out = empty(128))
__global__ void producer_and_consumers(const int *in, int *out)
{
    __shared__ int slot[32];
    int t = threadIdx.x, sum = 0;
    if (t >= 64) {
        for (int round = 0; round < 4; ++round) {
            if (round) asm volatile("bar.sync 2, 96;" ::: "memory");
            slot[t - 64] = in[blockIdx.x * 128 + round * 32 + t - 64];
            asm volatile("bar.arrive 1, 96;" ::: "memory");
        }
    } else {
        for (int round = 0; round < 4; ++round) {
            asm volatile("bar.sync 1, 96;" ::: "memory");
            sum = sum * 7 + slot[(t + round) % 32];
            if (round < 3) asm volatile("bar.arrive 2, 96;" ::: "memory");
        }
        out[blockIdx.x * 64 + t] = sum;
    }
}

// warplens: run <<<3, 64>>>(in = random(192), out = empty(192), sums = ones(64), most = zeros(64))
__global__ void bulk_copies(const int *in, int *out, int *sums, int *most)
{
    __shared__ alignas(16) int staged[64];
    __shared__ barrier filled;
    if (threadIdx.x == 0) init(&filled, blockDim.x), ptx::fence_proxy_async(ptx::space_shared);
    __syncthreads();
    if (threadIdx.x == 0) {
        cuda::device::memcpy_async_tx(staged, in + 64 * blockIdx.x, cuda::aligned_size_t<16>(256), filled);
        cuda::device::barrier_expect_tx(filled, 256);
    }
    filled.wait(filled.arrive());
    staged[threadIdx.x] -= threadIdx.x;
    ptx::fence_proxy_async(ptx::space_shared);
    __syncthreads();
    if (threadIdx.x == 0) {
        unsigned from = __cvta_generic_to_shared(staged);
        ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out + 64 * blockIdx.x, staged, 256);
        asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 256;" ::"l"(sums), "r"(from) : "memory");
        asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.max.s32 [%0], [%1], 256;" ::"l"(most), "r"(from) : "memory");
        ptx::cp_async_bulk_commit_group();
        ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
    }
}

// Shows all 4096 bytes around a box as they lie in shared memory.
template <int AXES> __device__ void show_box(const CUtensorMap *map, const int (&corner)[AXES], int bytes, int at, unsigned *out)
{
    __shared__ alignas(1024) unsigned staged[1024];
    __shared__ uint64_t filled;
    for (int i = threadIdx.x; i < 1024; i += 128) staged[i] = 0xdddddddd;
    if (threadIdx.x == 0) ptx::mbarrier_init(&filled, 1);
    ptx::fence_proxy_async(ptx::space_shared);
    __syncthreads();
    if (threadIdx.x == 0) {
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &filled, bytes);
        ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, staged + at / 4, map, corner, &filled);
    }
    while (!ptx::mbarrier_try_wait_parity(&filled, 0)) {}
    for (int i = threadIdx.x; i < 1024; i += 128) out[i] = staged[i];
    __syncthreads();
    if (threadIdx.x == 0) asm volatile("mbarrier.inval.b64 [%0];" ::"l"(&filled) : "memory");
    __syncthreads();
}

#define MAP const __grid_constant__ CUtensorMap

// warplens: run <<<1, 128>>>(in = iota(40 * 30), out = empty(5 * 1024), plain = tensor_map(int, in, {40, 30}, {12, 9}),
//     narrow = tensor_map(int, in, {40, 30}, {8, 24}, 32), middle = tensor_map(int, in, {40, 30}, {16, 24}, 64),
//     wide = tensor_map(int, in, {40, 30}, {32, 20}, 128))
__global__ void boxes_by_swizzle(MAP plain, MAP narrow, MAP middle, MAP wide, unsigned *out)
{
    show_box<2>(&plain, {-4, 25}, 12 * 9 * 4, 128, out);
    show_box<2>(&narrow, {4, -2}, 8 * 24 * 4, 0, out + 1024);
    show_box<2>(&middle, {28, 3}, 16 * 24 * 4, 0, out + 2048);
    show_box<2>(&wide, {0, 5}, 32 * 20 * 4, 0, out + 3072);
    show_box<2>(&wide, {0, 5}, 32 * 20 * 4, 384, out + 4096);
}

// warplens: run <<<1, 128>>>(in = iota(40 * 30), out = empty(1024), map = tensor_map(int, in, {40, 30}, {8, 20}, 128))
__global__ void box_narrower_than_its_swizzle(MAP map, unsigned *out) { show_box<2>(&map, {4, 2}, 8 * 20 * 4, 0, out); }

// warplens: run <<<1, 128>>>(in = iota(1200), out = empty(2048), line = tensor_map(half, in, {1200}, {256}),
//     cube = tensor_map(half, in, {24, 10, 5}, {16, 4, 3}, 0, {48, 480}))
__global__ void boxes_by_rank(MAP line, MAP cube, unsigned *out)
{
    show_box<1>(&line, {1000}, 512, 0, out);
    show_box<3>(&cube, {16, 7, 3}, 16 * 4 * 3 * 2, 0, out + 1024);
}

// The maps are given field by field: sizes, strides, box, steps, type, rank, interleave, swizzle and fill.
// warplens: run <<<1, 128>>>(in = random(40 * 30), out = empty(2048),
//     stepping = {in, 40, 30, 0, 0, 0, 160, 0, 0, 0, 8, 20, 0, 0, 0, 1, 3, 0, 0, 0, 7, 2, 0, 0, 1},
//     rounding = {in, 40, 30, 0, 0, 0, 160, 0, 0, 0, 32, 20, 0, 0, 0, 1, 1, 0, 0, 0, 11, 2, 0, 0, 0})
__global__ void boxes_of_floats(MAP stepping, MAP rounding, unsigned *out)
{
    show_box<2>(&stepping, {36, 16}, 8 * 7 * 4, 0, out);
    show_box<2>(&rounding, {0, 0}, 32 * 20 * 4, 0, out + 1024);
}

// warplens: run <<<2, 256>>>(out = zeros(24 * 20), sums = ones(24 * 20),
//     target = tensor_map(int, out, {24, 20}, {16, 16}, 64), total = tensor_map(float, sums, {24, 20}, {16, 16}))
__global__ void stored_boxes(MAP target, MAP total)
{
    __shared__ alignas(1024) int whole[256];
    __shared__ alignas(128) float real[256];
    real[threadIdx.x] = whole[threadIdx.x] = threadIdx.x + 1000 * blockIdx.x;
    ptx::fence_proxy_async(ptx::space_shared);
    __syncthreads();
    if (threadIdx.x == 0) {
        const int corner[] = {16 * (int)blockIdx.x, 8};
        ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &target, corner, whole);
        asm volatile("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.tile.bulk_group [%0, {%1, %2}], [%3];"
                     ::"l"(&total), "r"(12 * blockIdx.x), "r"(6), "r"((unsigned)__cvta_generic_to_shared(real)) : "memory");
        ptx::cp_async_bulk_commit_group();
        ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
    }
}
