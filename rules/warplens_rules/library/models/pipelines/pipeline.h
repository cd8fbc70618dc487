// `cuda::pipeline`. One of a thread is its groups of copies, and one of a block has two barriers for each stage.
// headers: cuda/pipeline

#include "pipelines/barrier.h"

namespace cuda {

enum class pipeline_role { producer, consumer };

namespace model {

struct Stage {
    unsigned long filled, emptied;
};

}

template <thread_scope Scope, unsigned char Stages> struct pipeline_shared_state {
    model::Stage stages[Stages];
};

template <thread_scope Scope> class pipeline {
public:
    __device__ void producer_acquire() { model::wait(&stages[head % count].emptied, head / count + 1); }
    __device__ void producer_commit()
    {
        model::hold_back(&stages[head % count].filled);
        model::arrive(&stages[head++ % count].filled, 1);
    }
    __device__ void consumer_wait() { model::wait(&stages[tail % count].filled, tail / count); }
    __device__ void consumer_release() { model::arrive(&stages[tail++ % count].emptied, 1); }

    model::Stage *stages;
    int count, head, tail;
};

template <> class pipeline<thread_scope_thread> {
public:
    __device__ void producer_acquire() const {}
    __device__ void producer_commit() const { __pipeline_commit(); }
    __device__ void consumer_wait() const { __warplens_wait_for_oldest(); }
    __device__ void consumer_release() const {}
    __device__ bool quit() const { return true; }
};

namespace model {

template <thread_scope Scope, class Group>
__device__ pipeline<Scope> start(const Group &group, Stage *stages, int count, int producers, int consumers)
{
    if (group.thread_rank() < count) {
        init(&stages[group.thread_rank()].filled, producers);
        init(&stages[group.thread_rank()].emptied, consumers);
    }
    group.sync();
    return {stages, count, 0, 0};
}

}

__device__ pipeline<thread_scope_thread> make_pipeline() { return {}; }

template <class Group, thread_scope Scope, unsigned char Stages>
__device__ pipeline<Scope> make_pipeline(const Group &group, pipeline_shared_state<Scope, Stages> *state)
{
    return model::start<Scope>(group, state->stages, Stages, group.size(), group.size());
}

template <class Group, thread_scope Scope, unsigned char Stages>
__device__ pipeline<Scope> make_pipeline(const Group &group, pipeline_shared_state<Scope, Stages> *state, unsigned long producers)
{
    return model::start<Scope>(group, state->stages, Stages, producers, group.size() - producers);
}

template <class Group, thread_scope Scope, unsigned char Stages>
__device__ pipeline<Scope> make_pipeline(const Group &group, pipeline_shared_state<Scope, Stages> *state, pipeline_role role)
{
    int producers = group.size() > 32 ? __syncthreads_count(role == pipeline_role::producer)
                                      : __popc(__ballot_sync(__activemask(), role == pipeline_role::producer));
    return model::start<Scope>(group, state->stages, Stages, producers, group.size() - producers);
}

template <unsigned char Prior> __device__ void pipeline_consumer_wait_prior(pipeline<thread_scope_thread> &)
{
    __pipeline_wait_prior(Prior);
}

template <thread_scope Scope> __device__ void pipeline_producer_commit(pipeline<thread_scope_thread> &, barrier<Scope> &bar)
{
    model::hold_back(&bar.word);
}

template <class Size, thread_scope Scope>
__device__ void memcpy_async(void *to, const void *from, Size size, const pipeline<Scope> &)
{
    model::copy(to, from, size, 0, 1);
}

template <class Group, class Size, thread_scope Scope>
__device__ void memcpy_async(const Group &group, void *to, const void *from, Size size, const pipeline<Scope> &)
{
    model::copy(to, from, size, group.thread_rank(), group.size());
}

}
