import pytest

from tests.support.rules import assert_compiles, expect, fixed, needs_nvcc, report

RULE = "host-code-on-device"


def test_host_code_in_a_kernel_is_reported_all_at_once():
    findings = expect("""
        int limit = 3;
        int draw() { return rand(); }
        __global__ void k(int *out) {
            std::vector<int> seen;
            //^^^^^^^^^^^^^^ host-code-on-device: fixed-size array
            *out = draw() + limit;
            //     ^^^^ host-code-on-device: since it uses `rand`. Use cuRAND
            //              ^^^^^ host-code-on-device: a host variable
            std::cout << 1;
            //^^^^^^^ host-code-on-device: Use `printf`
            if (!out) throw 1;
            //        ^^^^^ host-code-on-device: exceptions
        }
    """)
    assert all(each.severity == "error" and not each.fixes for each in findings)


def test_device_code_on_the_host_and_a_called_kernel_are_reported():
    expect("""
        __global__ void k() {}
        int lane() { return threadIdx.x + threadIdx.y; }
        //                  ^^^^^^^^^ host-code-on-device: host function `lane`
        void f() { k(); }
        //         ^ host-code-on-device: `k<<<blocks, threads>>>(...)`
    """)


FIXABLE = """
    static inline float twice(float x);
    template <class T = int> const T same(T x) { return x; }
    struct V { float x; V(float a, float b) : x(a + b) {} float norm() const { return sqrtf(x); } };
    __device__ int one() { return 1; }
    __global__ void k(float *p) {
        V v(1, 2);
    //  ^ host-code-on-device: the constructor
        *p = twice(same(*p)) + v.norm();
        //   ^^^^^ host-code-on-device
        //         ^^^^ host-code-on-device
        //                     ^^^^^^ host-code-on-device
    }
    static inline float twice(float x) { return 2 * x; }
    int main() { return one(); }
    //                  ^^^ host-code-on-device: a `__device__` function
"""


def test_the_fix_marks_every_declaration_for_both_sides():
    assert [each.fixes[0].safe for each in expect(FIXABLE)] == [False, True, False, False, True]
    assert fixed(FIXABLE).count("__host__ __device__ ") == 6


@needs_nvcc
def test_the_fixed_code_compiles():
    assert_compiles(fixed(FIXABLE))


@pytest.mark.parametrize(
    "code",
    [
        "__host__ __device__ int g(); constexpr int h(); __device__ int f() { return g() + h(); }",
        "int g(int); __device__ int g(float); __device__ int f() { return g(1.0f); }",
        "HOST_DEVICE int g() { return threadIdx.x; } __device__ int f() { return g(); }",
        "template <class T>\nCUTLASS_DEVICE\nT g(T x) { __syncthreads(); return x; }",
        "int max(int a, int b); float rsqrtf(float); __device__ int f() { return max(1, 2) + rsqrtf(1); }",
        "int g(); template <class G> __device__ int f(G g) { return g() + sizeof(::g()); }",
        "int g(); struct S { __device__ int g(); __device__ int f() { return g(); } };",
        "int g(); struct S : Unread { __device__ int f() { return g(); } };",
        "int n; struct S { int n; __device__ int f(); }; __device__ int S::f() { return n; }",
        "int n; template <int n> __device__ int f() { return n; }",
        "int g(); template <class T> __host__ __device__ int f() { return g(); }",
        "__host__ __device__ void f() {\n#ifndef __CUDA_ARCH__\nthrow 1;\n#endif\n}",
        "const int a = 1; __device__ int b; __constant__ int c; __device__ int f() { return a + b + c; }",
        "__device__ void f() { cuda::std::array<int, 2> a; std::pair<int, int> p; std::min(1, 2); }",
        "template <class T> struct vector {}; __device__ void f() { vector<int> v; }",
        "__device__ int g(); void f() { run([] __device__ { return g() + threadIdx.x; }); rand(); }",
        "void f() { dim3 blockDim(1), threadIdx(2); use(blockDim.x, threadIdx.x); }",
        "__global__ void k(); void f() { k<<<1, 1>>>(); use(k); }",
        "struct S { void g(); }; __device__ void S::g() {} __device__ void f(S s) { s.g(); }",
        "using namespace cute; void gemm(int m, int n); __device__ void f(A a) { gemm(a, a, a, a); }",
        "struct S { int n(); }; namespace g { struct F { __device__ static int n(); }; typedef F S; }\n"
        "__device__ int f() { return g::S::n(); }",
        "struct S { S() = default; int x; }; __device__ void f() { S s; }",
    ],
)
def test_legal_or_uncertain_code_is_quiet(code):
    expect(code, RULE)


@pytest.mark.parametrize(
    ("path", "more", "count"), [("a.cpp", "", 0), ("a.cu", "", 1), ("a.cpp", "__global__ void k() {}", 1)]
)
def test_the_host_compiler_ignores_the_device_specifier(path, more, count):
    text = "struct P { __device__ void set() {} };\nvoid f(P p) { p.set(); }\n" + more
    assert sum(each.rule == RULE for each in report(text, name=path).findings) == count


@pytest.mark.parametrize(
    ("function", "name"),
    [
        ("float f(float x) { return x; }", "also_for_gcc.h"),
        ("float f(float x) {\n#ifdef LOG\n  std::cout << x;\n#endif\n  return x;\n}", "a.cu"),
        ("float f(float x) { Timer timer; return x; }", "a.cu"),
        ("float f(float x) { return x * unread_scale; }", "a.cu"),
    ],
)
def test_marking_is_unsafe_where_some_build_may_not_compile(function, name):
    text = function + "\n__global__ void k(float *x) { *x = f(*x); }"
    [finding] = report(text, RULE, name=name).findings
    assert [fix.safe for fix in finding.fixes] == [False]
