// `cuda::barrier` in shared memory, and the copies that report to it.
// headers: cuda/barrier cuda/std/barrier

#include "pipelines/common.h"

namespace cuda {

template <thread_scope Scope> class barrier {
public:
    using arrival_token = unsigned long;

    barrier() = default;
    __device__ explicit barrier(long expected) { model::init(&word, expected); }

    __device__ arrival_token arrive(long count = 1) { return model::arrive(&word, count); }
    __device__ void wait(arrival_token token) const { model::wait(&word, token); }
    __device__ void wait_parity(bool parity) const { model::wait(&word, parity); }
    __device__ void arrive_and_wait() { model::wait(&word, model::arrive(&word, 1)); }
    __device__ void arrive_and_drop() { model::drop(&word); }
    static constexpr long max() { return (1 << 20) - 1; }

    unsigned long word;
};

template <thread_scope Scope> __device__ void init(barrier<Scope> *bar, long expected) { model::init(&bar->word, expected); }

template <class Size, thread_scope Scope>
__device__ void memcpy_async(void *to, const void *from, Size size, barrier<Scope> &bar)
{
    model::copy(to, from, size, 0, 1);
    model::hold_back(&bar.word);
}

template <class Group, class Size, thread_scope Scope>
__device__ void memcpy_async(const Group &group, void *to, const void *from, Size size, barrier<Scope> &bar)
{
    model::copy(to, from, size, group.thread_rank(), group.size());
    model::hold_back(&bar.word);
}

namespace device {

using block_barrier = barrier<thread_scope_block>;

__device__ unsigned long *barrier_native_handle(block_barrier &bar) { return &bar.word; }

__device__ void barrier_expect_tx(block_barrier &bar, long bytes)
{
    asm("mbarrier.expect_tx.b64 [%0], %1;" ::"l"(&bar.word), "r"((unsigned)bytes));
}

__device__ unsigned long barrier_arrive_tx(block_barrier &bar, long count, long bytes)
{
    barrier_expect_tx(bar, bytes);
    return bar.arrive(count);
}

template <class Size> __device__ void memcpy_async_tx(void *to, const void *from, Size size, block_barrier &bar)
{
    model::load(to, from, (unsigned long)size, &bar.word);
}

namespace experimental {

__device__ void fence_proxy_async_shared_cta() { asm("fence.proxy.async.shared::cta;"); }
__device__ void cp_async_bulk_commit_group() { asm("cp.async.bulk.commit_group;"); }
template <int N> __device__ void cp_async_bulk_wait_group_read() { asm("cp.async.bulk.wait_group.read %0;" ::"n"(N)); }

__device__ void cp_async_bulk_global_to_shared(void *to, const void *from, unsigned size, block_barrier &bar)
{
    model::load(to, from, size, &bar.word);
}
__device__ void cp_async_bulk_shared_to_global(void *to, const void *from, unsigned size) { model::store(to, from, size); }

#define BOX_COPIES(AXES, PARAMETERS, ...) \
    __device__ void cp_async_bulk_tensor_##AXES##d_global_to_shared(void *to, const void *map, PARAMETERS, block_barrier &bar) \
    { \
        const int corner[] = {__VA_ARGS__}; \
        model::load_box(to, map, corner, &bar.word); \
    } \
    __device__ void cp_async_bulk_tensor_##AXES##d_shared_to_global(const void *map, PARAMETERS, const void *from) \
    { \
        const int corner[] = {__VA_ARGS__}; \
        model::store_box(map, corner, from); \
    }
#define LIST(...) __VA_ARGS__

BOX_COPIES(1, LIST(int a), a)
BOX_COPIES(2, LIST(int a, int b), a, b)
BOX_COPIES(3, LIST(int a, int b, int c), a, b, c)
BOX_COPIES(4, LIST(int a, int b, int c, int d), a, b, c, d)
BOX_COPIES(5, LIST(int a, int b, int c, int d, int e), a, b, c, d, e)

}
}
}
