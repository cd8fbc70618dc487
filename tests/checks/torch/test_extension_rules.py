"""The rules for PyTorch extensions, each on the body of one function."""

import pytest

from tests.support.rules import expect, fixed, report

HEAD = """#include <torch/extension.h>
template <class T> __global__ void k(const T *in, T *out) { out[threadIdx.x] = in[threadIdx.x]; }
__global__ void through(at::PackedTensorAccessor32<float, 1> a) { a[0] = 0; }
__global__ void counted(int n) {}
__global__ void wide(int64_t n) {}
"""
LAUNCH = "k<<<1, 1>>>(x.data_ptr<float>(), y.data_ptr<float>());"
STREAM = "at::cuda::getCurrentCUDAStream()"
BINDING = """#include <torch/extension.h>
#define CHECK_INPUT(t) TORCH_CHECK(t.is_cuda() && t.is_contiguous())
void run(torch::Tensor x, torch::Tensor y);
void entry(torch::Tensor a, torch::Tensor b) { %s }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("entry", &entry); }"""


def source(body, before="", after=""):
    return f"{HEAD}{before}\nvoid run(torch::Tensor x, torch::Tensor y)\n{{\n    {body}\n}}\n{after}\n"


def found(rule, body, before="", after="", binding=None):
    files = {"binding.cpp": BINDING % binding} if binding else None
    findings = report(source(body, before, after), rule, files=files).findings
    return [f"{each.severity}: {each.message}" for each in findings]


def assert_once(rule, words, *parts, **named):
    (message,) = found(rule, *parts, **named)
    assert words in message


def assert_mends(rule, body, words):
    text = fixed(source(body), rule)
    assert words in text
    expect(text, rule)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (LAUNCH + LAUNCH, "information: `k` runs on the default stream."),
        ("cudaStream_t s = 0; counted<<<1, 1, 0, s>>>(1);", "information"),
        ("cudaMemsetAsync(y.data_ptr(), 0, 4);", "information: `cudaMemsetAsync`"),
        (f"auto s = {STREAM}; counted<<<1, 1, 0, s>>>(1); {LAUNCH}", "warning: `k`"),
    ],
)
def test_the_default_stream(body, words):
    assert_once("default-stream", words, body)


@pytest.mark.parametrize(
    ("body", "after"),
    [
        (f"counted<<<1, 1, 0, {STREAM}>>>(1);", ""),
        (f"cudaStream_t s = 0; s = {STREAM}; counted<<<1, 1, 0, s>>>(1);", ""),
        (f"cudaMemsetAsync(y.data_ptr(), 0, 4, {STREAM});", ""),
        ("counted<<<CONFIGURATION(1)>>>(1);", ""),
        (f"cudaDeviceSynchronize(); {LAUNCH} cudaDeviceSynchronize();", ""),
        (LAUNCH, "int main() {}"),
    ],
)
def test_other_streams(body, after):
    assert found("default-stream", body, after=after) == []


def test_no_rule_speaks_without_pytorch():
    text = source(f"x.contiguous(); int n = x.numel(); {LAUNCH}").partition("\n")[2]
    expect(text, "default-stream", "device-guard", "dropped-contiguous", "narrowed-numel")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("counted<<<1, (2 + 2)>>>(1);", f"<<<1, (2 + 2), 0, {STREAM}>>>"),
        ("counted<<<1, 1, 8, 0>>>(1);", f"<<<1, 1, 8, {STREAM}>>>"),
        ("cudaMemset(y.data_ptr(), 0, 4);", f"cudaMemsetAsync(y.data_ptr(), 0, 4, {STREAM})"),
    ],
)
def test_the_current_stream_is_passed(body, words):
    assert_mends("default-stream", body, words)


LAUNCHER = "void launch(float *p) { k<<<1, 1>>>(p, p); }"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (LAUNCH + LAUNCH, "information: `k` runs on the current device"),
        ("{ at::cuda::CUDAGuard guard(x.device()); }" + LAUNCH, "information"),
        (LAUNCH + "at::cuda::CUDAGuard guard(x.device());", "information"),
        ("launch(x.data_ptr<float>());", "information: `launch`"),
        ("at::cuda::CUDAGuard(x.device());" + LAUNCH, "warning: This guard has no name"),
    ],
)
def test_a_missing_guard(body, words):
    assert_once("device-guard", words, body, LAUNCHER)


@pytest.mark.parametrize(
    "guard",
    [
        "const at::cuda::OptionalCUDAGuard guard(device_of(x));",
        "c10::DeviceGuard guard{x.device()};",
        "auto guard = c10::cuda::CUDAGuard(x.device());",
        "cudaSetDevice(x.get_device());",
        "Switch on(x.get_device());",
        "choose(x);",
        "TORCH_CHECK(x.get_device() == c10::cuda::current_device());",
    ],
)
def test_the_ways_to_choose_the_device(guard):
    before = """struct Switch { Switch(int to) { cudaSetDevice(to); } };
        void choose(at::Tensor t) { c10::cuda::set_device(t.get_device()); }"""
    assert found("device-guard", guard + LAUNCH, before) == []


def test_a_guard_in_a_caller_counts():
    assert found("device-guard", LAUNCH, binding="at::cuda::CUDAGuard g(a.device()); run(a, b);") == []
    assert_once("device-guard", "current device", LAUNCH, binding="run(a, b);")


def test_a_guard_is_added_before_the_stream_is_asked_for():
    assert_mends("device-guard", f"auto s = {STREAM};\n    {LAUNCH}", "device_guard(x.device());\n    auto s")
    assert_mends("device-guard", "at::cuda::CUDAGuard(x.device());" + LAUNCH, "CUDAGuard device_guard(x")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (LAUNCH + LAUNCH, "`x` and `y` are not known to be contiguous"),
        ("x = x.contiguous();" + LAUNCH, "`y` is not known"),
        ("y = torch::empty_like(x); x = x.contiguous();" + LAUNCH, "`y` has the strides of `x`"),
    ],
)
def test_a_tensor_that_may_be_strided(body, words):
    assert_once("tensor-not-contiguous", words, body)


@pytest.mark.parametrize(
    "body",
    [
        "TORCH_CHECK(x.is_contiguous() && y.is_contiguous());" + LAUNCH,
        "x = x.contiguous(); y = torch::empty_like(x);" + LAUNCH,
        "if (!x.is_contiguous()) x = x.contiguous(); y = at::zeros({4}, x.options());" + LAUNCH,
        "y = at::empty_like(x, at::MemoryFormat::Contiguous); x = x.clone(at::MemoryFormat::Contiguous);"
        + LAUNCH,
        "TORCH_CHECK(x.stride(-1) == 1); wide<<<1, 1>>>(y.stride(0));" + LAUNCH,
        "require(x); require(y);" + LAUNCH,
        "CHECK_INPUT(x); CHECK_INPUT(y);" + LAUNCH,
        "x = x.sum(0); y = unseen(y);" + LAUNCH,
        "through<<<1, 1>>>(x.packed_accessor32<float, 1>());",
    ],
)
def test_a_tensor_whose_strides_are_seen_to(body):
    before = "void require(const at::Tensor &t) { TORCH_CHECK(t.is_contiguous()); }"
    assert found("tensor-not-contiguous", body, before) == []


GUARDED = "at::cuda::CUDAGuard guard(x.device());" + LAUNCH


@pytest.mark.parametrize("rule", ["tensor-not-contiguous", "tensor-not-on-gpu"])
def test_checks_in_the_binding_count(rule):
    assert found(rule, GUARDED, binding="CHECK_INPUT(a); CHECK_INPUT(b); run(a, b);") == []
    assert found(rule, GUARDED, binding="CHECK_INPUT(a); run(a, torch::zeros({4}, a.options()));") == []
    optional = "at::TensorArg one{a, 0}, two{b, 1};\n#ifdef WITH_CUDA\nrun(a, b);\n#endif\n"
    assert found(rule, GUARDED, binding=optional) == []
    assert_once(rule, "information: `y` is not known", GUARDED, binding="CHECK_INPUT(b); run(b, a);")


@pytest.mark.parametrize("rule", ["tensor-not-contiguous", "tensor-not-on-gpu"])
def test_a_check_is_added(rule):
    assert_mends(rule, GUARDED, "TORCH_CHECK(y.is_")


@pytest.mark.parametrize(
    ("body", "after"),
    [
        ("TORCH_CHECK(y.is_cuda());" + GUARDED, ""),
        ("TORCH_CHECK(y.device() == x.device());" + GUARDED, ""),
        ("TORCH_CHECK(y.type().is_cuda());" + GUARDED, ""),
        ("TORCH_CHECK(y.get_device() == x.get_device());" + GUARDED, ""),
        ("y = y.to(x.device());" + GUARDED, ""),
        ("y = torch::empty_like(x);" + GUARDED, ""),
        (GUARDED, 'TORCH_LIBRARY_IMPL(ops, CUDA, m) { m.impl("run", &run); }'),
        (LAUNCH, ""),
    ],
)
def test_a_tensor_whose_device_is_seen_to(body, after):
    assert found("tensor-not-on-gpu", body, after=after) == []


KEPT = "float *p = x.contiguous().data_ptr<float>();\n    %s\n    k<<<1, 1>>>(p, y.data_ptr<float>());"
PASSED_OVER = "auto dense = x.contiguous();\n    wide<<<1, 1>>>(dense.numel());" + LAUNCH


@pytest.mark.parametrize(
    ("body", "words", "mended"),
    [
        ("x.contiguous();" + LAUNCH, "warning: The result", "x = x.contiguous();"),
        (KEPT % "y = at::empty_like(x);", "warning: Where `x` is strided", "p = x_contiguous.data_ptr"),
        (KEPT % "", "information: Where", "const auto x_contiguous = x.contiguous();"),
        (PASSED_OVER, "warning: The pointer is taken from `x`", "(dense.data_ptr<float>()"),
    ],
)
def test_a_dropped_copy(body, words, mended):
    assert_once("dropped-contiguous", words, body)
    assert_mends("dropped-contiguous", body, mended)


@pytest.mark.parametrize(
    "body",
    [
        "k<<<1, 1>>>(x.contiguous().data_ptr<float>(), y.contiguous().data_ptr<float>());",
        "TORCH_CHECK(x.is_contiguous());" + KEPT % "y = at::empty_like(x);",
        "auto z = at::zeros(4, x.options()); auto p = z.contiguous().data_ptr<float>(); k<<<1, 1>>>(p, p);",
        "auto dense = x.contiguous(); k<<<1, 1>>>(dense.data_ptr<float>(), x.data_ptr<float>());",
        "auto dense = x.contiguous(); x = dense;" + LAUNCH,
        "auto dense = x.contiguous(); wide<<<1, 1>>>(x.stride(0));" + LAUNCH,
        "int64_t n = x.contiguous().numel(); wide<<<1, 1>>>(n);",
    ],
)
def test_a_copy_that_is_used(body):
    assert found("dropped-contiguous", body) == []


def test_a_dropped_copy_explains_the_strides():
    assert found("tensor-not-contiguous", "x.contiguous(); y.contiguous();" + LAUNCH) == []


HALF = "TORCH_CHECK(x.scalar_type() == torch::kHalf);"
DISPATCH = 'AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "k", [&] { %s });'


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (HALF + LAUNCH, "error: `x` holds `at::Half` here"),
        ("y = at::zeros({4}, x.options().dtype(at::kLong));" + LAUNCH, "error: `y` holds `int64_t`"),
        (
            HALF + "y = at::empty_like(x); through<<<1, 1>>>(y.packed_accessor32<float, 1>());",
            "error: `y` holds",
        ),
        (f"if (x.dtype() == torch::kFloat64) {{ {LAUNCH} }}", "warning: `x` holds `double`"),
        (DISPATCH % LAUNCH, "information: The dispatch admits several types for `x`"),
        (DISPATCH % f"y.data_ptr<scalar_t>(); {LAUNCH}", "warning: The dispatch admits several types"),
    ],
)
def test_the_wrong_element_type(body, words):
    assert_once("tensor-element-type", words, body)


@pytest.mark.parametrize(
    "body",
    [
        LAUNCH,
        HALF + "x.data_ptr<at::Half>(); x.data_ptr(); y.data_ptr<float>();",
        HALF + "x = x.to(torch::kFloat);" + LAUNCH,
        HALF + "x = x.view(torch::kFloat);" + LAUNCH,
        f"if (x.dtype() == torch::kHalf) x.data_ptr<at::Half>(); else {LAUNCH}",
        f"if (x.dtype() == torch::kHalf) x.data_ptr<at::Half>(); {LAUNCH}",
        "switch (x.scalar_type()) { case at::kInt: x.data_ptr<int>(); break; default: x.data_ptr<float>(); }",
        "y = at::full({4}, 1, x.device()); y.data_ptr<int64_t>();",
        "y = at::zeros({4}, x.options().dtype(unseen() ? at::kInt : at::kFloat)); y.data_ptr<int>();"
        + LAUNCH,
        DISPATCH % "x.data_ptr<scalar_t>(); y.data_ptr<int64_t>();",
        DISPATCH % "if (std::is_same<scalar_t, float>::value) x.data_ptr<float>();",
        "y = at::zeros({4}, x.options().dtype(at::kDouble));" + DISPATCH % "y.data_ptr<scalar_t>();",
    ],
)
def test_element_types_that_may_be_right(body):
    assert found("tensor-element-type", body + "counted<<<1, 1>>>(1);") == []


def test_the_right_type_is_asked_for_under_a_cast():
    assert_mends(
        "tensor-element-type", HALF + "k<half2><<<1, 1>>>((half2 *)x.data_ptr<float>(), 0);", "<at::Half>"
    )


TABLE = "template <int N> struct Table { int sizes[N]; int64_t wide[N]; };"
FILL = (
    "template <int N> void fill(const std::vector<at::Tensor> &all) { Table<N> t; t.%s[0] = all[0].numel(); }"
)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("int n = x.numel(), m = y.numel();", "`x.numel()` is narrowed into `n`"),
        ("const auto n = x.numel(); counted<<<1, 1>>>(2 * n);", "the parameter `n` of `counted`"),
        ("wide<<<1, 1>>>(static_cast<unsigned>(x.numel()));", "into `unsigned`"),
        ("int n = x.size(0), m = y.size(0); y = at::empty({n * m}, x.options());", "`n * m` multiplies"),
    ],
)
def test_a_narrowed_count(body, words):
    assert_once("narrowed-numel", words, body)


def test_a_count_in_a_field():
    assert_once("narrowed-numel", "`t.sizes[0]`", "", TABLE + FILL % "sizes")
    assert found("narrowed-numel", "", TABLE + FILL % "wide") == []


@pytest.mark.parametrize(
    "body",
    [
        "int64_t n = x.numel(); wide<<<1, 1>>>(n);",
        "int rows = x.size(0), columns = x.size(1);",
        "int blocks = (x.numel() + 255) / 256, rows = x.numel() / x.size(-1);",
        "TORCH_CHECK(x.numel() <= std::numeric_limits<int>::max()); int n = x.numel();",
        "int n = x.numel(); TORCH_CHECK(n <= 1024);",
        "int n = x.numel(); through<<<1, 1>>>(x.packed_accessor32<float, 1>());",
        "int n = x.size(0), m = y.size(0); y = at::empty({(int64_t)n * m}, x.options());",
    ],
)
def test_counts_that_fit(body):
    assert found("narrowed-numel", body) == []


def test_a_check_of_the_count_is_added():
    assert_mends("narrowed-numel", "int n = x.numel();", "TORCH_CHECK(x.numel() <= INT_MAX")
