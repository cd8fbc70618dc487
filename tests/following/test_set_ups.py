"""State that another host function sets: it is relied on only where nothing else can change it."""

import pytest

from tests.support.rules import report

KERNEL = "__global__ void fill(float *x) { x[threadIdx.x] = 0; }\n"
LAUNCH = "fill<<<1, 64>>>"
ALLOCATE = "cudaMalloc(&buffer, 32 * sizeof(float));"
VECTOR = """template <class T> class Vector {
    T *held = nullptr;
public:
    void resize(int n) { cudaFree(held); cudaMalloc(&held, n * sizeof(T)); }
    void grow() { resize(64); }
    void clear() { cudaMemset(held, 0, 4); }
    T *data() { return held; }
};
struct Parts { Vector<float> small, other; };
"""


def in_class(constructor, more="", member="float *buffer;", pointer="buffer"):
    step = f"void step() {{ {LAUNCH}({pointer}); }}"
    return f"struct Model {{ Model() {{ {constructor} }} {step} {more} {member} }};"


def in_vector(more):
    return VECTOR + in_class("parts.small.resize(32);", more, "Parts parts;", "parts.small.data()")


OVERRUN = {
    "constructor": in_class(ALLOCATE),
    "a method after the constructor": in_class("buffer = nullptr;", f"void prepare() {{ {ALLOCATE} }}"),
    "released elsewhere": in_class(ALLOCATE, "void close() { cudaFree(buffer); buffer = nullptr; }"),
    "elements written elsewhere": in_class(ALLOCATE, "void clear() { cudaMemset(buffer, 0, 4); }"),
    "own vector class": in_vector("void reset() { parts.small.clear(); parts.other.resize(9); }"),
    "Thrust": in_class(
        "v.resize(32);", "", "thrust::device_vector<float> v;", "thrust::raw_pointer_cast(v.data())"
    ).replace("v.resize(32);", "v.resize(32); cudaDeviceSynchronize();"),
    "fields handed to a library": in_class(
        f'{ALLOCATE} fscanf(stdin, "%d %s", &order, name);', "", "int order; char name[9]; float *buffer;"
    ),
    "global": f"static float *buffer; void prepare() {{ {ALLOCATE} }} void step() {{ {LAUNCH}(buffer); }}",
    "behind a pointer": "struct Inner { float *buffer; };"
    + in_class("inner = new Inner; cudaMalloc(&inner->buffer, 128);", "", "Inner *inner;", "inner->buffer"),
}
MAY_CHANGE = {
    "allocated again": in_class(
        ALLOCATE, "void a() { cudaMalloc(&buffer, 256); } void b(float *p) { buffer = p; }"
    ),
    "allocated larger": in_class(ALLOCATE, "void grow() { cudaFree(buffer); cudaMalloc(&buffer, 256); }"),
    "swapped": in_class(ALLOCATE, "void flip(float *&other) { std::swap(buffer, other); }"),
    "set from outside": in_class(ALLOCATE) + "void adopt(Model &m, float *p) { m.buffer = p; }",
    "by reference": "void grow(float *&p);" + in_class(ALLOCATE, "void more() { grow(buffer); }"),
    "resized through a method": in_vector("void more() { parts.small.grow(); }"),
    "a mode that goes with the memory": """struct V {
        V() : on_host(false) { cudaMalloc(&p, 256); }
        void step() { if (on_host) p[0] = 1; else fill<<<1, 64>>>(p); } bool on_host; float *p; };""",
    "two set-ups": f"float *buffer; void a() {{ {ALLOCATE} }} void b() {{ cudaMalloc(&buffer, 256); }}"
    f"void step() {{ {LAUNCH}(buffer); }}",
    "a count that changes": "struct M { M() : n(64) { cudaMalloc(&p, 128); } void halve() { n /= 2; }"
    "void step() { fill<<<1, n>>>(p); } int n; float *p; };",
}


def alarms(text, **settings):
    return [x.rule for x in report(text, **settings).findings if x.severity in ("error", "warning")]


@pytest.mark.parametrize("case", OVERRUN)
def test_a_buffer_has_the_size_that_its_set_up_gave_it(case):
    assert alarms(KERNEL + OVERRUN[case]) == ["out-of-bounds"]


@pytest.mark.parametrize("case", MAY_CHANGE)
def test_what_other_code_may_change_is_not_relied_on(case):
    assert alarms(KERNEL + MAY_CHANGE[case]) == []


HEADER = "struct Model { Model(); void step(); float *buffer; };"
STEP = f'#include "model.h"\n{KERNEL} void Model::step() {{ {LAUNCH}(buffer); }}'
MADE = f'#include "model.h"\nModel::Model() {{ {ALLOCATE} }}'


def test_a_constructor_in_another_file_is_followed():
    assert alarms(STEP, files={"model.h": HEADER, "model.cpp": MADE}) == ["out-of-bounds"]


def test_a_change_in_another_file_counts():
    other = '#include "model.h"\nvoid adopt(Model &m, float *p) { m.buffer = p; }'
    assert alarms(STEP, files={"model.h": HEADER, "model.cpp": MADE, "user.cpp": other}) == []


def test_a_set_up_function_in_another_file_is_followed():
    text = f"{KERNEL} extern float *buffer; void step() {{ {LAUNCH}(buffer); }}"
    other = f"float *buffer;\nvoid prepare() {{ {ALLOCATE} }}"
    assert alarms(text, files={"memory.cu": other}) == ["out-of-bounds"]


def test_what_the_set_up_left_in_flight_or_unwritten_is_not_held_against_a_method():
    text = """__global__ void twice(float *x) { x[threadIdx.x] *= 2; }
    struct M {
        M() { cudaMalloc(&p, 256); cudaMallocManaged(&q, 256); twice<<<1, 64>>>(q); }
        void load(float *h) { cudaMemcpy(p, h, 256, cudaMemcpyHostToDevice); }
        float step() { float first = q[0]; twice<<<1, 64>>>(p); return first; }
        float *p, *q;
    };"""
    assert alarms(text) == []
