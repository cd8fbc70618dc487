// Thrust's complex numbers, and its random numbers, whose values are left unknown.
// namespaces: thrust
// sides: host device

#define BOTH __host__ __device__

namespace thrust {

template <class T> struct alignas(2 * sizeof(T)) complex {
    typedef T value_type;
    T re, im;

    BOTH complex(T re = 0, T im = 0) : re(re), im(im) {}
    template <class U> BOTH complex(const complex<U> &other) : re(other.re), im(other.im) {}
    BOTH T real() const { return re; }
    BOTH T imag() const { return im; }
    BOTH void real(T part) { re = part; }
    BOTH void imag(T part) { im = part; }
};

#define OPERATOR(op, assign, ...)                                                                             \
    template <class T> BOTH complex<T> operator op(complex<T> a, complex<T> b) { return complex<T>(__VA_ARGS__); } \
    template <class T> BOTH complex<T> operator op(complex<T> a, typename complex<T>::value_type b) { return a op complex<T>(b); } \
    template <class T> BOTH complex<T> operator op(typename complex<T>::value_type a, complex<T> b) { return complex<T>(a) op b; } \
    template <class T, class U> BOTH complex<T> &operator assign(complex<T> &a, U b) { return a = a op complex<T>(b); }

template <class T> BOTH T norm(complex<T> a) { return a.re * a.re + a.im * a.im; }
template <class T> BOTH T abs(complex<T> a) { return std::hypot(a.re, a.im); }
template <class T> BOTH T arg(complex<T> a) { return std::atan2(a.im, a.re); }
template <class T> BOTH complex<T> conj(complex<T> a) { return complex<T>(a.re, -a.im); }
template <class T> BOTH complex<T> operator-(complex<T> a) { return complex<T>(-a.re, -a.im); }
template <class T> BOTH bool operator==(complex<T> a, complex<T> b) { return (a.re == b.re) & (a.im == b.im); }
template <class T> BOTH bool operator!=(complex<T> a, complex<T> b) { return !(a == b); }
template <class T> BOTH complex<T> polar(T length, T angle) { return complex<T>(length * std::cos(angle), length * std::sin(angle)); }
template <class T> BOTH complex<T> exp(complex<T> a) { return thrust::polar<T>(std::exp(a.re), a.im); }
template <class T> BOTH complex<T> log(complex<T> a) { return complex<T>(std::log(thrust::abs(a)), thrust::arg(a)); }
template <class T> BOTH complex<T> sqrt(complex<T> a) { return __warplens_unknown<complex<T>>(a); }
template <class T, class U> BOTH complex<T> pow(complex<T> a, U b) { return __warplens_unknown<complex<T>>(a, b); }

OPERATOR(+, +=, a.re + b.re, a.im + b.im)
OPERATOR(-, -=, a.re - b.re, a.im - b.im)
OPERATOR(*, *=, a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)
OPERATOR(/, /=, (a.re * b.re + a.im * b.im) / thrust::norm(b), (a.im * b.re - a.re * b.im) / thrust::norm(b))

namespace random {

struct minstd_rand {
    typedef unsigned result_type;
    unsigned state;

    BOTH explicit minstd_rand(unsigned seed = 1) : state(seed) {}
    BOTH void seed(unsigned seed = 1) { state = seed; }
    BOTH void discard(unsigned long long) { __warplens_draw<int>(this); }
    BOTH unsigned operator()() { return __warplens_draw<unsigned>(this); }
};
typedef minstd_rand default_random_engine;

#define DISTRIBUTION(name, Usual)                                                                       \
    template <class T = Usual> struct name {                                                            \
        T first, second;                                                                                \
        BOTH explicit name(T first = 0, T second = 1) : first(first), second(second) {}                 \
        template <class Engine> BOTH T operator()(Engine &engine) { return __warplens_draw<T>(&engine); } \
    };

DISTRIBUTION(uniform_real_distribution, double)
DISTRIBUTION(uniform_int_distribution, int)
DISTRIBUTION(normal_distribution, double)

} // namespace random

using namespace random;

} // namespace thrust
