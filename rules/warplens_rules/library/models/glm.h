// glm's vectors and matrices, packed as they are by default. Quaternions and swizzles are not here.
// sides: host device

#define BOTH __host__ __device__
#define VEC vec<N, T>
#define FOR_VECTORS template <int N, class T> BOTH

namespace glm {

typedef int length_t;
typedef unsigned uint;
enum qualifier { defaultp = 0, highp = 0, mediump = 0, lowp = 0, packed_highp = 0 };

template <int N, class T, int Q = 0> struct vec {};

#define COMMON(N)                                                                  \
    typedef T value_type;                                                          \
    static BOTH constexpr int length() { return N; }                               \
    BOTH T &operator[](int i) { return (&x)[i]; }                                  \
    BOTH const T &operator[](int i) const { return (&x)[i]; }

// A vector starts as zeros, as it did before glm 0.9.9.
template <class T, int Q> struct vec<2, T, Q> {
    union { T x, r, s; };
    union { T y, g, t; };
    BOTH vec() { x = y = 0; }
    BOTH explicit vec(T all) { x = y = all; }
    template <class X, class Y> BOTH vec(X first, Y second) { x = first, y = second; }
    template <int M, class U> BOTH vec(const vec<M, U> &v) { x = v.x, y = v.y; }
    COMMON(2)
};

template <class T, int Q> struct vec<3, T, Q> {
    union { T x, r, s; };
    union { T y, g, t; };
    union { T z, b, p; };
    BOTH vec() { x = y = z = 0; }
    BOTH explicit vec(T all) { x = y = z = all; }
    template <class X, class Y, class Z> BOTH vec(X first, Y second, Z third) { x = first, y = second, z = third; }
    template <class U, class Z> BOTH vec(const vec<2, U> &v, Z third) { x = v.x, y = v.y, z = third; }
    template <int M, class U> BOTH vec(const vec<M, U> &v) { x = v.x, y = v.y, z = v.z; }
    COMMON(3)
};

template <class T, int Q> struct vec<4, T, Q> {
    union { T x, r, s; };
    union { T y, g, t; };
    union { T z, b, p; };
    union { T w, a, q; };
    BOTH vec() { x = y = z = w = 0; }
    BOTH explicit vec(T all) { x = y = z = w = all; }
    template <class X, class Y, class Z, class W> BOTH vec(X first, Y second, Z third, W last)
    {
        x = first, y = second, z = third, w = last;
    }
    template <class U, class Z, class W> BOTH vec(const vec<2, U> &v, Z third, W last) { x = v.x, y = v.y, z = third, w = last; }
    template <class U, class W> BOTH vec(const vec<3, U> &v, W last) { x = v.x, y = v.y, z = v.z, w = last; }
    template <class U> BOTH vec(const vec<4, U> &v) { x = v.x, y = v.y, z = v.z, w = v.w; }
    COMMON(4)
};

#define NAMES(prefix, T) \
    typedef vec<2, T> prefix##2; typedef vec<3, T> prefix##3; typedef vec<4, T> prefix##4;

NAMES(vec, float)
NAMES(fvec, float)
NAMES(dvec, double)
NAMES(ivec, int)
NAMES(uvec, unsigned)
NAMES(bvec, bool)
NAMES(u8vec, unsigned char)

// Returns the vector of `F(axis, with)`.
#define EACH(F, with)                                                         \
    if constexpr (N == 2) return VEC(F(x, with), F(y, with));                 \
    else if constexpr (N == 3) return VEC(F(x, with), F(y, with), F(z, with)); \
    else return VEC(F(x, with), F(y, with), F(z, with), F(w, with));
#define PAIR(c, op) a.c op b.c
#define ONE(c, f) f(a.c)
#define TWO(c, f) f(a.c, b.c)

#define OPERATOR(op, assign)                                                                         \
    FOR_VECTORS VEC operator op(const VEC &a, const VEC &b) { EACH(PAIR, op) }                       \
    FOR_VECTORS VEC operator op(const VEC &a, typename VEC::value_type b) { return a op VEC(b); }    \
    FOR_VECTORS VEC operator op(typename VEC::value_type a, const VEC &b) { return VEC(a) op b; }    \
    template <int N, class T, class U> BOTH VEC &operator assign(VEC &a, const U &b) { return a = a op VEC(b); }

OPERATOR(+, +=)
OPERATOR(-, -=)
OPERATOR(*, *=)
OPERATOR(/, /=)
OPERATOR(%, %=)

FOR_VECTORS VEC operator-(const VEC &a) { EACH(ONE, -) }
FOR_VECTORS bool operator==(const VEC &a, const VEC &b)
{
    bool same = true;
    for (int i = 0; i < N; ++i) same &= a[i] == b[i];
    return same;
}
FOR_VECTORS bool operator!=(const VEC &a, const VEC &b) { return !(a == b); }

#define OF_ONE(name)                                                  \
    template <class T> BOTH T name(T a) { return std::name(a); }      \
    FOR_VECTORS VEC name(const VEC &a) { EACH(ONE, std::name) }
#define OF_TWO(name)                                                          \
    template <class T> BOTH T name(T a, T b) { return std::name(a, b); }      \
    FOR_VECTORS VEC name(const VEC &a, const VEC &b) { EACH(TWO, std::name) } \
    FOR_VECTORS VEC name(const VEC &a, T b) { return name(a, VEC(b)); }

OF_ONE(abs) OF_ONE(floor) OF_ONE(ceil) OF_ONE(round) OF_ONE(sqrt) OF_ONE(exp) OF_ONE(log) OF_ONE(log2)
OF_ONE(sin) OF_ONE(cos) OF_ONE(tan) OF_ONE(asin) OF_ONE(acos) OF_ONE(atan)
OF_TWO(min) OF_TWO(max) OF_TWO(pow)

template <class T> BOTH constexpr T pi() { return 3.14159265358979323846; }
template <class T> BOTH constexpr T two_pi() { return 2 * pi<T>(); }
template <class T> BOTH constexpr T epsilon() { return std::numeric_limits<T>::epsilon(); }
template <class T> BOTH T atan(T y, T x) { return std::atan2(y, x); }
template <class T> BOTH T radians(T a) { return a * (pi<double>() / 180); }
template <class T> BOTH T degrees(T a) { return a * (180 / pi<double>()); }
template <class T> BOTH T fract(T a) { return a - glm::floor(a); }
template <class T> BOTH T sign(T a) { return (0 < a) - (a < 0); }
FOR_VECTORS VEC sign(const VEC &a) { EACH(ONE, glm::sign) }
template <class T> BOTH T inversesqrt(T a) { return T(1) / glm::sqrt(a); }
template <class T, class U> BOTH T mod(T a, U b) { return a - b * glm::floor(a / b); }
template <class T, class U> BOTH T clamp(T a, U low, U high) { return glm::min(glm::max(a, low), high); }
template <class T, class U> BOTH T mix(T a, T b, U t) { return a * (U(1) - t) + b * t; }

FOR_VECTORS T dot(const VEC &a, const VEC &b)
{
    if constexpr (N == 2) return a.x * b.x + a.y * b.y;
    else if constexpr (N == 3) return a.x * b.x + a.y * b.y + a.z * b.z;
    else return (a.x * b.x + a.y * b.y) + (a.z * b.z + a.w * b.w);
}
FOR_VECTORS VEC cross(const VEC &a, const VEC &b) { return VEC(a.y * b.z - b.y * a.z, a.z * b.x - b.z * a.x, a.x * b.y - b.x * a.y); }
FOR_VECTORS T length2(const VEC &a) { return glm::dot(a, a); }
FOR_VECTORS T length(const VEC &a) { return std::sqrt(glm::dot(a, a)); }
FOR_VECTORS T distance(const VEC &a, const VEC &b) { return glm::length(b - a); }
FOR_VECTORS T distance2(const VEC &a, const VEC &b) { return glm::length2(b - a); }
FOR_VECTORS VEC normalize(const VEC &a) { return a * glm::inversesqrt(glm::dot(a, a)); }
FOR_VECTORS VEC reflect(const VEC &a, const VEC &normal) { return a - normal * glm::dot(normal, a) * T(2); }
FOR_VECTORS VEC refract(const VEC &a, const VEC &normal, T ratio) { return __warplens_unknown<VEC>(a, normal, ratio); }
FOR_VECTORS T *value_ptr(VEC &a) { return &a.x; }

// Only the CPU run multiplies matrices out.

#define MAT mat<C, R, T>
#define FOR_MATRICES template <int C, int R, class T> BOTH

template <int C, int R, class T, int Q = 0> struct mat {
    typedef T value_type;
    vec<R, T> columns[C];

    BOTH mat() : mat(T(1)) {}
    BOTH explicit mat(T diagonal)
    {
        for (int i = 0; i < C && i < R; ++i) columns[i][i] = diagonal;
    }
    template <int D, int S, class U> BOTH mat(const mat<D, S, U> &other) : mat(T(1))
    {
        for (int i = 0; i < C && i < D; ++i)
            for (int j = 0; j < R && j < S; ++j) columns[i][j] = other[i][j];
    }
    template <class First, class Second, class... More> BOTH mat(First first, Second second, More... more)
    {
        if constexpr (sizeof...(More) + 2 == C) fill(columns, vec<R, T>(first), vec<R, T>(second), vec<R, T>(more)...);
        else fill(&columns[0].x, T(first), T(second), T(more)...);
    }
    template <class Part, class... Given> static BOTH void fill(Part *to, Given... given) { ((*to++ = given), ...); }

    BOTH vec<R, T> &operator[](int i) { return columns[i]; }
    BOTH const vec<R, T> &operator[](int i) const { return columns[i]; }
};

#define MATRICES(N) typedef mat<N, N, float> mat##N; typedef mat<N, N, float> mat##N##x##N; typedef mat<N, N, double> dmat##N;

MATRICES(2)
MATRICES(3)
MATRICES(4)
typedef mat<4, 3, float> mat4x3;
typedef mat<3, 4, float> mat3x4;
typedef mat<2, 3, float> mat2x3;
typedef mat<3, 2, float> mat3x2;

FOR_MATRICES vec<R, T> operator*(const MAT &m, const vec<C, T> &v)
{
    if (!__warplens_has_data()) return __warplens_unknown<vec<R, T>>(m, v);
    vec<R, T> sum = m[0] * v.x;
    for (int i = 1; i < C; ++i) sum += m[i] * v[i];
    return sum;
}
FOR_MATRICES vec<C, T> operator*(const vec<R, T> &v, const MAT &m) { return transpose(m) * v; }

// Returns the `Result` whose column `i` is `column`.
#define COLUMNS(count, column, ...)                                          \
    if (!__warplens_has_data()) return __warplens_unknown<Result>(__VA_ARGS__); \
    Result result;                                                           \
    for (int i = 0; i < count; ++i) column;                                  \
    return result;

template <int C, int R, int D, class T> BOTH mat<D, R, T> operator*(const MAT &a, const mat<D, C, T> &b)
{
    using Result = mat<D, R, T>;
    COLUMNS(D, result[i] = a * b[i], a, b)
}
FOR_MATRICES MAT operator*(const MAT &a, typename MAT::value_type b) { using Result = MAT; COLUMNS(C, result[i] = a[i] * b, a, b) }
FOR_MATRICES MAT operator*(typename MAT::value_type a, const MAT &b) { return b * a; }
FOR_MATRICES MAT operator+(const MAT &a, const MAT &b) { using Result = MAT; COLUMNS(C, result[i] = a[i] + b[i], a, b) }
FOR_MATRICES MAT operator-(const MAT &a, const MAT &b) { using Result = MAT; COLUMNS(C, result[i] = a[i] - b[i], a, b) }
FOR_MATRICES mat<R, C, T> transpose(const MAT &a)
{
    using Result = mat<R, C, T>;
    COLUMNS(R, for (int j = 0; j < C; ++j) result[i][j] = a[j][i], a)
}
FOR_MATRICES T determinant(const MAT &a) { return __warplens_unknown<T>(a); }
FOR_MATRICES MAT inverse(const MAT &a) { return __warplens_unknown<MAT>(a); }
FOR_MATRICES MAT inverseTranspose(const MAT &a) { return __warplens_unknown<MAT>(a); }
FOR_MATRICES MAT translate(const MAT &a, const vec<3, T> &by) { return __warplens_unknown<MAT>(a, by); }
FOR_MATRICES MAT scale(const MAT &a, const vec<3, T> &by) { return __warplens_unknown<MAT>(a, by); }
FOR_MATRICES MAT rotate(const MAT &a, T angle, const vec<3, T> &axis) { return __warplens_unknown<MAT>(a, angle, axis); }
FOR_MATRICES T *value_ptr(MAT &a) { return &a[0].x; }

} // namespace glm
