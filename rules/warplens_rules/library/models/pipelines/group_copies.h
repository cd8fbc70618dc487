// The asynchronous copies of cooperative groups.
// headers: cooperative_groups/memcpy_async.h

#include "pipelines/common.h"

namespace cooperative_groups {

template <class Group, class Size> __device__ void memcpy_async(const Group &group, void *to, const void *from, Size size)
{
    cuda::model::copy(to, from, size, group.thread_rank(), group.size());
    __pipeline_commit();
}

template <class Group, class T>
__device__ void memcpy_async(const Group &group, T *to, unsigned long room, const T *from, unsigned long count)
{
    memcpy_async(group, to, from, (count < room ? count : room) * sizeof(T));
}

template <unsigned Prior, class Group> __device__ void wait_prior(const Group &group)
{
    __pipeline_wait_prior(Prior);
    group.sync();
}

template <class Group> __device__ void wait(const Group &group) { wait_prior<0>(group); }

}
