// What a thread can use of Thrust by itself: iterators that compute their elements, and algorithms with a policy.
// namespaces: thrust

namespace thrust {

template <class T> __device__ T *raw_pointer_cast(T *pointer) { return pointer; }
template <class T> __device__ T *device_pointer_cast(T *pointer) { return pointer; }
template <class I> __device__ long distance(I first, I last) { return last - first; }

// An iterator has a position `at`, and says what `element` gives `i` past it.
#define ITERATOR(Self, element)                                                                   \
    __device__ decltype(auto) operator[](long i) const { return element; }                        \
    __device__ decltype(auto) operator*() const { return (*this)[0]; }                            \
    __device__ Self &operator+=(long by) { at += by; return *this; }                              \
    __device__ Self &operator++() { return *this += 1; }                                          \
    __device__ Self operator+(long by) const { Self moved = *this; return moved += by; }          \
    __device__ long operator-(const Self &other) const { return at - other.at; }                  \
    __device__ bool operator!=(const Self &other) const { return at != other.at; }                \
    __device__ bool operator==(const Self &other) const { return at == other.at; }

namespace model {

template <class T> struct Counting { T at; ITERATOR(Counting, T(at + i)) };
template <class T> struct Constant { long at; T value; ITERATOR(Constant, T(value)) };
template <class I, class F> struct Transformed { I at; F function; ITERATOR(Transformed, function(at[i])) };
template <class I, class E> struct Permuted { I at; E elements; ITERATOR(Permuted, elements[at[i]]) };

} // namespace model

template <class T> struct counting_iterator : model::Counting<T> {
    __device__ explicit counting_iterator(T start = 0) { this->at = start; }
};

template <class T> __device__ auto make_counting_iterator(T start) { return model::Counting<T>{start}; }
template <class T> __device__ auto make_constant_iterator(T value) { return model::Constant<T>{0, value}; }
template <class I, class F> __device__ auto make_transform_iterator(I at, F f) { return model::Transformed<I, F>{at, f}; }
template <class E, class I> __device__ auto make_permutation_iterator(E from, I at) { return model::Permuted<I, E>{at, from}; }

#define OVER(...) template <class Policy, class I, class End, ##__VA_ARGS__> __device__
#define EACH for (long i = 0, count = last - first; i < count; ++i)

OVER(class T) void fill(Policy, I first, End last, T value) { EACH first[i] = value; }
OVER() void sequence(Policy, I first, End last) { EACH first[i] = i; }
OVER(class F) void for_each(Policy, I first, End last, F f) { EACH f(first[i]); }
OVER(class O) O copy(Policy, I first, End last, O to) { EACH to[i] = first[i]; return to + (last - first); }
OVER(class O, class F) O transform(Policy, I first, End last, O to, F f) { EACH to[i] = f(first[i]); return to + (last - first); }
OVER(class T, class F) T reduce(Policy, I first, End last, T total, F f) { EACH total = f(total, first[i]); return total; }
OVER(class T) T reduce(Policy, I first, End last, T total) { EACH total += first[i]; return total; }
OVER() auto reduce(Policy policy, I first, End last) { return thrust::reduce(policy, first, last, std::decay_t<decltype(*first)>()); }
OVER(class T) long count(Policy, I first, End last, T value) { long found = 0; EACH found += first[i] == value; return found; }

// Counting the elements on one side gives what a bisection does, with no address that hangs on data.
OVER(class T) I lower_bound(Policy, I first, End last, T value) { long n = 0; EACH n += first[i] < value; return first + n; }
OVER(class T) I upper_bound(Policy, I first, End last, T value) { long n = 0; EACH n += !(value < first[i]); return first + n; }
OVER(class T) bool binary_search(Policy policy, I first, End last, T value) { return thrust::count(policy, first, last, value) > 0; }

OVER(class F) void sort(Policy, I first, End last, F before)
{
    if (!__warplens_has_data()) {
        EACH first[i] = __warplens_unknown<std::decay_t<decltype(*first)>>(first[i], first[0]);
        return;
    }
    EACH for (long j = i; j > 0 && before(first[j], first[j - 1]); --j) std::swap(first[j], first[j - 1]);
}
OVER() void sort(Policy policy, I first, End last) { thrust::sort(policy, first, last, std::less<>()); }

} // namespace thrust
