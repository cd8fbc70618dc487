// The atomics of libcu++, and the semaphores and latches that are made of them.
//
// On the host an operation is a call that can't be followed, which may well wait for the device.
// namespaces: cuda
// sides: host device

#include "cuda/scopes.h"

#define BOTH __host__ __device__
#define ORDER memory_order order = memory_order_seq_cst
#define ORDERS                                                                  \
    constexpr memory_order memory_order_relaxed = memory_order::relaxed;       \
    constexpr memory_order memory_order_consume = memory_order::consume;       \
    constexpr memory_order memory_order_acquire = memory_order::acquire;       \
    constexpr memory_order memory_order_release = memory_order::release;       \
    constexpr memory_order memory_order_acq_rel = memory_order::acq_rel;       \
    constexpr memory_order memory_order_seq_cst = memory_order::seq_cst;
#define FETCH(name, operation, AT) \
    BOTH T name(T given, ORDER) const volatile { return __warplens_atomic##operation(AT, (int)Scope, (int)order, given); }
#define ASSIGN(symbol, name, result) \
    BOTH T operator symbol(T given) const volatile { return name(given) result given; }
#define COMPARE(name, AT)                                                                 \
    BOTH bool name(T &expected, T wanted, ORDER, memory_order = memory_order_relaxed) const volatile \
    {                                                                                     \
        T asked = expected;                                                               \
        expected = __warplens_atomicCAS(AT, (int)Scope, (int)order, asked, wanted);       \
        return expected == asked;                                                         \
    }
#define OPERATIONS(AT)                                                                                       \
    using value_type = T;                                                                                    \
    BOTH T load(ORDER) const volatile { return __warplens_atomicLoad(AT, (int)Scope, (int)order); }          \
    BOTH void store(T given, ORDER) const volatile { __warplens_atomicStore(AT, (int)Scope, (int)order, given); } \
    BOTH operator T() const volatile { return load(); }                                                      \
    FETCH(exchange, Exch, AT) FETCH(fetch_add, Add, AT) FETCH(fetch_sub, Sub, AT) FETCH(fetch_and, And, AT)  \
    FETCH(fetch_or, Or, AT) FETCH(fetch_xor, Xor, AT) FETCH(fetch_min, Min, AT) FETCH(fetch_max, Max, AT)    \
    COMPARE(compare_exchange_strong, AT) COMPARE(compare_exchange_weak, AT)                                  \
    ASSIGN(+=, fetch_add, +) ASSIGN(-=, fetch_sub, -) ASSIGN(&=, fetch_and, &) ASSIGN(|=, fetch_or, |)       \
    ASSIGN(^=, fetch_xor, ^)                                                                                 \
    BOTH T operator++() const volatile { return fetch_add(1) + 1; }                                          \
    BOTH T operator--() const volatile { return fetch_sub(1) - 1; }                                          \
    BOTH T operator++(int) const volatile { return fetch_add(1); }                                           \
    BOTH T operator--(int) const volatile { return fetch_sub(1); }                                           \
    BOTH void wait(T old, ORDER) const volatile { while (load(order) == old) {} }                            \
    BOTH void notify_one() const volatile {}                                                                 \
    BOTH void notify_all() const volatile {}                                                                 \
    BOTH bool is_lock_free() const volatile { return true; }

namespace cuda {

enum class memory_order { relaxed, consume, acquire, release, acq_rel, seq_cst };
ORDERS

template <class T, thread_scope Scope = thread_scope_system> struct atomic {
    T value;

    atomic() = default;
    BOTH constexpr atomic(T first) : value(first) {}
    BOTH T operator=(T given) { store(given); return given; }
    OPERATIONS((T *)&value)
};

template <class T, thread_scope Scope = thread_scope_system> struct atomic_ref {
    T *place;

    BOTH explicit atomic_ref(T &object) : place(&object) {}
    BOTH T operator=(T given) const { store(given); return given; }
    OPERATIONS(place)
};

BOTH void atomic_thread_fence(memory_order order, thread_scope scope = thread_scope_system)
{
    __warplens_fence((int)scope, (int)order);
}

template <thread_scope Scope, long Most = 2147483647> struct counting_semaphore {
    atomic<int, Scope> count;

    BOTH constexpr counting_semaphore(int first = 0) : count(first) {}
    BOTH void release(int by = 1) { count.fetch_add(by, memory_order_release); }
    BOTH bool try_acquire()
    {
        int seen = count.load(memory_order_relaxed);
        return seen > 0 && count.compare_exchange_strong(seen, seen - 1, memory_order_acquire);
    }
    BOTH void acquire() { while (!try_acquire()) {} }
};
template <thread_scope Scope> using binary_semaphore = counting_semaphore<Scope, 1>;

template <thread_scope Scope> struct latch {
    atomic<long, Scope> count;

    BOTH constexpr latch(long expected) : count(expected) {}
    BOTH void count_down(long by = 1) { count.fetch_sub(by, memory_order_release); }
    BOTH bool try_wait() const { return count.load(memory_order_acquire) == 0; }
    BOTH void wait() const { while (!try_wait()) {} }
    BOTH void arrive_and_wait(long by = 1) { count_down(by); wait(); }
};

namespace std {

using memory_order = cuda::memory_order;
ORDERS

template <class T> using atomic = cuda::atomic<T>;
template <class T> using atomic_ref = cuda::atomic_ref<T>;
using binary_semaphore = cuda::counting_semaphore<thread_scope_system, 1>;
using latch = cuda::latch<thread_scope_system>;

struct atomic_flag {
    cuda::atomic<int> raised;

    BOTH bool test(ORDER) const { return raised.load(order); }
    BOTH bool test_and_set(ORDER) { return raised.exchange(1, order); }
    BOTH void clear(ORDER) { raised.store(0, order); }
    BOTH void wait(bool old, ORDER) const { raised.wait(old, order); }
    BOTH void notify_one() {}
    BOTH void notify_all() {}
};

BOTH void atomic_thread_fence(memory_order order) { cuda::atomic_thread_fence(order); }

} // namespace std

} // namespace cuda
