// The mbarrier as C has it.
// names: __mbarrier_t __mbarrier_token_t __mbarrier_init __pipeline_arrive_on __mbarrier_arrive __mbarrier_try_wait_parity

#include "pipelines/common.h"

typedef unsigned long __mbarrier_t;
typedef unsigned long __mbarrier_token_t;

__device__ void __mbarrier_init(__mbarrier_t *bar, unsigned count) { cuda::model::init(bar, count); }
__device__ void __mbarrier_inval(__mbarrier_t *bar) { asm("mbarrier.inval.b64 [%0];" ::"l"(bar)); }
__device__ __mbarrier_token_t __mbarrier_arrive(__mbarrier_t *bar) { return cuda::model::arrive(bar, 1); }
__device__ __mbarrier_token_t __mbarrier_arrive_and_drop(__mbarrier_t *bar) { return cuda::model::drop(bar); }
__device__ bool __mbarrier_test_wait(__mbarrier_t *bar, __mbarrier_token_t token) { return cuda::model::test(bar, token); }
__device__ bool __mbarrier_test_wait_parity(__mbarrier_t *bar, bool parity) { return cuda::model::test(bar, parity); }
__device__ bool __mbarrier_try_wait(__mbarrier_t *bar, __mbarrier_token_t token, unsigned) { return cuda::model::wait(bar, token), true; }
__device__ bool __mbarrier_try_wait_parity(__mbarrier_t *bar, bool parity, unsigned) { return cuda::model::wait(bar, parity), true; }
__device__ void __pipeline_arrive_on(__mbarrier_t *bar) { cuda::model::hold_back(bar); }
