import pytest

from tests.support.front_end import program_of, shape, written

AROUND = "typedef float real; const int N = 3; void f(int a, int b, int x) {{ {}\n}}"
STATEMENTS = {
    # Shapes whose reading depends on what a name is.
    "a * b;": "Binary(* a b)",
    "T * p;": "Variable(p PointerTo(`T`))",
    "g((x) - 1, (N) * x, (x) & b, (M) - 1);": "Call(g [Binary(- x 1) Binary(* N x) Binary(& x b) "
    "Binary(- M 1)])",
    "g((real)(x), (floatX)(x), (real)-x);": "Call(g [Cast(`real` x) Cast(`floatX` x) Cast(`real` "
    "Unary(- x))])",
    "g((real)(p)[1] * 2);": "Call(g [Binary(* Cast(`real` Index(p 1)) 2)])",
    "(std::max)(a, b);": "Call(std::max [a b])",
    "g(a < b, c > d);": "Call(g [Binary(< a b) Binary(> c d)])",
    "g(a < b || c > (d));": "Call(g [Binary(|| Binary(< a b) Binary(> c d))])",
    "y = s.w < b && c > -1;": "Assign(y Binary(&& Binary(< Member(s w) b) Binary(> c Unary(- 1))))",
    "y = a >= 0 && a < h && b >= 0 ? 1 : 0;": "Assign(y Conditional(Binary(&& Binary(&& Binary(>= a 0) "
    "Binary(< a h)) Binary(>= b 0)) 1 0))",
    "y = a<N>>1;": "Assign(y Binary(< a Binary(>> N 1)))",
    "y = 1 + g<16>(x) * A<h(N)>::v;": "Assign(y Binary(+ 1 Binary(* Call(g<16> [x]) A<Call(h [N])>::v)))",
    "y = sizeof(int) * x;": "Assign(y Binary(* SizeOf(sizeof `int`) x))",
    "dim3 grid(N * M, z[0]);": "Variable(grid `dim3` [Binary(* N M) Index(z 0)])",
    "real g(int);": "Function(g `real` [Variable(`int`)])",
    "real (*rows)[4] = p;": "Variable(rows PointerTo(ArrayOf(`real` 4)) p)",
    "g(*a)[4] = 1;": "Assign(Index(Call(g [Unary(* a)]) 4) 1)",
    "{{}}": "Block([Block()])",
    "cg::tile<32> t = cg::part<32>(a);": "Variable(t `cg::tile<32>` Call(cg::part<32> [a]))",
    # CUDA.
    "k<<<{a, b}, 2>>>();": "KernelCall(k [Braces([a b]) 2])",
    "k<T, 3><<<1, 2>>>(a);": "KernelCall(k<`T`, 3> [1 2] [a])",
    "k << <1, 2 >> > (a);": "KernelCall(k [1 2] [a])",
    "extern __shared__ __align__(16) unsigned char s[];": "Variable(s {__shared__ extern} "
    "ArrayOf(`unsigned char`) alignment=16)",
    "__shared__ float t[2][3];": "Variable(t {__shared__} ArrayOf(ArrayOf(`float` 3) 2))",
    'asm volatile("a" "b" : "=r"(x) : "r"(b) "l"(a));': "Asm(ab [AsmOperand(=r x)] [AsmOperand(r b) "
    "AsmOperand(l a)])",
    '\n#pragma unroll 4\nfor (;;) _Pragma("unroll") while (a) break;': "Loop(Loop(a Break()))",
    "g([=, n = 3] __device__ (int i) {});": "Call(g [Lambda(Function(operator() {__device__} `auto` "
    "[Variable(i `int`)] Block()) copies [Variable(n `auto` 3)])])",
    # C++.
    "if constexpr (int i = 1; i) g(); else return;": "If(Variable(i `int` 1) i Call(g) Return() constexpr)",
    "switch (a) { case 1: case 2: g(); default: break; }": "Switch(a [Case(1) Case(2 [Call(g)]) "
    "Case([Break()])])",
    "typename T::U(a).g(b);": "Call(Member(Call(T::U [a]) g) [b])",
    "again: goto again;": "Label(again) Goto(again)",
    "for (auto &[k, v] : m);": "RangeLoop(Variable(ReferenceTo(`auto`) [k v]) m Block())",
    "p = new const float *[a];": "Assign(p New(PointerTo(`float`) a))",
    "g(static_cast<long int *>(p), unsigned(x), S{.m = 1});": "Call(g [Cast(PointerTo(`long`) p static_cast) "
    "Cast(`unsigned int` x) Braces(`S` [1] [m])])",
    "y = (a = 1, b);": "Assign(y Binary(, Assign(a 1) b))",
    'g("%" PRId64 "\\x21", R"x(a")x");': 'Call(g [String(%ld!) String(a")])',
    "y = not a and b;": "Assign(y Binary(&& Unary(! a) b))",
    # Macros from headers that are not read.
    "DISPATCH(float, [&] { g(); });": "Call(DISPATCH [float Lambda(Function(operator() `auto` "
    "Block([Call(g)])))])",
    "SWITCH(a, g(););": "Call(SWITCH [a Lambda(Function(operator() `auto` Block([Call(g) Block()])))])",
    "SYNC_ALL\nint i;": "Call(SYNC_ALL) Variable(i `int`)",
    "CUTLASS_PRAGMA_UNROLL\nfor (;;);": "Loop(Block())",
    "EACH(i, a) { g(); }": "Loop(Unsupported(the macro EACH, whose definition was not found) "
    "Block([Call(g)]))",
}


@pytest.mark.parametrize("text", STATEMENTS)
def test_statements(text):
    body = program_of(AROUND.format(text)).declarations("f")[0].body
    assert (" ".join(map(shape, body.block.statements)), body.damaged) == (STATEMENTS[text], False)


DECLARATIONS = {
    "template <class T = int *, int... I> __global__ void __launch_bounds__(N, 2) k(const T "
    "*__restrict__ a);": (
        "Function(k {__global__} [TemplateParameter(T PointerTo(`int`)) TemplateParameter(I `int` "
        "pack)] `void` "
        "[Variable(a PointerTo(`const T`))] launch_bounds=[N 2])"
    ),
    "template __global__ void k<int>();": "Function(k {__global__} specialises=[`int`] `void`)",
    "template <class T> struct X<T *> {};": "Struct(X [TemplateParameter(T)] specialises=[PointerTo(`T`)])",
    'extern "C" { namespace a::b { int x; } }': 'Variable(x scope=[a b] {extern "C"} `int`)',
    "A::A(int i) : m{i}, n(2) { g(); }": "Function(A scope=[A] [Variable(i `int`)] Call(m [i]) Call(n [2]) "
    "Block([Call(g)]))",
    "A::operator int() const;": "Function(operator int scope=[A] {const} `int`)",
    "V operator + (V a, V b = {});": "Function(operator+ `V` [Variable(a `V`) Variable(b `V` Braces())])",
    "auto g() -> int;": "Function(g `int`)",
    "typedef struct { int a; } S, *P;": "Struct(S [Variable(a scope=[S] `int`)]) Alias(P PointerTo(`S`))",
    "struct __align__(8) S : B { int a : 3; ~S(); };": "Struct(S [Variable(a scope=[S] `int` bits=3) "
    "Function(~S scope=[S])] [`B`] alignment=8)",
    "enum class E : char { A = 4, B };": "Enum(E [Enumerator(A scope=[E] 4) Enumerator(B scope=[E] "
    "4 1)] `char` scoped)",
    "enum { A };": "Enum(__unnamed_A [Enumerator(A)])",
    "__device__ int (*table[2])(int);": "Variable(table {__device__} "
    "ArrayOf(PointerTo(FunctionOf(`int` [`int`])) 2))",
    "namespace cg = cooperative_groups;": "Alias(cg `cooperative_groups`)",
    "C10_HOST_DEVICE inline T g();": "Function(g {__device__ __host__ inline} `T`)",
    "C10_LAUNCH_BOUNDS_1(256)\n__global__ void k() {}": "Function(k {__global__} `void` "
    "launch_bounds=[256] Block())",
    "REGISTER(x)\nint a;": "Variable(a `int`)",
    "PYBIND11_MODULE(name, m) { g(); }": "Function(PYBIND11_MODULE `void` Block([Call(g)]))",
    'int a[] = {\n#include "values.inc"\n};': "Variable(a ArrayOf(`int`) Braces([1 2]))",
}


@pytest.mark.parametrize("text", DECLARATIONS)
def test_declarations_are_lowered_and_found_by_name(text):
    program = program_of(text, {"values.inc": "1, 2"})
    declarations = program.all_declarations()
    assert " ".join(map(shape, declarations)) == DECLARATIONS[text]
    assert all(each in program.declarations(each.name) for each in declarations)


def test_an_anonymous_union_is_a_nameless_field():
    union, field = program_of("struct S { union { int a; float b; }; };").declarations("S")[0].members
    assert (union.union, field.name, field.type.parts[0].identifier) == (True, "", union.name)


@pytest.mark.parametrize(
    ("text", "value", "type_"),
    [
        ("2147483648", 1 << 31, "long"),
        ("0x80000000", 1 << 31, "unsigned int"),
        ("1'0ull", 10, "unsigned long long"),
        ("017", 15, "int"),
        ("0.5f", 0.5, "float"),
        ("0x1p-1", 0.5, "double"),
        ("'\\n'", 10, "char"),
        ("true", 1, "bool"),
    ],
)
def test_literals(text, value, type_):
    number = program_of(f"auto a = {text};").declarations("a")[0].initial
    assert (number.value, number.type) == (value, type_)


def test_places_cover_specifiers_and_semicolons():
    text = "template <int N>\n__global__ void k(int *a) { __shared__ int s[N]; a[0] = (1); }"
    program = program_of(text)
    (kernel,) = program.kernels
    declared, assigned = kernel.body.block.statements
    places = (kernel, kernel.name_at, declared, assigned, assigned.expression.value)
    assert [written(program, place) for place in places] == [
        text,
        "k",
        "__shared__ int s[N];",
        "a[0] = (1);",
        "1",
    ]


def test_dependencies_follow_names_and_operators():
    text = """
        struct V { int x; };
        struct Unused {};
        V operator+(V a, V b);
        Unused operator+(Unused a, Unused b);
        enum { SIZE = 4 };
        __device__ int size() { return SIZE; }
        __global__ void k(V *v) { v[size()] = v[0] + v[1]; }
        __global__ void neighbour(V *v) {}
        void launch() { k<<<1, 1>>>(0); }"""
    program = program_of(text)
    names = [chunk.declarations[0].name for chunk in program.dependencies(program.kernels[0])]
    assert names == ["V", "operator+", "__unnamed_SIZE", "size", "k"]
