// What the models of barriers and pipelines are made of: one function for each instruction.
// headers: cuda/barrier cuda/pipeline cuda/ptx cooperative_groups/memcpy_async.h

#pragma once

#include "cuda/scopes.h"

namespace cuda {

template <unsigned long Alignment> struct aligned_size_t {
    static constexpr unsigned long align = Alignment;
    unsigned long value;

    __device__ explicit constexpr aligned_size_t(unsigned long size) : value(size) {}
    __device__ constexpr operator unsigned long() const { return value; }
};

namespace model {

__device__ void copy(void *to, const void *from, unsigned long size, int rank, int among)
{
    __warplens_copy_async(to, from, size, 1, rank, among);
}

template <unsigned long Alignment>
__device__ void copy(void *to, const void *from, aligned_size_t<Alignment> size, int rank, int among)
{
    __warplens_copy_async(to, from, size.value, Alignment, rank, among);
}

__device__ void init(void *bar, unsigned count) { asm("mbarrier.init.b64 [%0], %1;" ::"l"(bar), "r"(count)); }
__device__ void hold_back(void *bar) { asm("cp.async.mbarrier.arrive.b64 [%0];" ::"l"(bar)); }
__device__ void wait(const void *bar, unsigned long token) { asm("mbarrier.try_wait.b64 _, [%0], %1;" ::"l"(bar), "l"(token)); }

__device__ bool test(const void *bar, unsigned long token)
{
    unsigned passed;
    asm("{ .reg .pred p; mbarrier.test_wait.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }" : "=r"(passed) : "l"(bar), "l"(token));
    return passed;
}

__device__ unsigned long arrive(void *bar, unsigned count)
{
    unsigned long token;
    asm("mbarrier.arrive.b64 %0, [%1], %2;" : "=l"(token) : "l"(bar), "r"(count));
    return token;
}

__device__ unsigned long drop(void *bar)
{
    unsigned long token;
    asm("mbarrier.arrive_drop.b64 %0, [%1];" : "=l"(token) : "l"(bar));
    return token;
}

__device__ void load(void *to, const void *from, unsigned size, void *bar)
{
    asm("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        ::"l"(to), "l"(from), "r"(size), "l"(bar));
}

__device__ void store(void *to, const void *from, unsigned size)
{
    asm("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "l"(from), "r"(size));
}

#define BOX_MOVES(AXES, CORNER, ...) \
    __device__ void load_box(void *to, const void *map, const int (&at)[AXES], void *bar) \
    { \
        asm("cp.async.bulk.tensor." #AXES "d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {" CORNER "}], [%2];" \
            ::"l"(to), "l"(map), "l"(bar), __VA_ARGS__); \
    } \
    __device__ void store_box(const void *map, const int (&at)[AXES], const void *from) \
    { \
        asm("cp.async.bulk.tensor." #AXES "d.global.shared::cta.bulk_group [%1, {" CORNER "}], [%0];" \
            ::"l"(from), "l"(map), "n"(0), __VA_ARGS__); \
    }

BOX_MOVES(1, "%3", "r"(at[0]))
BOX_MOVES(2, "%3, %4", "r"(at[0]), "r"(at[1]))
BOX_MOVES(3, "%3, %4, %5", "r"(at[0]), "r"(at[1]), "r"(at[2]))
BOX_MOVES(4, "%3, %4, %5, %6", "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]))
BOX_MOVES(5, "%3, %4, %5, %6, %7", "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]))

}
}
