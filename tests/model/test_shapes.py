# ruff: noqa: E501
"""Valid C++ that the splitter or the grammar is apt to misread. Each holds one overrun, at BUG."""

import pytest

from tests.support.rules import report

BUG = "{ __shared__ float s[32]; s[40] = 1; o[threadIdx.x] = s[40]; }"
KERNEL = "__global__ void k(float *o) BUG"

KERNELS = r"""
__global__ static\n\nvoid k(float *o) BUG
static\n\n__global__\n\nvoid\n\nk\n\n(float *o)\n\nBUG
template <class T>\n\n__global__\n\nvoid k(T *o) BUG
extern "C"\n\n__global__ void k(float *o) BUG
extern "C" { extern "C++" { KERNEL } }
void __global__ k(float *o) BUG
__global__ void k(float *o, float2 shift = {}) BUG
__global__ void k(float *o, float2 shift = {1, 2}, int2 by = int2{1, 2}) BUG
__global__ void k(float *o, int n = [] { return 1; }()) BUG
__global__ void k(float *o, int = 3, char * = nullptr) BUG
__global__ void __launch_bounds__(256, 2) k(float *o) BUG
__launch_bounds__(256)\n\n__global__ void k(float *o) BUG
__global__\n__launch_bounds__((2 > 1 ? 64 : 32))\nvoid k(float *o) BUG
__global__ void __cluster_dims__(2, 1, 1) __maxnreg__(64) k(float *o) BUG
__global__ __attribute__((visibility("default"))) void k(float *o) BUG
[[deprecated("old; {")]] __global__ void k([[maybe_unused]] float *o) BUG
[ [ maybe_unused ] ] __global__ void k(float *o) BUG
__global__ void k [[gnu::used]] (float *o) BUG
__global__ auto k(float *o) -> void BUG
__attribute__((global)) void k(float *o) BUG
__global__ void (k)(float *o) BUG
__global__ void k(float *o) noexcept BUG
__global__ void k(float o[], float (*rows)[4], void (*f)(int), int (*)[2]) BUG
__global__ void k(float *__restrict__ const o, const __grid_constant__ int n) BUG
__global__ void k(float *o) <% __shared__ float s<:32:>; s<:40:> = 1; o<:threadIdx.x:> = s<:40:>; %>
namespace [[gnu::visibility("hidden")]] a { KERNEL }
namespace a __attribute__((visibility("hidden"))) { KERNEL }
namespace __attribute__((visibility("hidden"))) a { KERNEL }
namespace a::inline b::c { KERNEL }
inline namespace v1 { namespace { KERNEL } }
namespace a { namespace b {} } namespace c = a::b; using namespace c; KERNEL
template <int N = int{3}> __global__ void k(float *o) BUG
template <int N = (3 > 2), bool B = 1 < 2> __global__ void k(float *o) BUG
template <int N = 1, bool M = N >= 1> __global__ void k(float *o) BUG
template <class T, class = decltype(T{})> __global__ void k(T *o) BUG
template <class T, std::enable_if_t<std::is_same<T, float>{}, int> = 0> __global__ void k(T *o) BUG
template <class T, typename std::enable_if<(sizeof(T) > 1)>::type * = nullptr> __global__ void k(T *o) BUG
template <class T> __global__ typename std::enable_if<sizeof(T) == 4>::type k(T *o) BUG
template <class T> requires (sizeof(T) > 1) __global__ void k(T *o) BUG
template <class T> requires std::is_floating_point_v<T> __global__ void k(T *o) BUG
template <class T> requires requires(T t) { t + t; } __global__ void k(T *o) BUG
template <class T> __global__ void k(T *o) requires (sizeof(T) > 1) BUG
template <class T> __global__ void k(T *o) requires requires(T t) { t + t; } BUG
template <class T> concept Adds = requires(T t) { t + t; }; template <Adds T> __global__ void k(T *o) BUG
template <template <class...> class V, auto N = 1, class... A> __global__ void k(float *o, A...) BUG
template <class T> __global__ void k(T *o); template <> __global__ void k<float>(float *o) BUG
struct S { friend __global__ void k(float *o); }; KERNEL
const char *text = R"x(} __global__ void no() { ")x"; KERNEL
const char *text = R"(a)" R"(\n}\n/* )"; char c = '}', d = '\''; long n = 1'000'000; KERNEL
int f() { return 1; /* old /* \n} */ } KERNEL
struct S { int a; }\n\nstatic one; KERNEL
struct { int a; }\nconst table[] = {{1}}; KERNEL
struct S { int a, b; S(); }; S::S() : a{1}, b{2} {} KERNEL
int f() try { return 1; } catch (...) { return 0; } KERNEL
auto twice = [](int x) { return 2 * x; }; KERNEL
auto f() -> decltype(int{}) { return 1; } KERNEL
int (*pick(int n))(int) { return nullptr; } KERNEL
struct S { int a; }; bool operator == (S a, S b) { return true; } KERNEL
struct S { int a; }; bool operator < (S a, S b) { return true; } KERNEL
struct S { int a; }; struct S make() { return {}; } KERNEL
struct S { int a; }; struct S *make(int) noexcept { return 0; } KERNEL
enum class E : int { A }; enum E first() { return E::A; } KERNEL
struct alignas(16) S final : std::pair<int, int> { int a; }; KERNEL
template <class T> struct S { S &operator=(const S &); }; template <class T> S<T> &S<T>::operator=(const S &) { return *this; } KERNEL
template <class T> struct S { S(T); }; template <class T> S(T *) -> S<T>; KERNEL
long double operator""_km(long double x) { return x; } KERNEL
static_assert(int{1} == 1, "}"); asm(""); KERNEL
_Pragma("once") KERNEL
REGISTER(a, b) KERNEL
TEST(a, b) { int x; } KERNEL
#define K(name) __global__ void name(float *o)\nK(k) BUG
"""

STATEMENTS = r"""
struct O { int n; }; O a, *p = &a; int O::*m = &O::n; p->*m = 1; a.*m = 2;
struct O { void f() {} }; O a; void (O::*m)() = &O::f; (a.*m)();
auto f = [](int a = {}) mutable noexcept -> int { return a; };
auto f = []<class T>(T a) { return a; };
auto f = [=] __host__ __device__ (int a) { return a; };
auto f = [] () constexpr { return 1; };
auto f = [] mutable { };
int a = 1; auto f = [&a, b{2}, c(3)] { return a; };
int a = 1, b = 2, c = 3, d = 4; bool e = a<b && c>d; bool g = (a<b) == (c>d); printf("%d %d", a<b, c>d);
int a = unsigned(3) + (unsigned long)4 + int{5} + long(6) + unsigned{1};
int a = 1; switch (a) { case 1 ... 3: a++; [[fallthrough]]; default: break; }
int a = 1; if (a) [[likely]] { a++; } else [[unlikely]] a--;
int a = 1; if (int b = a; b > 0 and not (b bitand 2)) a = compl a;
int a[2] = {1, 2}; auto &[x, y] = a; for (auto [i, j] : {int2{1, 2}}) {}
for (int i : {1, 2, 3}) {} for (;;) break; for (struct { int a; } i = {0}; i.a < 1; i.a++) {}
typeof(o) a = o; __typeof__(*o) b = 1; decltype(o[0]) c = o[0]; decltype(auto) d = b;
int a = ({ int b = 1; b; }); int c = a ?: 2;
int a = sizeof(int[3]) + sizeof(int (*)(int)) + sizeof a + alignof(float) + __alignof__(a) + noexcept(a + 1);
using F = void (*)(int); using R = float (&)[3]; typedef int I, *P; using namespace std;
float f = 0x1.8p1f + 1e+3f + .5F + 1.f; long n = 0b1'01 + 10ull + 017; auto w = L'a' + u8'b';
asm volatile("" ::: "memory"); __asm__ __volatile__(""); asm volatile("" : : : "memory");
int a; asm("mov.u32 %0, %%laneid;" : "=r"(a) :: "memory"); asm volatile("" :: "r"(a));
int *a = new int[2]{1, 2}, **b = new int *[2]; auto c = new (a) int; auto d = new float[2][3]; ::delete[] a;
auto b = new unsigned char[4](); auto d = ::new int;
goto end; end: ;
int a = offsetof(S, a.b); f<N >= 2>(); auto b = new\nconst\nchar\n*\n[3];
{ goto end; end: ; } do ; while (0);
struct S { int a : 3; int : 0; unsigned : 2; int b = 1, c{2}; ~S() {} } a; a.~S();
struct S { __host__ __device__ int operator ( ) (int) { return 1; } __host__ __device__ int operator [ ] (int) { return 1; } };
struct S { __host__ __device__ explicit operator const float * () const { return 0; } };
struct S { __host__ __device__ int operator()(int) { return 1; } } a; a.operator()(1);
struct S { int a, b; }; S a = {.a = 1, .b{2}}; S b = (S){1, 2}; S c = S{.a = 1};
int a = 1; (void)a; void(a + 1); (a) = 2; a = (a = 1, 2); a = a ? a = 1 : a = 2;
if constexpr (sizeof(int) > 2) {} static_assert(true); constexpr static int const a = 1; long unsigned const int b = 1;
unsigned __int128 a = 1; signed b = 1; long long int c = 1; short unsigned d = 1; long double e;
::size_t a = ::max(1, 2); enum { A, B, } e = A; enum class C : char { D }; union { int u; float v; };
int a = 1; a = a+++a; a = a - -a; a = a*-a; a = -1*a; a = a<-1; a = a&-a; a = a>>1>a;
_Pragma("unroll 2") for (int i = 0; i < 2; i++) {}
alignas(16) float a[4]; float b[4] __attribute__((aligned(16))); float c alignas(8);
printf("a" "b" R"(c)" "\n"); const char *a = u8"x" "y";
int a = o ? 1 : throw 3, b = a ? throw std::runtime_error("a: b") : 2; a || (throw E{1, 2}, 0);
int n = 0; n = 1 + decltype(n + 1)(2.5f); g(decltype(n)(), decltype(n){2}); decltype(n)(2);
S a, b; operator+(a, b); ::operator delete(o); if (o) ns::operator<<(a, b);
std::vector<int> v, *p = &v; p->~vector<int>(); v.~vector<std::pair<int, int>>();
if (o) int y = g(); else float z = 2; for (;g();) int y[2] = {1, 2}; do std::vector<int> v(3); while (0);
"""

LAUNCHES = r"""
k<<<1, 4096>>>(o);
k << < 1, 4096 >> > (o);
k <<\n< 1, 4096 >>\n> (o);
k<<<{1, 1}, {4096}>>>(o);
k<<<dim3{1}, dim3(4096), 0, {}>>>(o);
k<<<1 << 1, 8192 >> 1>>>(o);
k<<<1 < 2 ? 1 : 2, 2 > 1 ? 4096 : 1>>>(o);
::k<<<1, 4096>>>(o);
(k)<<<1, 4096>>>(o);
(*k)<<<1, 4096>>>(o);
auto f = k; f<<<1, 4096>>>(o);
auto f = &k; (*f)<<<1, 4096>>>(o);
void (*f)(float *) = k; f<<<1, 4096>>>(o);
t<float><<<1, 4096>>>(o);
t<><<<1, 4096>>>(o);
t<std::remove_const_t<float>><<<1, 4096>>>(o);
k<<<1, std::integral_constant<int, 4096>::value>>>(o);
k<<<1, size<4096>>>>(o);
k<<<1, static_cast<int>(4096)>>>(o), k<<<1, 1>>>(o);
return k<<<1, 4096>>>(o);
[&] { k<<<1, 4096>>>(o); }();
"""
CALLED = """
__global__ void k(float *o) { o[threadIdx.x] = 1; }
template <class T = float> __global__ void t(T *o) { o[threadIdx.x] = 1; }
template <int N> constexpr int size = N;
"""

HOSTS = r"""
void f(float *o, cudaStream_t s = {}) GO
void f(float *o, std::vector<int> v = {1, 2}, dim3 d = dim3{1, 1}) GO
struct O { int n; }; void f(float *o, int O::*m, void (O::*g)(int) const) GO
void f(float *o) try GO catch (...) {}
void f(float *o) noexcept(sizeof(int) > 2) GO
void f(float *o) throw() GO
void f(float *o, ...) GO
std::vector<int>g(float *o, int n) { k<<<1, n>>>(o); } void f(float *o) { g(o, 4096); }
auto f(float *o) -> std::enable_if_t<(2 > 1), void> GO
void f(auto *o) GO
extern "C" __declspec(dllexport) void __cdecl f(float *o) GO
struct S { void f(float *o, dim3 d = {}) const & noexcept GO };
struct S { void operator ( ) (float *o) GO };
struct S { void operator()(float *o); }; void S :: operator ( ) (float *o) GO
struct S { int a, b; S(float *o) : a{1}, b(2) GO };
struct S { int a, b; S(float *o); }; S::S(float *o) : a{1}, b{2} GO
struct S { float *o; ~S() GO };
struct S { float *o; ~ S(); }; S :: ~ S() GO
struct B { virtual void f(float *) = 0; }; struct S final : public virtual B { void f(float *o) override final GO };
struct S { public: struct T { static void f(float *o) GO }; };
struct S { friend void f(S, float *o) GO };
struct S { int S::*m; using P = int S::*; void f(float *o) GO };
struct S { explicit(true) S(int); auto operator<=>(const S &) const = default; void f(float *o) GO };
template <class T> struct S { template <class U> void f(U *o); }; template <class T>\n\ntemplate <class U>\n\nvoid S<T>::f(U *o) GO
"""


def cases(listed):
    return [line.replace(r"\n", "\n") if '"\\n"' not in line else line for line in listed.strip().split("\n")]


def assert_found(rule, text):
    result = report(text.replace("KERNEL", KERNEL).replace("BUG", BUG), rule)
    assert [each.rule for each in result.findings][:1] == [rule], text


@pytest.mark.parametrize("text", cases(KERNELS))
def test_the_kernel_is_read(text):
    assert_found("out-of-bounds", text)


@pytest.mark.parametrize("text", cases(STATEMENTS))
def test_the_statements_parse(text):
    assert_found("launch-config", f"{CALLED} void f(float *o) {{ k<<<1, 4096>>>(o); {text} }}")


@pytest.mark.parametrize(
    "statements",
    [
        "s[decltype(n)(40.5f)] = 1;",
        "s[decltype(n){40}] = 1;",
        "s[(unsigned(n) + 39)] = 1;",
        "s[(long(n) << 38) >> 33] = (short(n)) + (signed(n) * 2);",
        "if (n) float x = s[40] = 1;",
        "if (n) int n = 0; s[39 + n] = 1;",
        "operator+(S{s}, 40);",
    ],
)
def test_repaired_statements_keep_their_meaning(statements):
    plus = "struct S { float *p; }; __device__ void operator+(S s, int i) { s.p[i] = 1; }"
    kernel = f"__global__ void k() {{ __shared__ float s[32]; int n = 1; {statements} }}"
    assert_found("out-of-bounds", plus + kernel)


@pytest.mark.parametrize("text", cases(LAUNCHES))
def test_the_launch_is_read(text):
    assert_found("launch-config", f"{CALLED} void f(float *o) {{ {text} }}")


@pytest.mark.parametrize("text", cases(HOSTS))
def test_the_host_function_is_read(text):
    assert_found("launch-config", CALLED + text.replace("GO", "{ k<<<1, 4096>>>(o); }"))
