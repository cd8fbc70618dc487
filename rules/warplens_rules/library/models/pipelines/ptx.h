// The wrappers of `cuda::ptx` for mbarriers, bulk copies and their fences. What is not here is a gap.
// headers: cuda/ptx cuda/barrier

#include "pipelines/common.h"

namespace cuda {
namespace ptx {

// Only the order of the spaces tells a load from a store.
struct Semantics {};
struct Scope {};
struct Shared {};
struct Global {};

constexpr Semantics sem_release{}, sem_acquire{}, sem_relaxed{}, sem_acq_rel{};
constexpr Scope scope_cta{}, scope_cluster{};
constexpr Shared space_shared{}, space_cluster{};
constexpr Global space_global{};
template <int N> struct n32_t {};

__device__ void mbarrier_init(void *bar, unsigned count) { model::init(bar, count); }
__device__ void mbarrier_inval(void *bar) { asm("mbarrier.inval.b64 [%0];" ::"l"(bar)); }
__device__ unsigned long mbarrier_arrive(void *bar, unsigned count = 1) { return model::arrive(bar, count); }
__device__ unsigned long mbarrier_arrive(Semantics, Scope, Shared, void *bar, unsigned count = 1) { return model::arrive(bar, count); }
__device__ unsigned long mbarrier_arrive_no_complete(void *bar, unsigned count) { return model::arrive(bar, count); }

__device__ void mbarrier_expect_tx(Semantics, Scope, Shared, void *bar, unsigned bytes)
{
    asm("mbarrier.expect_tx.b64 [%0], %1;" ::"l"(bar), "r"(bytes));
}

__device__ unsigned long mbarrier_arrive_expect_tx(Semantics, Scope, Shared, void *bar, unsigned bytes)
{
    unsigned long token;
    asm("mbarrier.arrive.expect_tx.b64 %0, [%1], %2;" : "=l"(token) : "l"(bar), "r"(bytes));
    return token;
}

#define WAITS(NAME, RESULT) \
    __device__ bool NAME(void *bar, unsigned long token, unsigned = 0) { return RESULT; } \
    __device__ bool NAME(Semantics, Scope, void *bar, unsigned long token, unsigned = 0) { return RESULT; }

WAITS(mbarrier_try_wait, (model::wait(bar, token), true))
WAITS(mbarrier_try_wait_parity, (model::wait(bar, token), true))
WAITS(mbarrier_test_wait, model::test(bar, token))
WAITS(mbarrier_test_wait_parity, model::test(bar, token))

__device__ void cp_async_mbarrier_arrive(void *bar) { model::hold_back(bar); }
__device__ void cp_async_mbarrier_arrive_noinc(void *bar) { asm("cp.async.mbarrier.arrive.noinc.b64 [%0];" ::"l"(bar)); }

__device__ void cp_async_bulk(Shared, Global, void *to, const void *from, unsigned size, void *bar) { model::load(to, from, size, bar); }
__device__ void cp_async_bulk(Shared, Shared, void *to, const void *from, unsigned size, void *bar)
{
    asm("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        ::"l"(to), "l"(from), "r"(size), "l"(bar));
}
__device__ void cp_async_bulk(Global, Shared, void *to, const void *from, unsigned size) { model::store(to, from, size); }

template <int Axes>
__device__ void cp_async_bulk_tensor(Shared, Global, void *to, const void *map, const int (&at)[Axes], void *bar)
{
    model::load_box(to, map, at, bar);
}

template <int Axes> __device__ void cp_async_bulk_tensor(Global, Shared, const void *map, const int (&at)[Axes], const void *from)
{
    model::store_box(map, at, from);
}

__device__ void cp_async_bulk_commit_group() { asm("cp.async.bulk.commit_group;"); }
template <int N> __device__ void cp_async_bulk_wait_group(n32_t<N>) { asm("cp.async.bulk.wait_group %0;" ::"n"(N)); }
template <int N> __device__ void cp_async_bulk_wait_group_read(n32_t<N>) { asm("cp.async.bulk.wait_group.read %0;" ::"n"(N)); }

__device__ void fence_proxy_async() { asm("fence.proxy.async;"); }
__device__ void fence_proxy_async(Shared) { asm("fence.proxy.async;"); }
__device__ void fence_proxy_async(Global) {}
__device__ void fence_mbarrier_init(Semantics, Scope) {}

}
}
